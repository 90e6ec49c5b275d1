/* The events of a perf.data: their IDs and names. */
#include "base/text.h"
#include "capture/container.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_EVENTS = 1 << 16, MAX_IDS = 1 << 21, MAX_NAME = 1024 };

struct event_id {
    uint64_t id, event;
    int32_t cpu;
};

bool ct_perf_add_event_id(struct ct_container_state *self, uint64_t id, uint64_t event,
                          struct ct_error *error)
{
    struct ct_table *table = &self->perf.event_by_id;
    if (!table->entry_size)
        *table = CT_TABLE(uint64_t, struct event_id);
    if (event >= self->capture.events.count)
        return true;
    if (++self->perf.id_count > MAX_IDS)
        return ct_fail(error, CT_ERROR_LIMIT, "%s has over %d event IDs", self->capture.path, MAX_IDS);
    struct event_id *entry = ct_table_add(table, &id, NULL);
    if (!entry)
        return ct_fail_memory(error);
    entry->event = event;
    entry->cpu = -1;
    return true;
}

bool ct_perf_add_event(struct ct_container_state *self, const void *attr, size_t attr_size,
                       struct ct_cursor ids, struct ct_error *error)
{
    struct ct_capture *capture = &self->capture;
    if (capture->events.count == MAX_EVENTS)
        return ct_fail(error, CT_ERROR_LIMIT, "%s has over %d events", capture->path, MAX_EVENTS);
    struct ct_perf_event event = {.id_count = ct_cursor_left(&ids) / sizeof *event.ids};
    memcpy(&event.attr, attr, CT_MIN(attr_size, sizeof event.attr));
    uint64_t *copy = calloc(event.id_count + 1, sizeof *copy);
    event.ids = copy;
    if (!copy || !CT_PUSH(capture->events, event)) {
        free(copy);
        return ct_fail_memory(error);
    }
    capture->moments_are_times |=
        event.attr.sample_type & CT_PERF_SAMPLE_TIME && event.attr.flags & CT_PERF_ATTR_SAMPLE_ID_ALL;
    for (size_t i = 0; i < event.id_count; i++) {
        copy[i] = ct_take_u64(&ids);
        if (!ct_perf_add_event_id(self, copy[i], capture->events.count - 1, error))
            return false;
    }
    return true;
}

static struct event_id *find_id(const struct ct_capture *capture, uint64_t id)
{
    const struct ct_table *table = &ct_container_of(capture)->perf.event_by_id;
    return table->count ? ct_table_find(table, &id) : NULL;
}

void ct_perf_note_id_index(struct ct_container_state *self, struct ct_cursor body)
{
    for (uint64_t left = ct_take_u64(&body); left && !body.overrun; left--) {
        struct event_id *entry = find_id(&self->capture, ct_take_u64(&body));
        ct_take_u64(&body); /* the index of its ring */
        uint64_t cpu = ct_take_u64(&body);
        ct_take_u64(&body); /* its thread */
        if (entry && !body.overrun)
            entry->cpu = (int32_t)cpu;
    }
}

const struct ct_perf_event *ct_perf_event_by_id(const struct ct_capture *capture, uint64_t id, int32_t *cpu)
{
    const struct event_id *entry = find_id(capture, id);
    if (entry && cpu)
        *cpu = entry->cpu;
    return entry ? &capture->events.items[entry->event] : NULL;
}

/* The first name that an event gets stays. */
static bool name_event(struct ct_container_state *self, const struct ct_perf_event *event, const char *name,
                       size_t length, struct ct_error *error)
{
    if (!event || event->name || length == 0)
        return true;
    char text[MAX_NAME];
    snprintf(text, sizeof text, "%.*s", (int)CT_MIN(length, MAX_NAME), name);
    ct_make_printable(text);
    name = ct_names_add(&self->names, text, strlen(text));
    self->capture.events.items[event - self->capture.events.items].name = name;
    return name || ct_fail_memory(error);
}

bool ct_perf_rename_event(struct ct_container_state *self, uint64_t id, const char *name,
                          struct ct_error *error)
{
    return name_event(self, ct_perf_event_by_id(&self->capture, id, NULL), name, strlen(name), error);
}

