#include "capture/perf/header.h"

#include "capture/archive/bundle.h"
#include "capture/perf/rounds.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

enum { PIPE_HEADER_SIZE = 16, MAX_ATTR_SIZE = 4096 };

bool ct_is_perf_data(const uint8_t *bytes, size_t size)
{
    return size >= sizeof(uint64_t) && ct_load(bytes, sizeof(uint64_t)) == CT_PERF_MAGIC;
}

bool ct_is_perf_pipe(const uint8_t *bytes, size_t size)
{
    return size >= PIPE_HEADER_SIZE && ct_is_perf_data(bytes, size) &&
           ct_load(bytes + sizeof(uint64_t), sizeof(uint64_t)) == PIPE_HEADER_SIZE;
}

static bool section_in(struct ct_span file, struct ct_perf_section section, struct ct_span *span)
{
    if (section.offset > file.size || section.size > file.size - section.offset)
        return false;
    *span = (struct ct_span){file.location + section.offset, section.size};
    return true;
}

static bool read_event(struct ct_container_state *self, struct ct_span file, uint64_t location,
                       struct ct_error *error)
{
    uint8_t entry[MAX_ATTR_SIZE];
    struct ct_perf_section section;
    size_t attr_size = self->perf.header.attr_size - sizeof section;
    if (!ct_store_read(&self->store, location, entry, attr_size + sizeof section, error))
        return false;
    memcpy(&section, entry + attr_size, sizeof section);
    struct ct_span span;
    if (!section_in(file, section, &span))
        return ct_perf_fail_header(self, "event IDs", error);
    struct ct_feature ids;
    bool done = ct_perf_section(self, span, &ids, error) &&
                ct_perf_add_event(self, entry, attr_size, ids.cursor, error);
    free(ids.bytes);
    return done;
}

static bool read_events(struct ct_container_state *self, struct ct_span file, struct ct_error *error)
{
    const struct ct_perf_file_header *header = &self->perf.header;
    struct ct_span attrs;
    if (header->attr_size < CT_PERF_MIN_ATTR_SIZE + sizeof(struct ct_perf_section) ||
        header->attr_size > MAX_ATTR_SIZE || !section_in(file, header->attrs, &attrs))
        return ct_perf_fail_header(self, "list of events", error);
    for (uint64_t at = 0; at + header->attr_size <= attrs.size; at += header->attr_size)
        if (!read_event(self, file, attrs.location + at, error))
            return false;
    return true;
}

static bool find_features(struct ct_container_state *self, struct ct_span file, struct ct_error *error)
{
    struct ct_perf_file *perf = &self->perf;
    struct ct_perf_section sections[CT_PERF_FEATURE_BITS] = {{0}}, *section = sections;
    uint64_t table = perf->header.data.offset + perf->header.data.size;
    size_t size = CT_MIN(file.size - table, sizeof sections) / sizeof *sections * sizeof *sections;
    if (!ct_store_read(&self->store, file.location + table, sections, size, error))
        return false;
    for (unsigned number = 0; number < CT_PERF_FEATURE_BITS; number++) {
        if (!(perf->header.features[number / 64] >> number % 64 & 1))
            continue;
        if (!section->offset || !section_in(file, *section, &perf->features[number]))
            ct_notice(
                self->notices, CT_NOTICE_LOSS,
                "%s is truncated or damaged after its records, so build IDs and event names may be missing; "
                "copy it again",
                self->capture.path);
        section++;
    }
    return true;
}

static bool read_file_header(struct ct_container_state *self, struct ct_span file, struct ct_error *error)
{
    struct ct_perf_file *perf = &self->perf;
    struct ct_perf_section data = perf->header.data;
    if (file.size < sizeof perf->header || perf->header.size < sizeof perf->header ||
        data.offset < sizeof perf->header || data.offset > file.size)
        return ct_perf_fail_header(self, "header", error);
    if (!read_events(self, file, error))
        return false;
    if (data.size > 0 && section_in(file, data, &perf->data))
        return find_features(self, file, error);

    perf->is_incomplete = true;
    perf->data = (struct ct_span){file.location + data.offset, file.size - data.offset};
    if (data.size == 0)
        ct_notice(
            self->notices, CT_NOTICE_LOSS,
            "%s is incomplete: the recording was killed or still runs, so its end and its build IDs are "
            "missing; stop perf record with Ctrl-C or SIGTERM",
            self->capture.path);
    else
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s is truncated: the last %" PRIu64 " bytes of its records and its build IDs are missing; "
                  "copy it again",
                  self->capture.path, data.size - perf->data.size);
    return true;
}

