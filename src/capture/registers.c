#include "capture/registers.h"

#include <ctype.h>
#include <errno.h>

#define FIELD(name) offsetof(struct ct_unit_builder, name)

static const struct known_register {
    char name[16];
    size_t field;
    bool is_legacy, is_needed;
} known[] = {
    {"TRCCONFIGR", FIELD(unit.trcconfigr), false, true},
    {"TRCTRACEIDR", FIELD(trace_id_register), false, false},
    {"TRCIDR0", FIELD(unit.trcidr0), false, true},
    {"TRCIDR1", FIELD(unit.trcidr1), false, false},
    {"TRCIDR2", FIELD(unit.trcidr2), false, true},
    {"TRCIDR8", FIELD(unit.trcidr8), false, false},
    {"TRCAUTHSTATUS", FIELD(unit.trcauthstatus), false, false},
    {"TRCDEVARCH", FIELD(unit.trcdevarch), false, false},
    {"ETMCR", FIELD(unit.etmcr), true, true},
    {"ETMTRACEIDR", FIELD(trace_id_register), true, false},
    {"ETMCCER", FIELD(unit.etmccer), true, true},
    {"ETMIDR", FIELD(unit.etmidr), true, true},
};

/* What the first version of each protocol has. */
enum { ETM4_TRCIDR1 = 0x4100f403, ETE_TRCIDR1 = 0x4100fff0, ETE_TRCDEVARCH = 0x47705a13 };

const char *ct_protocol_name(enum ct_protocol protocol)
{
    static const char names[][8] = {"ETMv3", "PTM", "ETMv4", "ETE", "N-Trace", "E-Trace"};
    return names[protocol];
}

bool ct_unit_start(struct ct_unit_builder *builder, const char *protocol)
{
    static const struct {
        char prefix[8];
        enum ct_protocol protocol;
    } protocols[] = {{"ETM4", CT_PROTOCOL_ETM4}, {"ETMv4", CT_PROTOCOL_ETM4}, {"ETE", CT_PROTOCOL_ETE},
                     {"ETM3", CT_PROTOCOL_ETM3}, {"ETMv3", CT_PROTOCOL_ETM3}, {"PTM", CT_PROTOCOL_PTM},
                     {"PFT", CT_PROTOCOL_PTM}};
    *builder = (struct ct_unit_builder){0};
    for (size_t i = 0; i < CT_LENGTH(protocols); i++) {
        size_t length = strlen(protocols[i].prefix);
        if (strncasecmp(protocol, protocols[i].prefix, length) != 0 ||
            protocol[length + strspn(protocol + length, "vV.0123456789")])
            continue;
        struct ct_trace_unit *unit = &builder->unit;
        unit->protocol = protocols[i].protocol;
        if (unit->protocol >= CT_PROTOCOL_ETM4)
            unit->trcidr1 = unit->protocol == CT_PROTOCOL_ETE ? ETE_TRCIDR1 : ETM4_TRCIDR1;
        unit->trcdevarch = unit->protocol == CT_PROTOCOL_ETE ? ETE_TRCDEVARCH : 0;
        return true;
    }
    return false;
}

static bool applies(const struct ct_unit_builder *builder, const struct known_register *entry)
{
    return entry->is_legacy == (builder->unit.protocol < CT_PROTOCOL_ETM4);
}

uint32_t *ct_unit_register(struct ct_unit_builder *builder, const char *name, size_t length)
{
    for (size_t i = 0; i < CT_LENGTH(known); i++) {
        if (applies(builder, &known[i]) && strlen(known[i].name) == length &&
            strncasecmp(name, known[i].name, length) == 0) {
            builder->given |= 1U << i;
            return (uint32_t *)(void *)((char *)builder + known[i].field);
        }
    }
    return NULL;
}

const char *ct_unit_finish(struct ct_unit_builder *builder, bool needs_trace_id)
{
    builder->unit.trace_id = builder->trace_id_register % CT_TRACE_IDS;
    for (size_t i = 0; i < CT_LENGTH(known); i++) {
        bool lacks_id = known[i].field == FIELD(trace_id_register) && needs_trace_id &&
                        !ct_is_trace_id(builder->unit.trace_id);
        if (applies(builder, &known[i]) && (lacks_id || (known[i].is_needed && !(builder->given >> i & 1))))
            return known[i].name;
    }
    return NULL;
}

bool ct_units_are_alike(const struct ct_trace_unit *a, const struct ct_trace_unit *b)
{
    enum { VERSION = 0xff0 };
    return a->protocol == b->protocol && a->virtual_timestamps == b->virtual_timestamps &&
           a->trcconfigr == b->trcconfigr && a->trcidr0 == b->trcidr0 && a->trcidr2 == b->trcidr2 &&
           a->trcidr8 == b->trcidr8 && a->trcdevarch == b->trcdevarch &&
           !((a->trcidr1 ^ b->trcidr1) & VERSION) && a->etmcr == b->etmcr && a->etmccer == b->etmccer &&
           a->etmidr == b->etmidr;
}

bool ct_read_register_list(const char *list, ct_register_setter *set, void *context, struct ct_error *error)
{
    for (const char *at = list ? list : ""; *(at += strspn(at, ", ")); at += strcspn(at, ", ")) {
        size_t length = strcspn(at, ", "), name_length = strcspn(at, "=, ");
        uint64_t value;
        if (at[name_length] != '=' ||
            !ct_parse_number(at + name_length + 1, length - name_length - 1, &value) || value > UINT32_MAX)
            return ct_fail(
                error, CT_ERROR_USAGE,
                "`raw.registers`: '%.*s' is not NAME=VALUE with a 32-bit value, as in TRCCONFIGR=0xc1",
                (int)length, at);
        if (!set(context, (struct ct_register_setting){at, name_length, (uint32_t)value}, error))
            return false;
    }
    return true;
}

bool ct_parse_number(const char *text, size_t length, uint64_t *number)
{
    if (length == 0 || !isdigit((uint8_t)text[0]))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 0);
    return end == text + length && errno == 0 &&
           !(text[0] == '0' && isdigit((uint8_t)text[1]) && *number > 7);
}
