/* Arm's trace snapshot folders: devices, trace buffers, and which device writes to which. */
#include "capture/snapshot/snapshot.h"

#include "capture/buffer_list.h"
#include "capture/framing.h"
#include "capture/registers.h"
#include "capture/snapshot/memory.h"

#include <ctype.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>

enum {
    MAX_DEVICES = 1024,
    MAX_DEVICE_ENTRIES = 1 << 20,
    MAX_TRACE_ENTRIES = 8192,
    LOOK_AHEAD = 16 * CT_PROBE_BLOCK
};

struct snapshot {
    struct ct_container_state *container;
    struct ct_ini root, trace;
    ct_snapshot_devices devices;
    int32_t core_count;
    size_t entry_count; /* of all devices */
    struct ct_error *error;
};

/* Steps *LIST to its next item, of those that commas separate, and returns its length; 0 at the end. */
static size_t next_item(const char **list)
{
    *list += strspn(*list, ", \t");
    size_t length = strcspn(*list, ",");
    while (length > 0 && isblank((uint8_t)(*list)[length - 1]))
        length--;
    return length;
}

static bool read_named_ini(struct snapshot *snapshot, const struct ct_ini_entry *entry, struct ct_ini *ini)
{
    const char *name = ct_snapshot_file_name(snapshot->container, entry->value, strlen(entry->value));
    return name ? ct_ini_read(snapshot->container, name, ini, snapshot->error)
                : ct_fail_memory(snapshot->error);
}

static bool read_device(struct snapshot *snapshot, const struct ct_ini_entry *entry)
{
    if (snapshot->devices.count == MAX_DEVICES)
        return ct_fail(snapshot->error, CT_ERROR_LIMIT, "%s lists over %d devices", snapshot->root.path,
                       MAX_DEVICES);
    if (!CT_PUSH(snapshot->devices, (struct ct_snapshot_device){.cpu = -1, .unit = CT_NO_UNIT}))
        return ct_fail_memory(snapshot->error);
    struct ct_snapshot_device *device = &snapshot->devices.items[snapshot->devices.count - 1];
    const struct ct_ini_entry *name;
    if (!read_named_ini(snapshot, entry, &device->ini) ||
        !(name = ct_ini_require(&device->ini, "device", "name", snapshot->error)))
        return false;
    const struct ct_ini_entry *type = ct_ini_find(&device->ini, "device", "type"),
                              *class = ct_ini_find(&device->ini, "device", "class");
    device->name = name->value;
    device->type = type ? type->value : "";
    if (class && strcasecmp(class->value, "core") == 0)
        device->cpu = snapshot->core_count++;
    snapshot->entry_count += device->ini.entries.count;
    return snapshot->entry_count <= MAX_DEVICE_ENTRIES ||
           ct_fail(snapshot->error, CT_ERROR_LIMIT, "the devices of %s have over %d lines",
                   snapshot->root.path, MAX_DEVICE_ENTRIES);
}

static struct ct_snapshot_device *find_device(const struct snapshot *snapshot, const char *name)
{
    CT_EACH (device, snapshot->devices)
        if (strcasecmp(device->name, name) == 0)
            return device;
    return NULL;
}

static const struct ct_snapshot_device *core_of(const struct snapshot *snapshot,
                                                const struct ct_snapshot_device *source)
{
    CT_EACH (entry, snapshot->trace.entries)
        if (strcasecmp(entry->section, "core_trace_sources") == 0 &&
            strcasecmp(entry->value, source->name) == 0)
            return find_device(snapshot, entry->key);
    return NULL;
}