/* No record can be placed in time before the events are known. perf declares them all before its first pass
 * over the kernel's buffers ends. */
static bool read_pipe_header(struct ct_container_state *self, struct ct_span file, struct ct_error *error)
{
    struct ct_perf_file *perf = &self->perf;
    perf->header = (struct ct_perf_file_header){.magic = CT_PERF_MAGIC, .size = PIPE_HEADER_SIZE};
    perf->data = (struct ct_span){file.location + PIPE_HEADER_SIZE, file.size - PIPE_HEADER_SIZE};
    struct ct_record_reader *reader = ct_record_reader_create(&self->capture, 1);
    bool done = reader || ct_fail_memory(error);
    for (perf->header_end = perf->data.location; done; perf->header_end = reader->next) {
        enum ct_record_outcome outcome =
            ct_record_await(reader, &self->store, &perf->data, perf->header_end, 0, error);
        done = outcome != CT_RECORD_FAILED;
        if (outcome != CT_RECORD_READ ||
            (self->capture.events.count > 0 && (reader->record.type == CT_PERF_RECORD_FINISHED_ROUND ||
                                                reader->record.type == CT_PERF_RECORD_AUXTRACE)))
            break;
        done = ct_perf_read_header_record(self, &reader->record, error);
    }
    free(reader);
    return done;
}

static bool read_build_ids(struct ct_container_state *self, struct ct_error *error)
{
    struct ct_feature table;
    bool done = ct_perf_feature(&self->capture, CT_PERF_FEATURE_BUILD_ID, &table, error);
    while (done && ct_cursor_left(&table.cursor) > 0) {
        ct_take(&table.cursor, sizeof(uint32_t));
        uint16_t misc = ct_take_u16(&table.cursor);
        uint64_t size = ct_take_u16(&table.cursor) - sizeof(struct ct_perf_record_header);
        const uint8_t *body = ct_take(&table.cursor, size);
        if (body)
            done = ct_perf_add_build_id(self, misc, ct_cursor_over(body, size), error);
        else
            ct_notice(self->notices, CT_NOTICE_LOSS,
                      "%s has a damaged table of build IDs, so some binaries go unchecked",
                      self->capture.path);
    }
    free(table.bytes);
    return done;
}

static bool read_name(struct ct_container_state *self, unsigned number, const char **name,
                      struct ct_error *error)
{
    struct ct_feature feature;
    if (!ct_perf_feature(&self->capture, number, &feature, error))
        return false;
    const char *text = ct_take_string(&feature.cursor);
    *name = ct_names_add(&self->names, text, strlen(text));
    free(feature.bytes);
    return *name || ct_fail_memory(error);
}

static bool read_machine(struct ct_container_state *self, struct ct_error *error)
{
    static const struct {
        char prefix[8];
        uint16_t machine;
    } machines[] = {{"aarch64", EM_AARCH64}, {"arm64", EM_AARCH64}, {"arm", EM_ARM},
                    {"riscv", EM_RISCV},     {"x86_64", EM_X86_64}, {"i386", EM_386},
                    {"i686", EM_386},        {"ppc64", EM_PPC64},   {"s390", EM_S390}};
    struct ct_capture *capture = &self->capture;
    if (!read_name(self, CT_PERF_FEATURE_HOSTNAME, &capture->host, error) ||
        !read_name(self, CT_PERF_FEATURE_OSRELEASE, &capture->release, error) ||
        !read_name(self, CT_PERF_FEATURE_ARCH, &capture->architecture, error))
        return false;
    for (size_t i = 0; i < CT_LENGTH(machines) && !capture->machine; i++)
        if (strncmp(capture->architecture, machines[i].prefix, strlen(machines[i].prefix)) == 0)
            capture->machine = machines[i].machine;
    return true;
}

