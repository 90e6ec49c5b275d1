#include "pmu/perf_buffer.h"

enum { LOSS_RECORD_SIZE = 48 };

/* Where SIZE bytes fit, or null. The head never catches up with the tail, which would look empty. */
static uint8_t *reserve(struct ct_perf_buffer *buffer, size_t size)
{
    size_t head = buffer->head, tail = __atomic_load_n(&buffer->tail, __ATOMIC_ACQUIRE);
    if (head < tail)
        return size < tail - head ? buffer->bytes + head : NULL;
    if (size <= buffer->capacity - head)
        return buffer->bytes + head;
    if (size >= tail)
        return NULL;
    buffer->end = head;
    return buffer->bytes;
}

static size_t encode_loss(struct ct_perf_buffer *buffer, size_t event, const struct ct_perf_sample_id *origin,
                          uint8_t *out)
{
    uint64_t lost = buffer->lost[event];
    buffer->lost[event] = 0;
    return lost
               ? ct_perf_encode_lost_samples(out, LOSS_RECORD_SIZE, &buffer->file->attrs[event], origin, lost)
               : 0;
}

static struct ct_perf_sample_id origin(const struct ct_perf_buffer *buffer, size_t event,
                                       const struct ct_pmu_task *task)
{
    return (struct ct_perf_sample_id){
        .pid = task ? task->pid : 0,
        .tid = task ? task->tid : 0,
        .cpu = buffer->cpu,
        .time = buffer->nanoseconds(),
        .id = ct_perf_file_event_id(event),
    };
}

void ct_perf_buffer_sample(void *context, const struct ct_pmu_sample *sample)
{
    struct ct_perf_buffer *buffer = context;
    size_t event = ((uintptr_t)sample->config - (uintptr_t)buffer->file->configs) / sizeof *sample->config;
    if (event >= buffer->file->event_count) {
        buffer->saw_foreign_event = true;
        return;
    }
    const struct ct_perf_attr *attr = &buffer->file->attrs[event];
    struct ct_perf_sample record = {
        .origin = origin(buffer, event, sample->task),
        .misc = sample->user ? CT_PERF_MISC_USER : CT_PERF_MISC_KERNEL,
        .ip = sample->ip,
        .period = sample->period,
        .branches = sample->branches,
        .branch_count = sample->branch_count,
    };
    size_t size = ct_perf_sample_size(attr, &record);
    uint8_t *out = reserve(buffer, size + (buffer->lost[event] ? LOSS_RECORD_SIZE : 0));
    if (!out) {
        buffer->lost[event]++;
        return;
    }
    out += encode_loss(buffer, event, &record.origin, out);
    out += ct_perf_encode_sample(out, size, attr, &record);
    __atomic_store_n(&buffer->head, (size_t)(out - buffer->bytes), __ATOMIC_RELEASE);
}

void ct_perf_buffer_drain(struct ct_perf_buffer *buffer)
{
    size_t head = __atomic_load_n(&buffer->head, __ATOMIC_ACQUIRE), tail = buffer->tail;
    if (head < tail) {
        ct_perf_file_append(buffer->file, buffer->bytes + tail, buffer->end - tail);
        tail = 0;
    }
    if (head != tail)
        ct_perf_file_append(buffer->file, buffer->bytes + tail, head - tail);
    __atomic_store_n(&buffer->tail, head, __ATOMIC_RELEASE);
}

void ct_perf_buffer_finish(struct ct_perf_buffer *buffer)
{
    ct_perf_buffer_drain(buffer);
    if (buffer->saw_foreign_event)
        ct_perf_file_fail(buffer->file, CT_PMU_FOREIGN_EVENT);
    for (size_t event = 0; event < buffer->file->event_count; event++) {
        uint8_t record[LOSS_RECORD_SIZE];
        struct ct_perf_sample_id id = origin(buffer, event, NULL);
        ct_perf_file_append(buffer->file, record, encode_loss(buffer, event, &id, record));
    }
}