/* TYPE is a core, as in "Cortex-A53", or an architecture, as in "ARMv8.1-M" or "ARM-AA64". */
static void describe_core(const char *type, struct ct_trace_unit *unit)
{
    const char *dash = strrchr(type, '-');
    int letter = dash ? toupper((uint8_t)dash[1]) : 'A';
    unit->profile = letter == 'M' ? CT_CORE_M : letter == 'R' ? CT_CORE_R : CT_CORE_A;
    if (strncasecmp(type, "ARMv", 4) == 0 && type[4] >= '7' && type[4] <= '9')
        unit->architecture = (uint8_t)(type[4] - '0');
    if (strncasecmp(type, "Cortex-", 7) != 0 || !dash || !dash[1])
        return;
    unsigned long model = strtoul(dash + 2, NULL, 10);
    if (letter != 'X' && letter != 'C')
        unit->architecture = model < 20 ? 7 : 8;
}

static bool add_unit(struct snapshot *snapshot, struct ct_snapshot_device *source,
                     struct ct_unit_builder *builder, bool is_framed)
{
    struct ct_capture *capture = &snapshot->container->capture;
    CT_EACH (entry, source->ini.entries) {
        uint32_t *field = strcasecmp(entry->section, "regs")
                              ? NULL
                              : ct_unit_register(builder, entry->key, strcspn(entry->key, "( \t"));
        uint64_t value = 0;
        if (field && !ct_ini_number(&source->ini, entry, &value, snapshot->error))
            return false;
        if (field)
            *field = (uint32_t)value;
    }
    const char *missing = ct_unit_finish(builder, is_framed);
    if (missing)
        return ct_fail(snapshot->error, CT_ERROR_FORMAT, "%s needs a valid %s under [regs]", source->ini.path,
                       missing);
    const struct ct_snapshot_device *core = core_of(snapshot, source);
    builder->unit.cpu = core ? core->cpu : -1;
    describe_core(core ? core->type : "", &builder->unit);
    if (capture->machine != EM_AARCH64)
        capture->machine = builder->unit.protocol < CT_PROTOCOL_ETM4 || builder->unit.profile == CT_CORE_M
                               ? EM_ARM
                               : EM_AARCH64;
    source->unit = (int32_t)capture->layout.units.count;
    return CT_PUSH(capture->layout.units, builder->unit) || ct_fail_memory(snapshot->error);
}

static bool add_source(struct snapshot *snapshot, struct ct_snapshot_device *source, struct ct_stream *stream)
{
    struct ct_container_state *self = snapshot->container;
    struct ct_unit_builder builder;
    bool is_framed = stream->framing != CT_FRAMING_RAW;
    if (!ct_unit_start(&builder, source->type)) {
        self->capture.other_trace = strncasecmp(source->type, "STM", 3) == 0   ? "STM"
                                    : strncasecmp(source->type, "ITM", 3) == 0 ? "ITM"
                                                                               : NULL;
        return self->capture.other_trace ||
               ct_fail(snapshot->error, CT_ERROR_UNSUPPORTED,
                       "%s: the type of a trace source is ETM3, PTM, ETM4, ETE, STM or ITM, not '%s'",
                       source->ini.path, source->type);
    }
    if (source->unit == CT_NO_UNIT && !add_unit(snapshot, source, &builder, is_framed))
        return false;
    uint8_t id = self->capture.layout.units.items[source->unit].trace_id;
    int32_t *slot = is_framed ? &stream->unit_by_id[id] : &stream->raw_unit;
    if (*slot != CT_NO_UNIT && *slot != source->unit)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s is ignored: another source writes to its buffer %s; correct %s", source->name,
                  is_framed ? "with the same trace ID" : "without frames", snapshot->trace.path);
    else
        *slot = source->unit;
    return true;
}

static bool lists(const char *list, const char *name)
{
    for (size_t length; (length = next_item(&list)); list += length)
        if (length == strlen(name) && strncasecmp(list, name, length) == 0)
            return true;
    return false;
}

