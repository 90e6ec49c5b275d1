/* Tells what ran in calls of the filter's functions. A thread enters when it runs one, and leaves when that
 * frame goes, so what the function hands over to by a tail call counts too. */
#ifndef CT_ANALYSIS_STACKS_WITHIN_H
#define CT_ANALYSIS_STACKS_WITHIN_H

#include "analysis/source/filter.h"
#include "analysis/stacks/follower.h"

struct ct_within_thread {
    uint32_t depth; /* of the stack in the outermost such call */
    bool is_inside;
    bool has_returned; /* from that call, whose caller is not on the stack */
};

/* Set `filter` in a zeroed one. The follower must keep stacks if that has CT_FILTER_WITHIN. */
struct ct_within {
    const struct ct_filter *filter;
    CT_VEC(struct ct_within_thread) threads;
    struct ct_table entries; /* by path: how many of its instructions come before such a function */
    struct ct_stack stack;
};

void ct_within_clear(struct ct_within *within);

/* For steps that the follower has arrived at. Cuts them where the answer of ct_is_within() changes. */
bool ct_within_cut(struct ct_within *within, struct ct_follower *follower, struct ct_session *session);

/* For the latest steps of THREAD. */
static inline bool ct_thread_is_within(const struct ct_within *within,
                                       const struct ct_followed_thread *thread)
{
    return !ct_filter_has_calls(within->filter) ||
           (thread->number < within->threads.count && within->threads.items[thread->number].is_inside);
}

static inline bool ct_is_within(const struct ct_within *within, const struct ct_follower *follower)
{
    return ct_thread_is_within(within, follower->lane->thread);
}

#endif
