#include "analysis/counts/shards.h"

#include <inttypes.h>

enum { BUFFERS_HASHED = 32, BYTES_HASHED = 256, SAMPLES_HASHED = 1024 };

static bool hash_buffers(const struct ct_capture *capture, uint64_t *hash, struct ct_error *error)
{
    const struct ct_trace_layout *layout = &capture->layout;
    *hash = layout->trace_bytes;
    for (size_t i = 0; i < layout->buffers.count; i += layout->buffers.count / BUFFERS_HASHED + 1) {
        const struct ct_buffer *buffer = &layout->buffers.items[i];
        uint8_t bytes[BYTES_HASHED];
        size_t size = CT_MIN(buffer->size, sizeof bytes);
        if (!ct_buffer_read(capture, buffer, (buffer->size - size) / 2, bytes, size, error))
            return false;
        const uint64_t words[] = {*hash, buffer->size, buffer->time, (uint32_t)buffer->tid,
                                  ct_hash_bytes(bytes, size)};
        *hash = ct_hash_bytes(words, sizeof words);
    }
    return true;
}

static bool hash_samples(const struct ct_capture *capture, uint64_t *hash, struct ct_error *error)
{
    struct ct_records *records = ct_records_open(capture, CT_RECORDS_IN_FILE_ORDER, error);
    if (!records)
        return false;
    const struct ct_record *record = NULL;
    *hash = 0;
    for (unsigned hashed = 0; hashed < SAMPLES_HASHED && (record = ct_records_next(records, error));) {
        if (record->type == CT_PERF_RECORD_SAMPLE) {
            *hash = ct_hash_mix(*hash, ct_hash_bytes(record->bytes, record->size));
            hashed++;
        }
    }
    ct_records_close(records);
    return record || error->status == CT_OK;
}

bool ct_capture_identity(const struct ct_capture *capture, uint64_t *identity, struct ct_error *error)
{
    bool in_samples = !capture->layout.buffers.count && capture->has_samples;
    return (in_samples ? hash_samples : hash_buffers)(capture, identity, error);
}

/* Where the items of the capture at START end. */
static size_t end_of_capture(const struct ct_count_list *shards, size_t start)
{
    size_t end = start;
    while (end < shards->count && shards->items[end].from == shards->items[start].from)
        end++;
    return end;
}

static bool check_overlap(const struct ct_count *item, struct ct_shard first, struct ct_error *error)
{
    struct ct_shard shard = ct_shard_of(item);
    if (shard.count != first.count)
        return ct_fail(error, CT_ERROR_FORMAT,
                       "shards %u/%u and %u/%u of capture %016" PRIx64 " would count some of it twice; keep "
                       "only those with one total, which 'coretrail info' shows for each file",
                       first.index + 1, first.count, shard.index + 1, shard.count, shard.capture);
    return shard.count == 1 || item->count == 1 ||
           ct_fail(error, CT_ERROR_FORMAT,
                   "shard %u/%u of capture %016" PRIx64 " is in more than one input; leave out the repeat, "
                   "which 'coretrail info' finds",
                   shard.index + 1, shard.count, shard.capture);
}

bool ct_join_shards(struct ct_count_list *shards, struct ct_error *error)
{
    if (!ct_count_list_settle(shards))
        return ct_fail_memory(error);
    size_t kept = 0;
    for (size_t start = 0, end; start < shards->count; start = end) {
        end = end_of_capture(shards, start);
        struct ct_shard first = ct_shard_of(&shards->items[start]);
        for (size_t i = start; i < end; i++)
            if (!check_overlap(&shards->items[i], first, error))
                return false;
        if (first.count > 1 && end - start == first.count)
            shards->items[kept++] = ct_shard_item((struct ct_shard){first.capture, 0, 1});
        else
            for (size_t i = start; i < end; i++)
                shards->items[kept++] = shards->items[i];
    }
    shards->settled = shards->count = kept;
    return true;
}

uint64_t ct_missing_shards(const struct ct_count_list *shards, struct ct_shard *first)
{
    uint64_t missing = 0;
    for (size_t start = 0, end; start < shards->count; start = end) {
        end = end_of_capture(shards, start);
        struct ct_shard shard = ct_shard_of(&shards->items[start]);
        shard.index = 0;
        while (start + shard.index < end &&
               ct_shard_of(&shards->items[start + shard.index]).index == shard.index)
            shard.index++;
        if (!missing)
            *first = shard;
        missing += shard.count - (end - start);
    }
    return missing;
}