/* Without [source_buffers], every source writes to the buffer. */
static bool add_sources(struct snapshot *snapshot, const char *buffer, struct ct_stream *stream)
{
    bool are_listed = false;
    CT_EACH (entry, snapshot->trace.entries) {
        if (strcasecmp(entry->section, "source_buffers") != 0)
            continue;
        are_listed = true;
        if (!lists(entry->value, buffer))
            continue;
        struct ct_snapshot_device *source = find_device(snapshot, entry->key);
        if (!source)
            ct_notice(snapshot->container->notices, CT_NOTICE_LOSS,
                      "%s:%u: no device is named %s, so its trace is not decoded; add it to [device_list]",
                      snapshot->trace.path, entry->line, entry->key);
        else if (!add_source(snapshot, source, stream))
            return false;
    }
    CT_EACH (device, snapshot->devices)
        if (!are_listed && ct_unit_start(&(struct ct_unit_builder){0}, device->type) &&
            !add_source(snapshot, device, stream))
            return false;
    return true;
}

static bool strip_probe_trailers(struct ct_store *store, struct ct_span *span, struct ct_error *error)
{
    struct ct_span spool;
    if (!ct_store_add_spool(store, &spool, error))
        return false;
    for (uint64_t at = 0; at < span->size; at += LOOK_AHEAD) {
        uint8_t bytes[LOOK_AHEAD];
        size_t size = CT_MIN(span->size - at, sizeof bytes), kept = 0;
        if (!ct_store_read(store, span->location + at, bytes, size, error))
            return false;
        for (size_t block = 0; block < size; block += CT_PROBE_BLOCK) {
            size_t part = CT_MIN(size - block, CT_PROBE_BLOCK - CT_PROBE_TRAILER);
            memmove(bytes + kept, bytes + block, part);
            kept += part;
        }
        if (!ct_store_append(store, &spool, bytes, kept, error))
            return false;
    }
    *span = spool;
    return true;
}

/* A buffer may be split over several files. The format "coresight" stands for ETB and TPIU frames alike. */
static bool add_files(struct snapshot *snapshot, const char *files, struct ct_stream *stream,
                      bool is_from_probe)
{
    struct ct_container_state *self = snapshot->container;
    struct ct_trace_layout *layout = &self->capture.layout;
    struct ct_buffer buffer = {
        .moment = layout->streams.count,
        .stream = (uint32_t)layout->streams.count - 1,
        .pid = -1,
        .tid = -1,
        .cpu = stream->raw_unit == CT_NO_UNIT ? -1 : layout->units.items[stream->raw_unit].cpu};
    bool started = false;
    for (size_t length; (length = next_item(&files)); files += length) {
        const char *name = ct_snapshot_file_name(self, files, length);
        uint8_t start[LOOK_AHEAD];
        struct ct_span span;
        if (!(name ? ct_container_open_member(self, name, &span, snapshot->error)
                   : ct_fail_memory(snapshot->error)))
            return false;
        size_t size = CT_MIN(span.size, sizeof start);
        if (!ct_store_read(&self->store, span.location, start, size, snapshot->error))
            return false;
        if (!started && stream->framing == CT_FRAMING_FRAMES && ct_looks_like_tpiu(start, size))
            stream->framing = CT_FRAMING_TPIU;
        if (is_from_probe && ct_has_probe_trailers(start, size) &&
            !strip_probe_trailers(&self->store, &span, snapshot->error))
            return false;
        if (span.size > 0 && !((started || ct_buffers_add(self, buffer)) && ct_buffers_extend(self, span)))
            return ct_fail_memory(snapshot->error);
        started |= span.size > 0;
    }
    return true;
}

