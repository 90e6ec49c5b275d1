/* The walk, with what each instruction cost. Cycle counts and timestamps come after the instructions that
 * they measure, and only now and then, so events are held back until their cost is known and it is shared
 * evenly. */
#ifndef CT_ANALYSIS_STACKS_PACE_H
#define CT_ANALYSIS_STACKS_PACE_H

#include "analysis/stacks/visits.h"

#include <coretrail/selection.h>

/* A stretch of one lane's instructions. */
struct ct_pace {
    uint64_t start; /* the time at which it began; 0 for other weights */
    uint64_t cost, instructions;
    uint64_t done, spent; /* of those two, so far */
};

/* The cost of the next INSTRUCTIONS. A stretch's parts add up to its cost exactly. */
static inline uint64_t ct_pace_spend(struct ct_pace *pace, uint64_t instructions)
{
    uint64_t before = pace->spent;
    pace->done += instructions;
    if (pace->done >= pace->instructions)
        pace->spent = pace->cost;
    else
        pace->spent = (uint64_t)((unsigned __int128)pace->cost * pace->done / pace->instructions);
    return pace->spent - before;
}

/* PACE is NULL unless the weight is cycles or time. The visitor spends each of the event's instructions. */
typedef bool ct_paced_visitor(void *context, const struct ct_walk_event *event, struct ct_pace *pace,
                              struct ct_error *error);

/* Each thread's events stay in order. Refuses a weight that the trace does not measure. */
bool ct_walk_paced(struct ct_trace *trace, struct ct_frames *frames, enum ct_weight weight,
                   ct_paced_visitor *visit, void *context, struct ct_error *error);

#endif
