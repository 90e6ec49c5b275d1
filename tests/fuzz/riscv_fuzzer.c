/* Any bytes as N-Trace or E-Trace of riscv.elf. The first chooses the encoder. */
#include "support.h"

static const char *const images[] = {"riscv.elf"};

#define WIDTHS "iaddress_width_p=64,iaddress_lsb_p=1,privilege_width_p=2,ecause_width_p=5"

/* In the order of seeds.py. */
static const struct ct_raw_options encoders[] = {
    {"ntrace", .registers = ""},
    {"ntrace", .encoder = "sifive", .registers = "trTeSrcBits=1,trTsEnable=1,trTeInstExtendAddrMSB=1"},
    {"etrace", .registers = WIDTHS},
    {"etrace", .registers = WIDTHS ",trTeSrcBits=1,trTsWidth=32"},
    {"etrace", .encoder = "reference"},
    {"etrace", .encoder = "esp32c6"},
    {"etrace", .registers = WIDTHS ",trTeSrcBits=12,trTeSrcID=0,context_width_p=64,time_width_p=64"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { FEW_INSTRUCTIONS = 100000 };
    if (size < 2)
        return 0;
    struct ct_raw_options raw = encoders[data[0] % (sizeof encoders / sizeof *encoders)];
    raw.images = images;
    raw.image_count = 1;
    struct ct_open_options options = {.raw = &raw, .jobs = 1};
    struct ct_error error = {0};
    struct ct_totals totals = {0};
    struct ct_trace *trace = ct_trace_open_memory(data + 1, size - 1, &options, &error);
    require(trace);
    /* Printing is slow, and a few bytes of repeats can stand for more than could be printed in time. */
    if (explained(ct_trace_totals(trace, &totals, &error), &error) &&
        totals.instructions < FEW_INSTRUCTIONS && size % 8 == 0)
        decode_and_print(trace);
    else
        explained(ct_dump(trace, "/dev/null", &error), &error);
    ct_trace_close(trace);
    return 0;
}
