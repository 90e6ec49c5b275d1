/* The feature sections of a perf.data. */
#include "capture/container.h"

enum { MAX_SECTION_SIZE = 64 << 20, MAX_BUILD_IDS = 1 << 20 };

bool ct_perf_fail_header(const struct ct_container_state *self, const char *part, struct ct_error *error)
{
    return ct_fail(error, CT_ERROR_FORMAT, "%s is truncated or damaged in its %s; copy or record it again",
                   self->capture.path, part);
}

bool ct_perf_section(const struct ct_container_state *self, struct ct_span span, struct ct_feature *section,
                     struct ct_error *error)
{
    *section = (struct ct_feature){0};
    if (span.size > MAX_SECTION_SIZE)
        return ct_fail(error, CT_ERROR_LIMIT, "%s has a header section of over %d MB; it is probably damaged",
                       self->capture.path, MAX_SECTION_SIZE >> 20);
    if (span.size == 0)
        return true;
    section->bytes = ct_store_load(&self->store, span, error);
    if (section->bytes)
        section->cursor = ct_cursor_over(section->bytes, span.size);
    return section->bytes;
}

bool ct_perf_feature(const struct ct_capture *capture, unsigned number, struct ct_feature *feature,
                     struct ct_error *error)
{
    const struct ct_container_state *self = ct_container_of(capture);
    return ct_perf_section(self, self->perf.features[number], feature, error);
}

const char *ct_take_string(struct ct_cursor *cursor)
{
    uint32_t size = ct_take_u32(cursor);
    const uint8_t *text = ct_take(cursor, size);
    return text && memchr(text, 0, size) ? (const char *)text : "";
}

bool ct_perf_add_build_id(struct ct_container_state *self, uint16_t misc, struct ct_cursor body,
                          struct ct_error *error)
{
    struct ct_recorded_binary binary = {.cpumode = misc & CT_PERF_MISC_CPUMODE_MASK};
    binary.pid = (int32_t)ct_take_u32(&body);
    const uint8_t *id = ct_take(&body, CT_PERF_BUILD_ID_MAX + 4);
    if (!id)
        return true;
    if (self->capture.binaries.count == MAX_BUILD_IDS)
        return ct_fail(error, CT_ERROR_LIMIT, "%s lists over %d binaries", self->capture.path, MAX_BUILD_IDS);
    binary.build_id.size = misc & CT_PERF_MISC_BUILD_ID_SIZE
                               ? CT_MIN(id[CT_PERF_BUILD_ID_MAX], CT_PERF_BUILD_ID_MAX)
                               : CT_PERF_BUILD_ID_MAX;
    memcpy(binary.build_id.bytes, id, binary.build_id.size);
    const char *path = (const char *)body.at;
    binary.path = ct_names_add(&self->names, path, strnlen(path, ct_cursor_left(&body)));
    return (binary.path && CT_PUSH(self->capture.binaries, binary)) || ct_fail_memory(error);
}
