/* Any ETMv3 or PTM, under any registers, over a little T32 and A32 code. */
#include "bare.h"

#include <stdio.h>

/* An input starts with this. */
struct settings {
    uint32_t etmcr, etmidr, etmccer;
    uint16_t protocol, profile;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The two pieces of code in seeds.py. */
    static const uint8_t code[] =
        "\x00\xf0\x02\xf8\xfc\xd1\xfb\xe7\x0c\xbf\x01\x20\x02\x20\x70\x47"
        "\x01\x00\x00\xeb\xfd\xff\xff\x1a\xfc\xff\xff\xea\x00\xf0\x20\xe3\x1e\xff\x2f\xe1";
    static const char *const images[] = {"code.elf"},
                             *const profiles[] = {[CT_CORE_A] = "a", [CT_CORE_R] = "r", [CT_CORE_M] = "m"};
    static struct ct_trace *trace;
    struct settings settings;
    if (size <= sizeof settings)
        return 0;
    memcpy(&settings, data, sizeof settings);
    if (!trace)
        write_code(0x8000, code, sizeof code - 1);
    struct ct_raw_options raw = {"ptm", "raw",  "ETMCR=0,ETMIDR=0x411cf312,ETMCCER=0",
                                 "a",   images, .image_count = 1};
    struct ct_trace_unit *unit = lasting_unit(&trace, &raw);
    unit->protocol = settings.protocol % 2 ? CT_PROTOCOL_ETM3 : CT_PROTOCOL_PTM;
    unit->profile = settings.profile % CT_LENGTH(profiles);
    unit->etmcr = settings.etmcr;
    unit->etmidr = settings.etmidr;
    unit->etmccer = settings.etmccer;
    try_decoder(trace, data + sizeof settings, size - sizeof settings);
    if (!is_for_commands(data, size))
        return 0;
    char registers[64];
    snprintf(registers, sizeof registers, "ETMCR=%u,ETMIDR=%u,ETMCCER=%u", unit->etmcr, unit->etmidr,
             unit->etmccer);
    raw = (struct ct_raw_options){settings.protocol % 2 ? "etmv3" : "ptm",
                                  "raw",
                                  registers,
                                  profiles[unit->profile],
                                  images,
                                  .image_count = 1};
    try_commands(data + sizeof settings, size - sizeof settings, &raw);
    return 0;
}
