/* Goes through each pair of ranges that ran one after the other in some of a slice's steps. */
#ifndef CT_ANALYSIS_STACKS_RANGE_WALK_H
#define CT_ANALYSIS_STACKS_RANGE_WALK_H

#include "engine/slice.h"

struct ct_range_walk {
    const struct ct_range *from, *to;
    const uint32_t *path, *last; /* in the step that `to` is in */
    const uint32_t *token, *end; /* the steps after that */
    const struct ct_step *steps;
    const uint32_t *paths;
    const struct ct_range *ranges;
};

static inline void ct_walk_enter_step(struct ct_range_walk *walk)
{
    const struct ct_step *step = &walk->steps[*walk->token++];
    walk->path = walk->paths + step->first;
    walk->last = walk->path + step->range_count - 1;
}

/* There is at least one token. */
static inline struct ct_range_walk ct_walk_ranges(const struct ct_slice *slice, const uint32_t *token,
                                                  const uint32_t *end)
{
    struct ct_range_walk walk = {
        .token = token, .end = end, .steps = slice->steps, .paths = slice->paths, .ranges = slice->ranges};
    ct_walk_enter_step(&walk);
    walk.to = &walk.ranges[*walk.path];
    return walk;
}

/* Moves to the first pair, or the next. False at the end. */
static inline bool ct_next_range(struct ct_range_walk *walk)
{
    walk->from = walk->to;
    if (walk->path < walk->last)
        walk->path++;
    else if (walk->token < walk->end)
        ct_walk_enter_step(walk);
    else
        return false;
    walk->to = &walk->ranges[*walk->path];
    return true;
}

#endif
