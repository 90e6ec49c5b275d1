/* Follows slices branch by branch: gives each branch its target, makes exceptions and the ends of trace into
 * branches, and keeps each thread's history. */
#ifndef CT_ANALYSIS_STACKS_FOLLOWER_H
#define CT_ANALYSIS_STACKS_FOLLOWER_H

#include "analysis/samples/branch_flags.h"
#include "analysis/stacks/landing.h"
#include "analysis/stacks/walk.h"
#include "base/table.h"

struct ct_followed_thread {
    struct ct_history history;
    uint32_t number;
    uint32_t last_lane; /* that its trace ended in */
    uint64_t generation;
    bool stopped;            /* its trace has ended and not begun again */
    bool interrupted;        /* and it may have run on untraced */
    uint64_t resume_address; /* where it would go on if nothing was missed */
    /* The stack that what may be a signal handler interrupted, and where it would go on; 0 if none. */
    CT_VEC(uint64_t) suspended;
    uint64_t suspended_address;
};

/* A zeroed one is stopped. */
struct ct_followed_lane {
    enum { CT_LANE_STOPPED, CT_LANE_ARRIVED, CT_LANE_AFTER_RANGE, CT_LANE_AFTER_EVENT } state;
    struct ct_run pending;   /* in the last two states, the branch that waits for its target */
    uint32_t previous_flags; /* of the branch before it */
    struct ct_place place;
    struct ct_followed_thread *thread;
};

struct ct_follower_options {
    unsigned kept_branches; /* in each history */
    bool stacks;            /* without it nothing is pushed, popped or forgotten, which is faster */
    /* A thread that goes on exactly where its trace stopped keeps its stack, as after an untraced system
     * call. Otherwise every discontinuity clears it, as in perf. An unmatched return may then be a longjmp
     * too. */
    bool resume_stacks;
    ct_walk_visitor *visit; /* or NULL */
    void *context;
};

/* Set `options` and `error` in a zeroed one. A function that returns false has filled in the error. */
struct ct_follower {
    struct ct_follower_options options;
    struct ct_error *error;
    CT_VEC(struct ct_followed_lane) lanes;
    struct ct_table threads;
    uint64_t generation; /* raising it empties every history */
    const struct ct_slice *slice;
    struct ct_followed_lane *lane; /* the slice's */
    struct ct_landings landings;
    size_t run_count;
    struct ct_run runs[16];
};

void ct_follower_free(struct ct_follower *follower);

/* NULL if no trace has been in that thread. */
struct ct_followed_thread *ct_follower_thread(struct ct_follower *follower, int32_t tid, int32_t cpu);

/* Entering makes a slice the present one. Then come its event, or all of its steps in order, and then a
 * flush. In between, the lane and its thread's history can be read. */
bool ct_follower_enter(struct ct_follower *follower, const struct ct_slice *slice);
bool ct_follow_event(struct ct_follower *follower);
bool ct_follow_range(struct ct_follower *follower, const struct ct_range *range);

/* Follows one step or more. Of their branches, only the last comes as a run, once its target is known. */
bool ct_follow_steps(struct ct_follower *follower, const uint32_t *token, const uint32_t *end);

/* A caller that wants the others goes through the steps itself, between these two. If stacks are kept, it
 * passes ct_follow_stack() each of those branches that may change one. */
bool ct_follower_begin_steps(struct ct_follower *follower, const uint32_t *token);
bool ct_follow_stack(struct ct_follower *follower, struct ct_run *run);
bool ct_follower_end_steps(struct ct_follower *follower, const uint32_t *token, const uint32_t *end);

static inline bool ct_may_change_stack(const struct ct_range *range)
{
    return range->flags & CT_IS_TAKEN && range->flags & (CT_IS_CALL | CT_IS_INDIRECT);
}

/* Field by field: GCC builds a whole one on the stack, and stalls reading it back. */
static inline void ct_set_run(struct ct_run *run, const struct ct_range *range, uint64_t target)
{
    *run = (struct ct_run){0};
    run->source = ct_range_last(range);
    run->target = target;
    run->flags = ct_range_flags[range->flags & ~CT_IS_SKIPPED];
    run->source_size = range->last_size;
    run->isa = range->isa;
}

/* Passes the runs so far to the visitor. */
bool ct_follower_flush(struct ct_follower *follower);

#endif
