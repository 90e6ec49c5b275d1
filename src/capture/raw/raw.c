#include "capture/raw/raw.h"

#include "capture/buffer_list.h"
#include "capture/registers.h"

#include <elf.h>

static bool read_registers(struct ct_unit_builder *builder, const char *list, struct ct_error *error)
{
    for (const char *at = list ? list : ""; *(at += strspn(at, ", ")); at += strcspn(at, ", ")) {
        size_t length = strcspn(at, ", "), name_length = strcspn(at, "=, ");
        uint64_t value;
        if (at[name_length] != '=' ||
            !ct_parse_number(at + name_length + 1, length - name_length - 1, &value) || value > UINT32_MAX)
            return ct_fail(
                error, CT_ERROR_USAGE,
                "--raw-registers: '%.*s' is not NAME=VALUE with a 32-bit value, as in TRCCONFIGR=0xc1",
                (int)length, at);
        uint32_t *field = ct_unit_register(builder, at, name_length);
        if (!field)
            return ct_fail(error, CT_ERROR_USAGE, "--raw-registers: %s takes %s, but not %.*s",
                           ct_protocol_name(builder->unit.protocol),
                           builder->unit.protocol < CT_PROTOCOL_ETM4
                               ? "ETMCR, ETMIDR, ETMCCER and ETMTRACEIDR"
                               : "TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8, TRCDEVARCH, TRCAUTHSTATUS "
                                 "and TRCTRACEIDR",
                           (int)name_length, at);
        *field = (uint32_t)value;
    }
    return true;
}

/* The index of TEXT among three CHOICES, of which the first is the default. */
static bool choose(const char *option, const char *text, const char *const choices[3], unsigned *index,
                   struct ct_error *error)
{
    for (*index = 0; *index < 3; ++*index)
        if (!text || strcasecmp(text, choices[*index]) == 0)
            return true;
    return ct_fail(error, CT_ERROR_USAGE, "%s is %s, %s or %s, not '%s'", option, choices[0], choices[1],
                   choices[2], text);
}

static bool add_image(struct ct_container_state *self, const char *text, struct ct_error *error)
{
    struct ct_memory_image image = {.is_elf = true, .unit = CT_NO_UNIT, .visible_from = UINT16_MAX};
    const char *at = strrchr(text, '@');
    if (!at || !ct_parse_number(at + 1, strlen(at + 1), &image.address)) {
        at = strchr(text, '\0');
        image.address = 0;
    }
    image.path = ct_names_add(&self->names, text, (size_t)(at - text));
    return (image.path && CT_PUSH(self->capture.images, image)) || ct_fail_memory(error);
}

bool ct_read_raw(struct ct_container_state *self, struct ct_span span, const struct ct_raw_options *options,
                 struct ct_error *error)
{
    struct ct_unit_builder builder;
    unsigned framing, profile;
    if (!options->protocol || !ct_unit_start(&builder, options->protocol))
        return ct_fail(error, CT_ERROR_USAGE,
                       "a bare trace buffer needs --raw-protocol, which is etmv4, ete, etmv3 or ptm");
    if (!choose("--raw-framing", options->framing, (const char *[]){"raw", "frames", "tpiu"}, &framing,
                error) ||
        !choose("--raw-profile", options->profile, (const char *[]){"a", "r", "m"}, &profile, error) ||
        !read_registers(&builder, options->registers, error))
        return false;
    const char *missing = ct_unit_finish(&builder, framing != CT_FRAMING_RAW);
    if (missing)
        return ct_fail(error, CT_ERROR_USAGE,
                       "this trace cannot be decoded without the unit's %s; add it to --raw-registers",
                       missing);
    builder.unit.profile = (enum ct_core_profile)profile;
    self->capture.container = CT_CONTAINER_RAW;
    self->capture.machine =
        builder.unit.protocol < CT_PROTOCOL_ETM4 || profile == CT_CORE_M ? EM_ARM : EM_AARCH64;
    for (size_t i = 0; i < options->image_count; i++)
        if (!add_image(self, options->images[i], error))
            return false;

    struct ct_stream *stream = ct_container_add_stream(self, (enum ct_framing)framing);
    if (!stream || !CT_PUSH(self->capture.layout.units, builder.unit))
        return ct_fail_memory(error);
    *(framing == CT_FRAMING_RAW ? &stream->raw_unit : &stream->unit_by_id[builder.unit.trace_id]) = 0;
    struct ct_buffer buffer = {.moment = 1, .cpu = 0, .pid = -1, .tid = -1};
    return span.size == 0 || (ct_buffers_add(self, buffer) && ct_buffers_extend(self, span)) ||
           ct_fail_memory(error);
}
