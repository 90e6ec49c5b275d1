#include "capture/raw/raw.h"

#include "capture/buffer_list.h"
#include "capture/raw/cores.h"
#include "capture/raw/encoder.h"
#include "capture/registers.h"

#include <elf.h>

static bool set_register(void *context, struct ct_register_setting setting, struct ct_error *error)
{
    struct ct_unit_builder *builder = context;
    uint32_t *field = ct_unit_register(builder, setting.name, setting.length);
    if (!field)
        return ct_fail(error, CT_ERROR_USAGE, "`raw.registers`: %s takes %s, but not %.*s",
                       ct_protocol_name(builder->unit.protocol),
                       builder->unit.protocol < CT_PROTOCOL_ETM4
                           ? "ETMCR, ETMIDR, ETMCCER and ETMTRACEIDR"
                           : "TRCCONFIGR, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8, TRCDEVARCH, TRCAUTHSTATUS "
                             "and TRCTRACEIDR",
                       (int)setting.length, setting.name);
    *field = setting.value;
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
    struct ct_memory_image image = {
        .form = CT_IMAGE_ELF_OR_DUMP, .unit = CT_NO_UNIT, .visible_from = UINT16_MAX};
    const char *at = strrchr(text, '@');
    if (!at || !ct_parse_number(at + 1, strlen(at + 1), &image.address)) {
        at = strchr(text, '\0');
        image.address = 0;
        image.form = CT_IMAGE_ELF;
    }
    image.path = ct_names_add(&self->names, text, (size_t)(at - text));
    return (image.path && CT_PUSH(self->capture.images, image)) || ct_fail_memory(error);
}

/* Adds a unit with a stream of its own, whose one buffer is SPAN. */
static bool add_unit(struct ct_container_state *self, const struct ct_trace_unit *unit,
                     enum ct_framing framing, struct ct_span span, struct ct_error *error)
{
    struct ct_trace_layout *layout = &self->capture.layout;
    int32_t index = (int32_t)layout->units.count;
    struct ct_stream *stream = ct_container_add_stream(self, framing);
    if (!stream || !CT_PUSH(layout->units, *unit))
        return ct_fail_memory(error);
    *(framing == CT_FRAMING_RAW ? &stream->raw_unit : &stream->unit_by_id[unit->trace_id]) = index;
    struct ct_buffer buffer = {
        .moment = 1, .stream = (uint32_t)index, .cpu = unit->cpu, .pid = -1, .tid = -1};
    return span.size == 0 || (ct_buffers_add(self, buffer) && ct_buffers_extend(self, span)) ||
           ct_fail_memory(error);
}

static bool read_riscv(struct ct_container_state *self, struct ct_span span, enum ct_protocol protocol,
                       const struct ct_raw_options *options, struct ct_error *error)
{
    struct ct_encoder_builder builder;
    if (options->core || options->register_file)
        return ct_fail(
            error, CT_ERROR_USAGE,
            "`raw.core` and `raw.register_file` are for Arm's trace; RISC-V's takes `raw.encoder`");
    if (!ct_read_encoder(&builder, protocol, options, error))
        return false;
    self->capture.machine = EM_RISCV;
    self->capture.layout.extra_passes = builder.source_count - 1;
    for (unsigned i = 0; i < builder.source_count; i++, builder.unit.encoder.source++) {
        builder.unit.cpu = builder.unit.encoder.source;
        builder.unit.trace_id = builder.unit.encoder.source % CT_TRACE_IDS;
        builder.unit.encoder.is_first_source = i == 0;
        if (!add_unit(self, &builder.unit, CT_FRAMING_RAW, span, error))
            return false;
    }
    return true;
}

static bool read_arm(struct ct_container_state *self, struct ct_span span,
                     const struct ct_raw_options *options, struct ct_error *error)
{
    struct ct_unit_builder builder;
    unsigned framing, profile;
    const struct ct_known_core *core =
        options->core ? ct_find_core(options->core, error) : &(struct ct_known_core){0};
    if (!core)
        return false;
    const char *protocol = options->protocol ? options->protocol : core->protocol;
    if (!protocol || !ct_unit_start(&builder, protocol))
        return ct_fail(
            error, CT_ERROR_USAGE,
            "a bare trace buffer needs `raw.protocol`, which is etmv4, ete, etmv3, ptm, ntrace or etrace");
    if (options->encoder)
        return ct_fail(error, CT_ERROR_USAGE, "`raw.encoder` is for RISC-V's trace");
    if (!choose("`raw.framing`", options->framing, (const char *[]){"raw", "frames", "tpiu"}, &framing,
                error) ||
        !choose("`raw.profile`", options->profile ? options->profile : core->profile,
                (const char *[]){"a", "r", "m"}, &profile, error) ||
        !ct_read_register_list(core->registers, set_register, &builder, error) ||
        (options->register_file && !ct_read_register_file(&builder, options->register_file, error)) ||
        !ct_read_register_list(options->registers, set_register, &builder, error))
        return false;
    const char *missing = ct_unit_finish(&builder, false);
    if (missing)
        return ct_fail(error, CT_ERROR_USAGE,
                       "this trace cannot be decoded without the unit's %s; add it to `raw.registers`",
                       missing);
    builder.unit.profile = (enum ct_core_profile)profile;
    self->capture.machine =
        builder.unit.protocol < CT_PROTOCOL_ETM4 || profile == CT_CORE_M ? EM_ARM : EM_AARCH64;
    return add_unit(self, &builder.unit, (enum ct_framing)framing, span, error);
}

bool ct_read_raw(struct ct_container_state *self, struct ct_span span, const struct ct_raw_options *options,
                 struct ct_error *error)
{
    enum ct_protocol protocol;
    self->capture.container = CT_CONTAINER_RAW;
    if (!(ct_riscv_protocol(options->protocol, &protocol) ? read_riscv(self, span, protocol, options, error)
                                                          : read_arm(self, span, options, error)))
        return false;
    for (size_t i = 0; i < options->image_count; i++)
        if (!add_image(self, options->images[i], error))
            return false;
    return true;
}
