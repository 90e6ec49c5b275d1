/* A byte that chooses a core and a framing, any file of registers, a form feed, and any buffer. */
#include "support.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const cores[] = {"cortex-a53", "cortex-m4", "cortex-a9", "cortex-m7"};
    static const char *const framings[] = {NULL, "raw", "frames", "tpiu"};
    const uint8_t *mark = size ? memchr(data + 1, '\f', size - 1) : NULL;
    if (!mark)
        return 0;
    write_file("registers", data + 1, (size_t)(mark - data - 1));
    struct ct_raw_options raw = {.framing = framings[*data >> 2 & 3],
                                 .images = (const char *[]){"carrier.elf"},
                                 .image_count = 1,
                                 .core = cores[*data & 3],
                                 .register_file = mark > data + 1 ? "registers" : NULL};
    struct ct_open_options options = fuzz_options;
    options.raw = &raw;
    struct ct_error error = {0};
    struct ct_trace *trace =
        ct_trace_open_memory(mark + 1, (size_t)(data + size - mark - 1), &options, &error);
    if (explained(trace, &error))
        decode_and_print(trace);
    ct_trace_close(trace);
    return 0;
}