/* `perf record --threads` leaves most records in data.0, data.1 and so on. */
static bool find_data_files(struct ct_container_state *self, ct_spans *data, struct ct_error *error)
{
    if (!CT_PUSH(*data, self->perf.data))
        return ct_fail_memory(error);
    if (!self->folder && self->perf.features[CT_PERF_FEATURE_DIR_FORMAT].location)
        return ct_fail(error, CT_ERROR_USAGE,
                       "%s is one file of a recording in directory format; name its folder",
                       self->capture.path);
    for (unsigned number = 0; self->folder && strcmp(self->members.items->name, "data") == 0; number++) {
        char name[32];
        snprintf(name, sizeof name, "data.%u", number);
        const char *path = ct_container_path(self, name);
        bool exists = true;
        if (path && !ct_look_for(path, &exists, error))
            return false;
        if (!exists)
            break;
        struct ct_span span;
        if (!ct_container_open_member(self, name, &span, error))
            return false;
        if (!CT_PUSH(*data, span))
            return ct_fail_memory(error);
    }
    return true;
}

static bool refuse_magic(const struct ct_container_state *self, struct ct_span file, struct ct_error *error)
{
    const char *path = self->capture.path;
    uint64_t magic = self->perf.header.magic;
    if (file.size == 0)
        return ct_fail(error, CT_ERROR_FORMAT, "%s is empty; check that the recording worked", path);
    if (magic == __builtin_bswap64(CT_PERF_MAGIC))
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s was recorded on a big-endian machine; read it with perf", path);
    if ((uint16_t)magic == 0x8b1f || (uint32_t)magic == 0xfd2fb528 || (uint32_t)magic == 0x587a37fd ||
        (magic & 0xffffff) == 0x685a42)
        return ct_fail(error, CT_ERROR_FORMAT,
                       "%s is compressed as a whole (gzip, zstd, xz or bzip2); unpack it first", path);
    return ct_fail(
        error, CT_ERROR_FORMAT,
        "%s is not a perf.data or an archive; for a bare trace buffer, give `raw.core` or `raw.protocol`",
        path);
}

bool ct_read_perf(struct ct_container_state *self, struct ct_span file, enum ct_pacing pacing,
                  struct ct_error *error)
{
    struct ct_perf_file *perf = &self->perf;
    if (pacing == CT_AS_IT_ARRIVES)
        ct_store_start_sweeping(&self->store);
    if (!ct_store_read(&self->store, file.location, &perf->header, CT_MIN(file.size, sizeof perf->header),
                       error))
        return false;
    if (perf->header.magic != CT_PERF_MAGIC)
        return refuse_magic(self, file, error);
    perf->is_pipe = ct_is_perf_pipe((const uint8_t *)&perf->header, file.size);
    if (!(perf->is_pipe ? read_pipe_header : read_file_header)(self, file, error))
        return false;
    if (self->capture.events.count == 0)
        return ct_perf_fail_header(self, "list of events", error);
    if (perf->features[CT_SIMPLEPERF_FEATURE_META_INFO].location)
        self->capture.container = CT_CONTAINER_SIMPLEPERF;

    ct_spans data = {0};
    bool done = read_machine(self, error) && read_build_ids(self, error) &&
                ct_read_module_offsets(self, error) && find_data_files(self, &data, error) &&
                ct_perf_first_round(self, &data, pacing, error) && ct_perf_name_events(self, error);
    free(data.items);
    return done;
}

void ct_perf_file_clear(struct ct_container_state *self)
{
    CT_EACH (event, self->capture.events)
        free((void *)event->ids);
    free(self->capture.events.items);
    free(self->capture.binaries.items);
    free(self->perf.runs.items);
    free(self->perf.side_band_runs.items);
    ct_table_clear(&self->perf.event_by_id);
    ct_table_clear(&self->perf.sample_streams);
}
