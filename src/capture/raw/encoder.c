#include "capture/raw/encoder.h"

#include "capture/registers.h"

enum { NTRACE = 1 << CT_PROTOCOL_NTRACE, ETRACE = 1 << CT_PROTOCOL_ETRACE, BOTH = NTRACE | ETRACE };

/* Each source is a pass over the buffer. */
enum { MOST_SOURCE_BITS = 4 };

#define ESP32 CT_ENCAPSULATION_ESP32, .address_bits = 32, .dropped_bits = 1
#define OLDER_ESP32                                                                                          \
    {                                                                                                        \
        ESP32, .privilege_bits = 1, .cause_bits = 5, .has_full_addresses = true, .has_old_packets = true     \
    }
#define NEWER_ESP32(privilege)                                                                               \
    {                                                                                                        \
        ESP32, .privilege_bits = (privilege), .cause_bits = 6                                                \
    }

/* The first of each protocol is its default. */
static const struct preset {
    char name[12];
    enum ct_protocol protocol;
    struct ct_encoder encoder;
} presets[] = {
    {"standard", CT_PROTOCOL_NTRACE, {.address_bits = 64}},
    {"sifive", CT_PROTOCOL_NTRACE, {.address_bits = 64, .is_sifive = true}},
    {"standard", CT_PROTOCOL_ETRACE, {.address_bits = 0}},
    {"reference",
     CT_PROTOCOL_ETRACE,
     {CT_ENCAPSULATION_REFERENCE, .address_bits = 40, .privilege_bits = 2, .context_bits = 32,
      .cause_bits = 5}},
    {"qemu",
     CT_PROTOCOL_ETRACE,
     {.address_bits = 64, .privilege_bits = 3, .cause_bits = 6, .has_full_addresses = true}},
    {"esp32c6", CT_PROTOCOL_ETRACE, OLDER_ESP32},
    {"esp32h2", CT_PROTOCOL_ETRACE, OLDER_ESP32},
    {"esp32h21", CT_PROTOCOL_ETRACE, OLDER_ESP32},
    {"esp32c5", CT_PROTOCOL_ETRACE, NEWER_ESP32(1)},
    {"esp32c61", CT_PROTOCOL_ETRACE, NEWER_ESP32(1)},
    {"esp32h4", CT_PROTOCOL_ETRACE, NEWER_ESP32(1)},
    {"esp32p4", CT_PROTOCOL_ETRACE, NEWER_ESP32(1)},
    {"esp32s31", CT_PROTOCOL_ETRACE, NEWER_ESP32(2)},
};

#define FIELD(name) offsetof(struct ct_encoder, name)

/* By the names in the specifications. */
static const struct parameter {
    char name[24];
    uint8_t protocols, field, least, most;
} parameters[] = {
    {"trTeSrcBits", BOTH, FIELD(source_bits), 0, 12},
    {"iaddress_width_p", BOTH, FIELD(address_bits), 8, 64},
    {"trTsEnable", NTRACE, FIELD(has_timestamps), 0, 1},
    {"trTeInstExtendAddrMSB", NTRACE, FIELD(extends_addresses), 0, 1},
    {"iaddress_lsb_p", ETRACE, FIELD(dropped_bits), 0, 2},
    {"privilege_width_p", ETRACE, FIELD(privilege_bits), 0, 3},
    {"ecause_width_p", ETRACE, FIELD(cause_bits), 0, 16},
    {"context_width_p", ETRACE, FIELD(context_bits), 0, 64},
    {"time_width_p", ETRACE, FIELD(time_bits), 0, 64},
    {"trTsWidth", ETRACE, FIELD(timestamp_bits), 0, 64},
    {"trTeInstNoAddrDiff", ETRACE, FIELD(has_full_addresses), 0, 1},
};

static const struct {
    char name[28], mode[28];
} refused[] = {
    {"trTeInstEnImplicitReturn", "implicit returns"},   {"trTeInstNoTrapAddr", "implicit exceptions"},
    {"trTeInstEnSequentialJump", "sequential jumps"},   {"trTeInstEnBranchPrediction", "branch prediction"},
    {"trTeInstEnJumpTargetCache", "jump target cache"},
};

bool ct_riscv_protocol(const char *name, enum ct_protocol *protocol)
{
    *protocol = name && strcasecmp(name, "ntrace") == 0 ? CT_PROTOCOL_NTRACE : CT_PROTOCOL_ETRACE;
    return *protocol == CT_PROTOCOL_NTRACE || (name && strcasecmp(name, "etrace") == 0);
}

static bool choose_preset(struct ct_trace_unit *unit, const char *name, struct ct_error *error)
{
    char names[CT_LENGTH(presets) * (sizeof presets->name + 2)] = "", *end = names;
    for (const struct preset *preset = presets; preset < presets + CT_LENGTH(presets); preset++) {
        if (preset->protocol != unit->protocol)
            continue;
        if (!name || strcasecmp(name, preset->name) == 0) {
            unit->encoder = preset->encoder;
            return true;
        }
        end = stpcpy(stpcpy(end, preset->name), ", ");
    }
    return ct_fail(error, CT_ERROR_USAGE, "`raw.encoder` for %s is one of %sbut not '%s'",
                   ct_protocol_name(unit->protocol), names, name);
}