static bool add_buffer(struct snapshot *snapshot, const char *section)
{
    const struct ct_ini_entry *name, *files, *format;
    if (!(name = ct_ini_require(&snapshot->trace, section, "name", snapshot->error)) ||
        !(files = ct_ini_require(&snapshot->trace, section, "file", snapshot->error)) ||
        !(format = ct_ini_require(&snapshot->trace, section, "format", snapshot->error)))
        return false;
    bool is_raw = strcasecmp(format->value, "source_data") == 0,
         is_from_probe = strcasecmp(format->value, "dstream_coresight") == 0;
    if (!is_raw && !is_from_probe && strcasecmp(format->value, "coresight") != 0)
        return ct_ini_fail(&snapshot->trace, format, "expected coresight, dstream_coresight or source_data",
                           snapshot->error);
    struct ct_trace_layout *layout = &snapshot->container->capture.layout;
    struct ct_stream *stream =
        ct_container_add_stream(snapshot->container, is_raw          ? CT_FRAMING_RAW
                                                     : is_from_probe ? CT_FRAMING_TPIU
                                                                     : CT_FRAMING_FRAMES);
    if (!stream)
        return ct_fail_memory(snapshot->error);
    if (!add_sources(snapshot, name->value, stream))
        return false;
    bool has_instructions = stream->raw_unit != CT_NO_UNIT;
    for (size_t id = 0; id < CT_TRACE_IDS; id++)
        has_instructions |= stream->unit_by_id[id] != CT_NO_UNIT;
    if (has_instructions)
        return add_files(snapshot, files->value, stream, is_from_probe);
    layout->streams.count--;
    if (!snapshot->container->capture.other_trace)
        ct_notice(
            snapshot->container->notices, CT_NOTICE_LOSS,
            "no source writes to the buffer %s, so it is not decoded; name one under [source_buffers] in %s",
            name->value, snapshot->trace.path);
    return true;
}

/* As in Arm's tools, the order is that of the sections, and not of the list that names them. */
static bool add_buffers(struct snapshot *snapshot, const char *list)
{
    const char *item = list;
    for (size_t length; (length = next_item(&item)); item += length) {
        const char *section = ct_names_add(&snapshot->container->names, item, length);
        if (!section)
            return ct_fail_memory(snapshot->error);
        if (!ct_ini_require(&snapshot->trace, section, "name", snapshot->error))
            return false;
    }
    CT_EACH (entry, snapshot->trace.entries)
        if (lists(list, entry->section) && entry == ct_ini_find(&snapshot->trace, entry->section, "name") &&
            !add_buffer(snapshot, entry->section))
            return false;
    const struct ct_container_state *self = snapshot->container;
    return self->capture.layout.units.count > 0 || !self->notices->first_loss ||
           ct_fail(snapshot->error, CT_ERROR_FORMAT, "%s", self->notices->first_loss);
}

static bool read_snapshot(struct snapshot *snapshot)
{
    struct ct_error *error = snapshot->error;
    if (!ct_ini_read(snapshot->container, "snapshot.ini", &snapshot->root, error))
        return false;
    CT_EACH (entry, snapshot->root.entries)
        if (strcasecmp(entry->section, "device_list") == 0 && !read_device(snapshot, entry))
            return false;
    const struct ct_ini_entry *entry = ct_ini_require(&snapshot->root, "trace", "metadata", error);
    if (!entry || !read_named_ini(snapshot, entry, &snapshot->trace) ||
        !(entry = ct_ini_require(&snapshot->trace, "trace_buffers", "buffers", error)))
        return false;
    if (snapshot->trace.entries.count > MAX_TRACE_ENTRIES)
        return ct_fail(error, CT_ERROR_LIMIT, "%s has over %d lines", snapshot->trace.path,
                       MAX_TRACE_ENTRIES);
    return add_buffers(snapshot, entry->value) &&
           ct_snapshot_add_images(snapshot->container, &snapshot->devices, error);
}

bool ct_read_snapshot(struct ct_container_state *self, struct ct_error *error)
{
    struct snapshot snapshot = {.container = self, .error = error};
    self->capture.container = CT_CONTAINER_SNAPSHOT;
    bool done = read_snapshot(&snapshot);
    CT_EACH (device, snapshot.devices)
        free(device->ini.entries.items);
    free(snapshot.devices.items);
    free(snapshot.root.entries.items);
    free(snapshot.trace.entries.items);
    return done;
}
