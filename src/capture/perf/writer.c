#include "capture/perf/writer.h"

#include "capture/container.h"

#include <elf.h>
#include <unistd.h>

enum {
    STRING_UNIT = 64,
    ATTR_SIZE_BEFORE_CONFIG3 = offsetof(struct ct_perf_attr, config3),
    PIPE_HEADER_SIZE = offsetof(struct ct_perf_file_header, attr_size),
    RECORD_HEADER_SIZE = sizeof(struct ct_perf_record_header),
};

/* A feature section that is being built. */
struct section {
    CT_VEC(uint8_t) bytes;
    bool is_present, out_of_memory;
};

static void put(struct section *section, const void *bytes, size_t size)
{
    section->is_present = true;
    if (!CT_RESERVE(section->bytes, size)) {
        section->out_of_memory = true;
    } else if (size > 0) {
        memcpy(section->bytes.items + section->bytes.count, bytes, size);
        section->bytes.count += size;
    }
}

static void put_u32(struct section *section, size_t value)
{
    put(section, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void put_string(struct section *section, const char *text)
{
    size_t length = strlen(text), padding = STRING_UNIT - length % STRING_UNIT;
    put_u32(section, length + padding);
    put(section, text, length);
    put(section, (char[STRING_UNIT]){0}, padding);
}

/* An old perf refuses attributes that are larger than its own, so they are as small as they can be. */
static uint32_t attr_size(const struct ct_perf_writer *writer)
{
    return (uint32_t)(writer->header.attr_size - sizeof(struct ct_perf_section));
}

static void settle_attr_size(struct ct_perf_writer *writer)
{
    uint32_t size = ATTR_SIZE_BEFORE_CONFIG3;
    CT_EACH (event, writer->events)
        size = event->attr.config3 ? sizeof event->attr : size;
    CT_EACH (event, writer->events)
        event->attr.size = size;
    writer->header.attr_size = size + sizeof(struct ct_perf_section);
}

static void put_event_descriptions(struct section *section, const struct ct_perf_writer *writer)
{
    put_u32(section, writer->events.count);
    put_u32(section, attr_size(writer));
    CT_EACH (event, writer->events) {
        put(section, &event->attr, attr_size(writer));
        put_u32(section, event->id_count);
        put_string(section, event->name);
        put(section, event->ids, event->id_count * sizeof *event->ids);
    }
}

/* In a pipe, perf takes only records that are a whole number of words. */
static void put_build_ids(struct section *section, const struct ct_perf_writer *writer, uint32_t record_type)
{
    CT_EACH (binary, writer->binaries) {
        uint8_t record[CT_PERF_RECORD_MAX];
        struct ct_perf_binary entry = {binary->path, binary->cpumode, binary->build_id.bytes,
                                       binary->build_id.size};
        size_t size = ct_perf_encode_build_id(record, sizeof record - sizeof(uint64_t), record_type, &entry);
        size_t padding = -size % sizeof(uint64_t);
        memset(record + size, 0, padding);
        size += padding;
        memcpy(record + offsetof(struct ct_perf_record_header, size), &(uint16_t){(uint16_t)size},
               sizeof(uint16_t));
        memcpy(record + RECORD_HEADER_SIZE, &binary->pid, sizeof binary->pid);
        put(section, record, size);
    }
}

/* perf refuses a file whose groups have more members than it has events. */
static bool groups_fit(struct ct_cursor groups, size_t event_count)
{
    for (uint32_t count = ct_take_u32(&groups); count > 0 && !groups.overrun; count--) {
        ct_take_string(&groups);
        uint64_t leader = ct_take_u32(&groups);
        if (leader + ct_take_u32(&groups) > event_count)
            return false;
    }
    return !groups.overrun;
}

static bool copy_feature(struct section *section, const struct ct_capture *source, unsigned number,
                         struct ct_error *error)
{
    struct ct_feature feature;
    if (!ct_container_of(source)->perf.features[number].location)
        return true;
    if (!ct_perf_feature(source, number, &feature, error))
        return false;
    if (number != CT_PERF_FEATURE_GROUP_DESC || groups_fit(feature.cursor, source->events.count))
        put(section, feature.bytes, ct_cursor_left(&feature.cursor));
    free(feature.bytes);
    return true;
}

/* perf needs these two, which a snapshot or a killed recording lacks. */
static void make_up_feature(struct section *section, const struct ct_capture *source, unsigned number)
{
    if (number == CT_PERF_FEATURE_ARCH && (source->machine == EM_AARCH64 || source->machine == EM_ARM))
        put_string(section, source->machine == EM_ARM ? "armv7l" : "aarch64");
    if (number != CT_PERF_FEATURE_NRCPUS || source->layout.units.count == 0)
        return;
    int32_t last_cpu = 0;
    CT_EACH (unit, source->layout.units)
        last_cpu = CT_MAX(last_cpu, unit->cpu);
    put_u32(section, (size_t)last_cpu + 1);
    put_u32(section, (size_t)last_cpu + 1);
}

static bool build_feature(struct section *section, const struct ct_perf_writer *writer, unsigned number,
                          struct ct_error *error)
{
    switch (number) {
    case 0:
    case CT_PERF_FEATURE_DIR_FORMAT:
    case CT_PERF_FEATURE_COMPRESSED:
        break;
    case CT_PERF_FEATURE_BUILD_ID:
        put_build_ids(section, writer, writer->out->file.direct ? CT_PERF_RECORD_HEADER_BUILD_ID : 0);
        break;
    case CT_PERF_FEATURE_EVENT_DESC:
        put_event_descriptions(section, writer);
        break;
    case CT_PERF_FEATURE_BRANCH_STACK:
        CT_EACH (event, writer->events)
            section->is_present |= (event->attr.sample_type & CT_PERF_SAMPLE_BRANCH_STACK) != 0;
        break;
    case CT_PERF_FEATURE_AUXTRACE:
        if (writer->trace_index.count > 0) {
            put(section, &(uint64_t){writer->trace_index.count}, sizeof(uint64_t));
            put(section, writer->trace_index.items,
                writer->trace_index.count * sizeof *writer->trace_index.items);
        }
        break;
    case CT_PERF_FEATURE_SAMPLE_TIME:
        if (writer->last_sample_time)
            put(section, (uint64_t[]){writer->first_sample_time, writer->last_sample_time},
                2 * sizeof(uint64_t));
        break;
    default:
        if (!copy_feature(section, writer->source, number, error))
            return false;
    }
    if (!section->is_present)
        make_up_feature(section, writer->source, number);
    return !section->out_of_memory || ct_fail_memory(error);
}

static void write_record_header(struct ct_writer *out, uint32_t type, size_t body_size)
{
    struct ct_perf_record_header header = {type, 0, (uint16_t)(sizeof header + body_size)};
    ct_write(out, &header, sizeof header);
}

/* A feature that is too large for a record is left out, as perf does. */
static void write_pipe_feature(struct ct_writer *out, uint64_t number, const struct section *section)
{
    size_t size = section->bytes.count, padding = -size % sizeof number;
    if (number == CT_PERF_FEATURE_TRACING_DATA) {
        write_record_header(out, CT_PERF_RECORD_HEADER_TRACING_DATA, sizeof number);
        ct_write(out, &(uint64_t){size + padding}, sizeof number);
    } else if (number != CT_PERF_FEATURE_BUILD_ID) {
        if (RECORD_HEADER_SIZE + sizeof number + size > CT_PERF_RECORD_MAX)
            return;
        write_record_header(out, CT_PERF_RECORD_HEADER_FEATURE, sizeof number + size + padding);
        ct_write(out, &number, sizeof number);
    }
    ct_write(out, section->bytes.items, size);
    ct_write(out, &(uint64_t){0}, number == CT_PERF_FEATURE_BUILD_ID ? 0 : padding);
}

static void write_file_features(struct ct_perf_writer *writer, const struct section *sections)
{
    uint64_t at = ct_writer_size(writer->out);
    for (size_t number = 0; number < CT_SIMPLEPERF_FEATURE_FIRST; number++)
        at += sections[number].is_present * sizeof(struct ct_perf_section);
    for (size_t number = 0; number < CT_SIMPLEPERF_FEATURE_FIRST; number++) {
        if (!sections[number].is_present)
            continue;
        writer->header.features[number / 64] |= UINT64_C(1) << number % 64;
        ct_write(writer->out, &(struct ct_perf_section){at, sections[number].bytes.count},
                 sizeof(struct ct_perf_section));
        at += sections[number].bytes.count;
    }
    for (size_t number = 0; number < CT_SIMPLEPERF_FEATURE_FIRST; number++)
        ct_write(writer->out, sections[number].bytes.items, sections[number].bytes.count);
}

static bool write_features(struct ct_perf_writer *writer, struct ct_error *error)
{
    struct section sections[CT_SIMPLEPERF_FEATURE_FIRST] = {0};
    bool done = true, is_pipe = writer->out->file.direct;
    for (unsigned number = 0; done && number < CT_LENGTH(sections); number++) {
        done = build_feature(&sections[number], writer, number, error);
        if (done && is_pipe && sections[number].is_present)
            write_pipe_feature(writer->out, number, &sections[number]);
    }
    if (done && !is_pipe)
        write_file_features(writer, sections);
    for (size_t number = 0; number < CT_LENGTH(sections); number++)
        free(sections[number].bytes.items);
    return done;
}

static bool start_pipe(struct ct_perf_writer *writer, struct ct_error *error)
{
    if (!ct_outfile_refuse_terminal(&writer->out->file, "a perf.data", error))
        return false;
    writer->header.size = PIPE_HEADER_SIZE;
    ct_write(writer->out, &writer->header, PIPE_HEADER_SIZE);
    CT_EACH (event, writer->events) {
        size_t ids_size = event->id_count * sizeof *event->ids;
        if (RECORD_HEADER_SIZE + attr_size(writer) + ids_size > CT_PERF_RECORD_MAX)
            return ct_fail(error, CT_ERROR_LIMIT,
                           "the event %s has too many IDs for a pipe; name a file with `output`",
                           event->name);
        write_record_header(writer->out, CT_PERF_RECORD_HEADER_ATTR, attr_size(writer) + ids_size);
        ct_write(writer->out, &event->attr, attr_size(writer));
        ct_write(writer->out, event->ids, ids_size);
    }
    return write_features(writer, error);
}

bool ct_perf_writer_start(struct ct_perf_writer *writer, struct ct_error *error)
{
    struct ct_perf_file_header *header = &writer->header;
    *header = (struct ct_perf_file_header){.magic = CT_PERF_MAGIC, .size = sizeof *header};
    settle_attr_size(writer);
    if (writer->out->file.direct)
        return start_pipe(writer, error);

    ct_write(writer->out, header, sizeof *header);
    CT_EACH (event, writer->events)
        ct_write(writer->out, event->ids, event->id_count * sizeof *event->ids);
    header->attrs =
        (struct ct_perf_section){ct_writer_size(writer->out), writer->events.count * header->attr_size};
    struct ct_perf_section ids = {sizeof *header, 0};
    CT_EACH (event, writer->events) {
        ids = (struct ct_perf_section){ids.offset + ids.size, event->id_count * sizeof *event->ids};
        ct_write(writer->out, &event->attr, attr_size(writer));
        ct_write(writer->out, &ids, sizeof ids);
    }
    header->data.offset = ct_writer_size(writer->out);
    return true;
}

bool ct_perf_writer_copy_trace(struct ct_perf_writer *writer, const struct ct_record *record,
                               struct ct_error *error)
{
    size_t kept = RECORD_HEADER_SIZE + sizeof record->payload_size;
    if (record->size < kept)
        return true;
    if (!CT_PUSH(writer->trace_index, (struct ct_perf_section){ct_writer_size(writer->out), record->size}))
        return ct_fail_memory(error);
    /* The end of a truncated file may have cut the trace short. */
    size_t padding = -record->payload_size % sizeof(uint64_t);
    ct_write(writer->out, record->bytes, RECORD_HEADER_SIZE);
    ct_write(writer->out, &(uint64_t){record->payload_size + padding}, sizeof(uint64_t));
    ct_write(writer->out, record->bytes + kept, record->size - kept);
    if (!ct_store_copy(&ct_container_of(writer->source)->store,
                       (struct ct_span){record->payload_location, record->payload_size}, writer->out, error))
        return false;
    ct_write(writer->out, &(uint64_t){0}, padding);
    return true;
}

bool ct_perf_writer_finish(struct ct_perf_writer *writer, struct ct_error *error)
{
    const struct ct_outfile *file = &writer->out->file;
    if (file->direct)
        return true;
    /* A data section of size 0 is the mark of a recording that was killed. */
    write_record_header(writer->out, CT_PERF_RECORD_FINISHED_ROUND, 0);
    writer->header.data.size = ct_writer_size(writer->out) - writer->header.data.offset;
    return write_features(writer, error) && ct_writer_flush(writer->out, error) &&
           (lseek(file->fd, 0, SEEK_SET) == 0 || ct_fail_errno(error, "cannot write %s", file->path)) &&
           ct_outfile_write(file, &writer->header, sizeof writer->header, error);
}

void ct_perf_writer_clear(struct ct_perf_writer *writer)
{
    free(writer->events.items);
    free(writer->binaries.items);
    free(writer->trace_index.items);
}
