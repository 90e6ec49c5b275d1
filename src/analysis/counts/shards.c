#include "analysis/counts/shards.h"

#include <inttypes.h>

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
