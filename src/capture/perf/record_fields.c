/* The fields of samples and side-band records. */
#include "capture/perf/file.h"

#include <sys/mman.h>

enum { WORD = sizeof(uint64_t), HEADER = sizeof(struct ct_perf_record_header) };

/* The size of those of FIELDS that TYPE has, at one word each. */
static size_t size_of(uint64_t type, uint64_t fields)
{
    size_t size = 0;
    for (type &= fields; type; type &= type - 1)
        size += WORD;
    return size;
}

static uint64_t take_if(struct ct_cursor *cursor, uint64_t present, uint64_t otherwise)
{
    return present ? ct_take_u64(cursor) : otherwise;
}

/* All events of a file keep their ID at the same place, so the first one says where. */
static const struct ct_perf_event *find_event(const struct ct_capture *capture, struct ct_record *record)
{
    const struct ct_perf_event *first = capture->events.items;
    if (capture->events.count <= 1 ||
        !(first->attr.sample_type & (CT_PERF_SAMPLE_IDENTIFIER | CT_PERF_SAMPLE_ID)))
        return first;
    uint64_t type = first->attr.sample_type & CT_PERF_SAMPLE_IDENTIFIER ? 0 : first->attr.sample_type;
    bool is_sample = record->type == CT_PERF_RECORD_SAMPLE;
    size_t others = size_of(type, is_sample ? CT_PERF_SAMPLE_IP | CT_PERF_SAMPLE_TID | CT_PERF_SAMPLE_TIME |
                                                  CT_PERF_SAMPLE_ADDR
                                            : CT_PERF_SAMPLE_CPU | CT_PERF_SAMPLE_STREAM_ID);
    if (record->size < HEADER + others + WORD ||
        !(is_sample || first->attr.flags & CT_PERF_ATTR_SAMPLE_ID_ALL))
        return is_sample ? NULL : first;
    uint64_t id = ct_load(record->bytes + (is_sample ? HEADER + others : record->size - others - WORD), WORD);
    const struct ct_perf_event *event = ct_perf_event_by_id(capture, id, &record->event_cpu);
    return event || (is_sample && id) ? event : first;
}

void ct_record_identify(const struct ct_capture *capture, struct ct_record *record)
{
    record->pid = record->tid = record->cpu = record->event_cpu = -1;
    record->time = 0;
    record->event = record->type < CT_PERF_RECORD_USER_TYPE_START ? find_event(capture, record) : NULL;
    if (!record->event)
        return;
    const struct ct_perf_attr *attr = &record->event->attr;
    uint64_t type = attr->sample_type;
    struct ct_cursor body = ct_record_body(record);
    if (record->type == CT_PERF_RECORD_SAMPLE) {
        ct_take(&body, size_of(type, CT_PERF_SAMPLE_IDENTIFIER | CT_PERF_SAMPLE_IP));
    } else if (attr->flags & CT_PERF_ATTR_SAMPLE_ID_ALL) {
        ct_take(&body, ct_cursor_left(&body) - ct_perf_sample_id_size(attr));
        type &= ~(uint64_t)CT_PERF_SAMPLE_ADDR;
    } else {
        return;
    }
    uint64_t thread = take_if(&body, type & CT_PERF_SAMPLE_TID, UINT64_MAX);
    uint64_t time = take_if(&body, type & CT_PERF_SAMPLE_TIME, 0);
    ct_take(&body, size_of(type, CT_PERF_SAMPLE_ADDR | CT_PERF_SAMPLE_ID | CT_PERF_SAMPLE_STREAM_ID));
    uint64_t cpu = take_if(&body, type & CT_PERF_SAMPLE_CPU, UINT64_MAX);
    if (body.overrun)
        return;
    record->pid = (int32_t)thread;
    record->tid = (int32_t)(thread >> 32);
    record->cpu = (int32_t)cpu;
    record->event_cpu = record->cpu < 0 ? record->event_cpu : record->cpu;
    record->time = time == UINT64_MAX ? 0 : time;
}

static void skip_counter_values(struct ct_cursor *body, uint64_t format)
{
    uint64_t count = take_if(body, format & CT_PERF_FORMAT_GROUP, 1);
    ct_take(body, size_of(format, CT_PERF_FORMAT_TOTAL_TIME_ENABLED | CT_PERF_FORMAT_TOTAL_TIME_RUNNING));
    ct_take_array(body, count, WORD + size_of(format, CT_PERF_FORMAT_ID | CT_PERF_FORMAT_LOST));
}

