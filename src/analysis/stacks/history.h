/* A thread's newest branches, and its calls, in the forms that samples have them. */
#ifndef CT_ANALYSIS_STACKS_HISTORY_H
#define CT_ANALYSIS_STACKS_HISTORY_H

#include "analysis/stacks/stack.h"

/* Filled downwards from `end`, so that the newest come first and a sample can point straight at them. A
 * zeroed one is empty; free(history.start) releases it. */
struct ct_history {
    struct ct_branch_entry *start, *newest, *end;
};

static inline size_t ct_history_count(const struct ct_history *history, size_t kept)
{
    return history->start ? CT_MIN((size_t)(history->end - history->newest), kept) : 0;
}

/* Both may drop all but KEPT branches, and return false when memory runs out. BRANCHES are newest first. */
bool ct_history_add(struct ct_history *history, size_t kept, const struct ct_branch_entry *branches,
                    size_t count);
bool ct_history_follow_span(struct ct_history *history, size_t kept, struct ct_branch_span span);

bool ct_is_kernel_address(const struct ct_space *space, uint64_t address);

/* Fills CHAIN, which has SLOTS, with SAMPLE's IP if WITH_IP and then the stack's return addresses, newest
 * first, with perf's context markers. Returns how many slots it used. */
size_t ct_stack_chain(struct ct_stack stack, const struct ct_sample *sample, bool with_ip, uint64_t *chain,
                      size_t slots);

#endif
