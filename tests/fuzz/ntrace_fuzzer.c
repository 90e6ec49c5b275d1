/* Any bytes as N-Trace. The first chooses the encoder. */
#include "bare.h"
#include "protocol/ntrace/message.h"

/* In the order of seeds.py. The index is the number of source bits. */
static const struct ct_raw_options encoders[] = {
    {"ntrace", .registers = ""},
    {"ntrace", .encoder = "sifive", .registers = "trTeSrcBits=1,trTsEnable=1,trTeInstExtendAddrMSB=1"},
    {"ntrace", .registers = "trTeSrcBits=2,trTeSrcID=0,trTeInstExtendAddrMSB=1,iaddress_width_p=48"},
};

/* Millions of repeats would take all the time, and try nothing that thousands do not. */
static bool repeats_often(const uint8_t *bytes, size_t size, unsigned source_bits)
{
    enum { OFTEN = 1 << 12, OUT_OF_RANGE = 1 << 24 };
    struct ct_message message = {0};
    for (size_t at = 0; at < size; at += message.size) {
        ct_read_message(bytes + at, size - at, source_bits, &message);
        bool is_full = message.code == CT_MESSAGE_FULL;
        uint64_t times = message.fields[is_full && message.reason == CT_FULL_REPEATED];
        if ((message.code == CT_MESSAGE_REPEAT || (is_full && message.reason >= CT_FULL_REPEATED)) &&
            times > OFTEN && times <= OUT_OF_RANGE)
            return true;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct ct_trace *traces[CT_LENGTH(encoders)];
    if (size < 2)
        return 0;
    unsigned choice = data[0] % CT_LENGTH(encoders);
    if (!repeats_often(data + 1, size - 1, choice))
        try_riscv_trace(data + 1, size - 1, encoders[choice], &traces[choice]);
    return 0;
}