static void take_branch_stack(struct ct_cursor *body, uint64_t type, struct ct_sample *sample)
{
    sample->has_branch_stack = true;
    sample->branch_count = ct_take_u64(body);
    sample->hardware_index = take_if(body, type & CT_PERF_SAMPLE_BRANCH_HW_INDEX, UINT64_MAX);
    sample->branches = (const void *)ct_take_array(body, sample->branch_count, sizeof *sample->branches);
    if (type & CT_PERF_SAMPLE_BRANCH_COUNTERS)
        ct_take_array(body, sample->branch_count, WORD);
}

static void skip_to_aux(struct ct_cursor *body, const struct ct_perf_attr *attr)
{
    uint64_t type = attr->sample_type;
    if (take_if(body, type & CT_PERF_SAMPLE_REGS_USER, 0))
        ct_take(body, size_of(attr->sample_regs_user, UINT64_MAX));
    uint64_t stack_size = take_if(body, type & CT_PERF_SAMPLE_STACK_USER, 0);
    ct_take(body, stack_size);
    take_if(body, stack_size, 0);
    take_if(body, type & (CT_PERF_SAMPLE_WEIGHT | CT_PERF_SAMPLE_WEIGHT_STRUCT), 0);
    ct_take(body, size_of(type, CT_PERF_SAMPLE_DATA_SRC | CT_PERF_SAMPLE_TRANSACTION));
    if (take_if(body, type & CT_PERF_SAMPLE_REGS_INTR, 0))
        ct_take(body, size_of(attr->sample_regs_intr, UINT64_MAX));
    ct_take(body, size_of(type, CT_PERF_SAMPLE_PHYS_ADDR | CT_PERF_SAMPLE_CGROUP |
                                    CT_PERF_SAMPLE_DATA_PAGE_SIZE | CT_PERF_SAMPLE_CODE_PAGE_SIZE));
}

bool ct_record_sample_parts(const struct ct_record *record, struct ct_sample *sample,
                            struct ct_sample_parts *parts)
{
    if (record->type != CT_PERF_RECORD_SAMPLE || !record->event)
        return false;
    const struct ct_perf_attr *attr = &record->event->attr;
    uint64_t type = attr->sample_type;
    struct ct_cursor body = ct_record_body(record);
    *sample = (struct ct_sample){.event = record->event,
                                 .record = record,
                                 .time = record->time,
                                 .moment = record->moment,
                                 .pid = record->pid,
                                 .tid = record->tid,
                                 .cpu = record->cpu,
                                 .cpumode = record->misc & CT_PERF_MISC_CPUMODE_MASK};
    sample->id = take_if(&body, type & CT_PERF_SAMPLE_IDENTIFIER, 0);
    sample->ip = take_if(&body, type & CT_PERF_SAMPLE_IP, 0);
    ct_take(&body, size_of(type, CT_PERF_SAMPLE_TID | CT_PERF_SAMPLE_TIME));
    sample->addr = take_if(&body, type & CT_PERF_SAMPLE_ADDR, 0);
    sample->id = take_if(&body, type & CT_PERF_SAMPLE_ID, sample->id);
    ct_take(&body, size_of(type, CT_PERF_SAMPLE_STREAM_ID | CT_PERF_SAMPLE_CPU));
    sample->period = take_if(&body, type & CT_PERF_SAMPLE_PERIOD, attr->sample_period);
    if (type & CT_PERF_SAMPLE_READ)
        skip_counter_values(&body, attr->read_format);

    parts->callchain = (size_t)(body.at - record->bytes);
    if (type & CT_PERF_SAMPLE_CALLCHAIN) {
        sample->callchain_count = ct_take_u64(&body);
        sample->callchain = (const void *)ct_take_array(&body, sample->callchain_count, WORD);
    }
    parts->callchain_end = (size_t)(body.at - record->bytes);
    if (type & CT_PERF_SAMPLE_RAW)
        ct_take(&body, ct_take_u32(&body));
    parts->branches = (size_t)(body.at - record->bytes);
    if (type & CT_PERF_SAMPLE_BRANCH_STACK) {
        if (parts->branches % WORD)
            return false;
        take_branch_stack(&body, attr->branch_sample_type, sample);
    }
    parts->branches_end = (size_t)(body.at - record->bytes);
    parts->aux = record->size;
    if (type & CT_PERF_SAMPLE_AUX) {
        skip_to_aux(&body, attr);
        parts->aux = (size_t)(body.at - record->bytes);
        sample->aux_size = ct_take_u64(&body);
        sample->aux = ct_take(&body, sample->aux_size);
    }
    return !body.overrun;
}

