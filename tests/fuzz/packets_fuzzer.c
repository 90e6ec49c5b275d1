/* Any packets over any code, under any registers. Decoding small pieces on threads must change nothing. */
#include "bare.h"
#include "base/cursor.h"

#include <stdio.h>

/* An input starts with this. The code follows, and then the trace. */
struct settings {
    uint64_t address;
    uint32_t registers[5];
    uint8_t protocol, profile;
    uint16_t code_size;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const protocols[] = {"ete", "etmv4", "ptm", "etmv3"}, *const profiles[] = {"a", "r",
                                                                                                  "m"};
    struct settings settings;
    if (size < sizeof settings)
        return 0;
    memcpy(&settings, data, sizeof settings);
    struct ct_cursor rest = ct_cursor_over(data + sizeof settings, size - sizeof settings);
    const uint8_t *code = ct_take(&rest, settings.code_size);
    if (!code)
        return 0;
    write_code(settings.address, code, settings.code_size);

    char registers[128];
    const uint32_t *values = settings.registers;
    if (settings.protocol % 4 < 2)
        snprintf(registers, sizeof registers, "TRCCONFIGR=%u,TRCIDR0=%u,TRCIDR1=%u,TRCIDR2=%u,TRCIDR8=%u",
                 values[0], values[1], values[2], values[3], values[4]);
    else
        snprintf(registers, sizeof registers, "ETMCR=%u,ETMIDR=%u,ETMCCER=%u", values[0], values[1],
                 values[2]);
    struct ct_raw_options raw = {
        protocols[settings.protocol % 4], "raw",           registers, profiles[settings.profile % 3],
        (const char *[]){"code.elf"},     .image_count = 1};
    try_commands(rest.at, ct_cursor_left(&rest), &raw);
    return 0;
}