static bool is_named(struct ct_register_setting setting, const char *name)
{
    return strlen(name) == setting.length && strncasecmp(setting.name, name, setting.length) == 0;
}

static bool fail_unknown(const struct ct_trace_unit *unit, struct ct_register_setting setting,
                         struct ct_error *error)
{
    char names[CT_LENGTH(parameters) * (sizeof parameters->name + 2)] = "", *end = names;
    for (const struct parameter *known = parameters; known < parameters + CT_LENGTH(parameters); known++)
        if (known->protocols >> unit->protocol & 1)
            end = stpcpy(stpcpy(end, known->name), ", ");
    return ct_fail(error, CT_ERROR_USAGE, "`raw.registers`: %s takes %sand trTeSrcID, but not %.*s",
                   ct_protocol_name(unit->protocol), names, (int)setting.length, setting.name);
}

static bool set_parameter(void *context, struct ct_register_setting setting, struct ct_error *error)
{
    struct ct_encoder_builder *builder = context;
    struct ct_trace_unit *unit = &builder->unit;
    if (is_named(setting, "trTeSrcID")) {
        unit->encoder.source = (uint16_t)CT_MIN(setting.value, UINT16_MAX);
        builder->source_count = 1;
        return true;
    }
    for (size_t i = 0; i < CT_LENGTH(refused) && unit->protocol == CT_PROTOCOL_ETRACE; i++)
        if (is_named(setting, refused[i].name))
            return !setting.value || ct_fail(error, CT_ERROR_UNSUPPORTED,
                                             "E-Trace with %s cannot be decoded; trace again with %s clear",
                                             refused[i].mode, refused[i].name);
    for (const struct parameter *known = parameters; known < parameters + CT_LENGTH(parameters); known++) {
        if (!(known->protocols >> unit->protocol & 1) || !is_named(setting, known->name))
            continue;
        if (setting.value < known->least || setting.value > known->most)
            return ct_fail(error, CT_ERROR_USAGE, "`raw.registers`: %s is from %u to %u, not %u", known->name,
                           known->least, known->most, setting.value);
        ((uint8_t *)&unit->encoder)[known->field] = (uint8_t)setting.value;
        return true;
    }
    return fail_unknown(unit, setting, error);
}

static bool check(const struct ct_encoder_builder *builder, struct ct_error *error)
{
    const struct ct_encoder *encoder = &builder->unit.encoder;
    if (!encoder->address_bits)
        return ct_fail(error, CT_ERROR_USAGE,
                       "E-Trace does not say how wide its fields are; give `raw.encoder` reference, qemu or "
                       "a chip such as esp32p4, "
                       "or iaddress_width_p and the encoder's other parameters in `raw.registers`");
    if (encoder->encapsulation != CT_ENCAPSULATION_STANDARD &&
        (encoder->source_bits || encoder->timestamp_bits))
        return ct_fail(error, CT_ERROR_USAGE,
                       "only the standard encapsulation has trTeSrcBits and trTsWidth");
    if (encoder->timestamp_bits % 8)
        return ct_fail(error, CT_ERROR_USAGE, "`raw.registers`: trTsWidth is a multiple of 8");
    if (encoder->source >> encoder->source_bits)
        return ct_fail(error, CT_ERROR_USAGE, "`raw.registers`: trTeSrcID does not fit in trTeSrcBits=%u",
                       encoder->source_bits);
    return builder->source_count || encoder->source_bits <= MOST_SOURCE_BITS ||
           ct_fail(error, CT_ERROR_USAGE,
                   "with more than %d source bits, choose one hart by adding trTeSrcID to `raw.registers`; "
                   "'coretrail dump' shows the source of each packet",
                   MOST_SOURCE_BITS);
}

bool ct_read_encoder(struct ct_encoder_builder *builder, enum ct_protocol protocol,
                     const struct ct_raw_options *options, struct ct_error *error)
{
    enum { INSTRUCTION_TRACE = 2 << 5 };
    *builder = (struct ct_encoder_builder){.unit.protocol = protocol};
    struct ct_encoder *encoder = &builder->unit.encoder;
    if (options->profile || (options->framing && strcasecmp(options->framing, "raw") != 0))
        return ct_fail(error, CT_ERROR_USAGE, "`raw.profile` and `raw.framing` are for Arm's trace");
    if (!choose_preset(&builder->unit, options->encoder, error) ||
        !ct_read_register_list(options->registers, set_parameter, builder, error) || !check(builder, error))
        return false;
    if (!builder->source_count)
        builder->source_count = 1U << encoder->source_bits;
    encoder->has_timestamps |= encoder->time_bits || encoder->timestamp_bits;
    encoder->is_plain = encoder->encapsulation != CT_ENCAPSULATION_ESP32 && !encoder->source_bits;
    encoder->usual_header = encoder->encapsulation == CT_ENCAPSULATION_REFERENCE ? INSTRUCTION_TRACE : 0;
    return true;
}
