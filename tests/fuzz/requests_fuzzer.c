/* Any bytes as what a debugger sends to replay. The first chooses a process, or harts that take traps. */
#include "format/replay/remote.h"
#include "support.h"

static struct ct_tape *tape_of(bool is_firmware)
{
    static const char *const images[] = {"riscv.elf"};
    static const struct ct_raw_options raw = {"ntrace", .registers = "trTeSrcBits=1,trTsEnable=1",
                                              .images = images, .image_count = 1};
    static const struct ct_open_options firmware = {.raw = &raw, .jobs = 1};
    static const struct ct_filter_options everything;
    static struct ct_tape tapes[2];
    struct ct_tape *tape = &tapes[is_firmware];
    struct ct_error error;
    if (!tape->trace) {
        struct ct_trace *trace = is_firmware ? ct_trace_open("harts.bin", &firmware, &error)
                                             : ct_trace_open("carrier.data", &fuzz_options, &error);
        require(trace && ct_tape_fill(tape, trace, &everything, &error));
    }
    return tape;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    char *replies = NULL;
    size_t length;
    struct ct_error error;
    FILE *input = fmemopen((void *)(data + 1), size - 1, "r"), *output = open_memstream(&replies, &length);
    require(input && output && ct_serve_debugger(tape_of(data[0] & 1), input, output, &error));
    require(fclose(input) == 0 && fclose(output) == 0);
    /* Each packet ends before the next begins. */
    bool is_inside = false;
    for (size_t i = 0; i < length; i++) {
        require(replies[i] != (is_inside ? '$' : '#'));
        is_inside ^= replies[i] == '$' || replies[i] == '#';
    }
    require(!is_inside);
    free(replies);
    return 0;
}
