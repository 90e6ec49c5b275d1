#include "capture/raw/cores.h"

#include <ctype.h>
#include <stdio.h>

#define ETM3(idr, ccer) "ETMCR=0,ETMIDR=" #idr ",ETMCCER=" #ccer
#define ETM4(idr0, idr1, idr2, idr8)                                                                         \
    "TRCCONFIGR=1,TRCIDR0=" #idr0 ",TRCIDR1=" #idr1 ",TRCIDR2=" #idr2 ",TRCIDR8=" #idr8

static const struct ct_known_core cores[] = {
    {"cortex-m3", "etmv3", "m", ETM3(0x4114f253, 0x18541800)},
    {"cortex-m4", "etmv3", "m", ETM3(0x4114f250, 0x18541800)},
    {"cortex-m7", "etmv4", "m", ETM4(0x080006e1, 0x4100f401, 4, 1)},
    {"cortex-m33", "etmv4", "m", ETM4(0x280006e1, 0x4100f421, 4, 0)},
    {"cortex-m55", "etmv4", "m", ETM4(0x280006e1, 0x4100f454, 4, 0)},
    {"cortex-r5", "etmv3", "r", ETM3(0x4104f230, 0x9ba)},
    {"cortex-a7", "etmv3", "a", ETM3(0x410cf250, 0x344008f2)},
    {"cortex-a9", "ptm", "a", ETM3(0x411cf301, 0x8ea)},
    {"cortex-a15", "ptm", "a", ETM3(0x411cf312, 0x34c01ac2)},
    {"cortex-a53", "etmv4", "a", ETM4(0x28000ea1, 0x4100f403, 0x488, 0)},
    {"cortex-a57", "etmv4", "a", ETM4(0x28000ea1, 0x4100f402, 0x488, 0)},
};

const struct ct_known_core *ct_find_core(const char *name, struct ct_error *error)
{
    char names[256];
    size_t length = 0;
    for (const struct ct_known_core *core = cores; core < cores + CT_LENGTH(cores); core++) {
        if (strcasecmp(name, core->name) == 0)
            return core;
        length += (size_t)snprintf(names + length, sizeof names - length, "%s, ", core->name);
    }
    ct_fail(error, CT_ERROR_USAGE,
            "`raw.core` knows %sbut not '%s'; give its `raw.protocol` and `raw.registers`", names, name);
    return NULL;
}

/* Such as "ETMCR=0xc40", "ETMCR(id:0x0) = 0xc40", "ETMCR: 0xc40" or "ETMCR 0xc40". */
static bool take_line(struct ct_unit_builder *builder, const char *line, size_t *taken)
{
    const char *name = line + strspn(line, " \t"), *at = name;
    while (isalnum((uint8_t)*at))
        at++;
    uint32_t *field = ct_unit_register(builder, name, (size_t)(at - name));
    if (!field)
        return true;
    at += strspn(at, " \t");
    at += *at == '(' ? strcspn(at, ")") : 0;
    at += strspn(at, ") \t=:");
    uint64_t value;
    if (!ct_parse_number(at, strcspn(at, " \t\r\n,;#"), &value) || value > UINT32_MAX)
        return false;
    *field = (uint32_t)value;
    ++*taken;
    return true;
}

bool ct_read_register_file(struct ct_unit_builder *builder, const char *path, struct ct_error *error)
{
    enum { MOST_LINES = 1 << 16 };
    FILE *file = fopen(path, "re");
    if (!file)
        return ct_fail_errno(error, "cannot read %s", path);
    char line[1024];
    size_t number = 0, taken = 0;
    bool done = true;
    while (done && ++number <= MOST_LINES && fgets(line, sizeof line, file))
        done = take_line(builder, line, &taken) ||
               ct_fail(error, CT_ERROR_FORMAT, "%s:%zu: expected a 32-bit value, in decimal or after 0x",
                       path, number);
    done = done && (!ferror(file) || ct_fail_errno(error, "cannot read %s", path));
    fclose(file);
    if (done && number > MOST_LINES)
        return ct_fail(error, CT_ERROR_LIMIT, "%s has over %d lines, and so is no list of registers", path,
                       MOST_LINES);
    return done && (taken || ct_fail(error, CT_ERROR_FORMAT,
                                     "%s has none of %s's registers; each is a line NAME=VALUE", path,
                                     ct_protocol_name(builder->unit.protocol)));
}