static bool read_descriptions(struct ct_container_state *self, struct ct_error *error)
{
    const struct ct_capture *capture = &self->capture;
    struct ct_feature feature;
    bool done = ct_perf_feature(capture, CT_PERF_FEATURE_EVENT_DESC, &feature, error);
    struct ct_cursor *cursor = &feature.cursor;
    uint32_t count = ct_take_u32(cursor), attr_size = ct_take_u32(cursor);
    for (uint32_t i = 0; done && i < count && !cursor->overrun; i++) {
        ct_take(cursor, attr_size);
        uint32_t id_count = ct_take_u32(cursor);
        const char *name = ct_take_string(cursor);
        const uint8_t *ids = ct_take_array(cursor, id_count, sizeof(uint64_t));
        if (ids && id_count > 0)
            done = ct_perf_rename_event(self, ct_load(ids, sizeof(uint64_t)), name, error);
        else if (ids && i < capture->events.count)
            done = name_event(self, &capture->events.items[i], name, strlen(name), error);
    }
    free(feature.bytes);
    return done;
}

/* simpleperf keeps pairs of strings, one of which has a line "NAME,TYPE,CONFIG" for each event. */
static bool read_simpleperf_names(struct ct_container_state *self, struct ct_error *error)
{
    static const char key[] = "event_type_info";
    struct ct_feature feature;
    bool done = ct_perf_feature(&self->capture, CT_SIMPLEPERF_FEATURE_META_INFO, &feature, error);
    const char *line =
        feature.bytes ? memmem(feature.bytes, ct_cursor_left(&feature.cursor), key, sizeof key) : NULL;
    for (size_t i = 0; done && line && i < self->capture.events.count; i++) {
        line += i == 0 ? sizeof key : 1;
        size_t length = strcspn(line, ",\n");
        const struct ct_perf_event *event = &self->capture.events.items[i];
        if (line[length] == ',' && strtoul(line + length + 1, NULL, 10) == event->attr.type)
            done = name_event(self, event, line, length, error);
        line = strchr(line, '\n');
    }
    free(feature.bytes);
    return done;
}

static int put_plain_name(const struct ct_perf_event *event, char *name)
{
    static const char *const hardware[] = {
        "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
        "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
    static const char *const software[] = {
        "cpu-clock",    "task-clock",   "page-faults",      "context-switches", "cpu-migrations",
        "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy"};
    const struct ct_perf_attr *attr = &event->attr;
    if (event->is_trace)
        return snprintf(name, CT_GENERIC_NAME_SIZE, "cs_etm");
    if (attr->type == CT_PERF_TYPE_HARDWARE && attr->config < CT_LENGTH(hardware))
        return snprintf(name, CT_GENERIC_NAME_SIZE, "%s", hardware[attr->config]);
    if (attr->type == CT_PERF_TYPE_SOFTWARE && attr->config < CT_LENGTH(software))
        return snprintf(name, CT_GENERIC_NAME_SIZE, "%s", software[attr->config]);
    if (attr->type == CT_PERF_TYPE_RAW)
        return snprintf(name, CT_GENERIC_NAME_SIZE, "raw 0x%" PRIx64, attr->config);
    return snprintf(name, CT_GENERIC_NAME_SIZE, "unknown attr type: %" PRIu32, attr->type);
}

size_t ct_perf_event_name(const struct ct_perf_event *event, char name[CT_GENERIC_NAME_SIZE])
{
    uint64_t flags = event->attr.flags;
    char *colon = name + put_plain_name(event, name), *out = colon + 1;
    if (flags & (CT_PERF_ATTR_EXCLUDE_KERNEL | CT_PERF_ATTR_EXCLUDE_USER | CT_PERF_ATTR_EXCLUDE_HV)) {
        out = ct_put_text(out, flags & CT_PERF_ATTR_EXCLUDE_KERNEL ? "" : "k");
        out = ct_put_text(out, flags & CT_PERF_ATTR_EXCLUDE_USER ? "" : "u");
        out = ct_put_text(out, flags & CT_PERF_ATTR_EXCLUDE_HV ? "" : "h");
    }
    out = mempcpy(out, "ppp", (flags & CT_PERF_ATTR_PRECISE_IP) >> __builtin_ctzll(CT_PERF_ATTR_PRECISE_IP));
    if (flags & (CT_PERF_ATTR_EXCLUDE_HOST | CT_PERF_ATTR_EXCLUDE_GUEST)) {
        out = ct_put_text(out, flags & CT_PERF_ATTR_EXCLUDE_HOST ? "" : "H");
        out = ct_put_text(out, flags & CT_PERF_ATTR_EXCLUDE_GUEST ? "" : "G");
    }
    *colon = ':';
    out = out > colon + 1 ? out : colon;
    *out = '\0';
    return (size_t)(out - name);
}

bool ct_perf_name_events(struct ct_container_state *self, struct ct_error *error)
{
    if (!read_descriptions(self, error) || !read_simpleperf_names(self, error))
        return false;
    CT_EACH (event, self->capture.events) {
        char name[CT_GENERIC_NAME_SIZE];
        if (!name_event(self, event, name, ct_perf_event_name(event, name), error))
            return false;
    }
    return true;
}
