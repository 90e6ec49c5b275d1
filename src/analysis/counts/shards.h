/* Which parts of which captures went into some counts. */
#ifndef CT_ANALYSIS_COUNTS_SHARDS_H
#define CT_ANALYSIS_COUNTS_SHARDS_H

#include "analysis/counts/count_list.h"
#include "capture/capture.h"

/* A whole capture is shard 0 of 1. */
struct ct_shard {
    uint64_t capture; /* a hash of some of its contents */
    uint32_t index, count;
};

/* A list of shards is a ct_count_list, whose counts say how often each was added. */

static inline struct ct_count ct_shard_item(struct ct_shard shard)
{
    return (struct ct_count){
        .from = shard.capture, .to = (uint64_t)shard.count << 32 | shard.index, .count = 1};
}

static inline struct ct_shard ct_shard_of(const struct ct_count *item)
{
    return (struct ct_shard){item->from, (uint32_t)item->to, (uint32_t)(item->to >> 32)};
}

/* Settles the list, and puts a whole capture in the place of each full set. Fails if shards overlap. */
bool ct_join_shards(struct ct_count_list *shards, struct ct_error *error);

/* Finds the first shard that a joined list lacks, and returns how many it lacks in all. */
uint64_t ct_missing_shards(const struct ct_count_list *shards, struct ct_shard *first);

#endif
