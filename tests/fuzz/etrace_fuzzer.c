/* Any bytes as E-Trace. The first chooses the encoder. */
#include "bare.h"

#define WIDTHS "iaddress_width_p=64,iaddress_lsb_p=1,privilege_width_p=2,ecause_width_p=5"

/* In the order of seeds.py. */
static const struct ct_raw_options encoders[] = {
    {"etrace", .registers = WIDTHS},
    {"etrace", .registers = WIDTHS ",trTeSrcBits=1,trTsWidth=32"},
    {"etrace", .encoder = "reference"},
    {"etrace", .encoder = "esp32c6"},
    {"etrace", .encoder = "esp32p4"},
    {"etrace", .registers = WIDTHS ",trTeSrcBits=12,trTeSrcID=0,context_width_p=64,time_width_p=64"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct ct_trace *traces[CT_LENGTH(encoders)];
    if (size < 2)
        return 0;
    unsigned choice = data[0] % CT_LENGTH(encoders);
    try_riscv_trace(data + 1, size - 1, encoders[choice], &traces[choice]);
    return 0;
}