bool ct_record_sample(const struct ct_record *record, struct ct_sample *sample)
{
    return ct_record_sample_parts(record, sample, &(struct ct_sample_parts){0});
}

static void take_mapping(const struct ct_record *record, struct ct_cursor *body, struct ct_side_band *mapping)
{
    mapping->start = ct_take_u64(body);
    mapping->size = ct_take_u64(body);
    mapping->file_offset = ct_take_u64(body);
    mapping->executable = !(record->misc & CT_PERF_MISC_MMAP_DATA);
    if (record->type == CT_PERF_RECORD_MMAP) {
        mapping->protection = mapping->executable ? PROT_EXEC : 0;
        return;
    }
    if (record->misc & CT_PERF_MISC_MMAP_BUILD_ID) {
        uint8_t size = (uint8_t)ct_take_u32(body);
        const uint8_t *bytes = ct_take(body, CT_PERF_BUILD_ID_MAX);
        mapping->build_id.size = CT_MIN(size, CT_PERF_BUILD_ID_MAX);
        if (bytes)
            memcpy(mapping->build_id.bytes, bytes, mapping->build_id.size);
    } else {
        mapping->major = ct_take_u32(body);
        mapping->minor = ct_take_u32(body);
        mapping->inode = ct_take_u64(body);
        mapping->inode_generation = ct_take_u64(body);
    }
    mapping->protection = ct_take_u32(body);
    mapping->flags = ct_take_u32(body);
    /* perf leaves the protection out of the mappings that it makes up for the kernel and for JIT code. */
    if (mapping->protection)
        mapping->executable = mapping->protection & PROT_EXEC;
}

bool ct_record_side_band(const struct ct_record *record, struct ct_side_band *side_band)
{
    struct ct_cursor body = ct_record_body(record);
    *side_band = (struct ct_side_band){.parent_pid = -1, .parent_tid = -1, .text = ""};
    side_band->pid = (int32_t)ct_take_u32(&body);
    switch (record->type) {
    case CT_PERF_RECORD_FORK:
    case CT_PERF_RECORD_EXIT:
        side_band->parent_pid = (int32_t)ct_take_u32(&body);
        side_band->tid = (int32_t)ct_take_u32(&body);
        side_band->parent_tid = (int32_t)ct_take_u32(&body);
        return !body.overrun;
    case CT_PERF_RECORD_ITRACE_START:
        side_band->tid = (int32_t)ct_take_u32(&body);
        return !body.overrun;
    case CT_PERF_RECORD_COMM:
        side_band->tid = (int32_t)ct_take_u32(&body);
        side_band->is_exec = record->misc & CT_PERF_MISC_COMM_EXEC;
        break;
    case CT_PERF_RECORD_MMAP:
    case CT_PERF_RECORD_MMAP2:
        side_band->tid = (int32_t)ct_take_u32(&body);
        take_mapping(record, &body, side_band);
        break;
    default:
        return false;
    }
    side_band->text = (const char *)body.at;
    return memchr(body.at, 0, ct_cursor_left(&body));
}

bool ct_is_side_band(uint32_t record_type)
{
    const uint32_t types = 1 << CT_PERF_RECORD_MMAP | 1 << CT_PERF_RECORD_MMAP2 | 1 << CT_PERF_RECORD_COMM |
                           1 << CT_PERF_RECORD_FORK | 1 << CT_PERF_RECORD_EXIT | 1 << CT_PERF_RECORD_SWITCH |
                           1 << CT_PERF_RECORD_SWITCH_CPU_WIDE | 1 << CT_PERF_RECORD_ITRACE_START |
                           1 << CT_PERF_RECORD_KSYMBOL;
    return record_type < 32 && types >> record_type & 1;
}
