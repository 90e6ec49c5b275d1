/* What one thread has done lately: its newest branches, and the calls that it has not returned from. */
#ifndef CT_ANALYSIS_STACKS_HISTORY_H
#define CT_ANALYSIS_STACKS_HISTORY_H

#include "capture/capture.h"

/* A zeroed one is empty. */
struct ct_history {
    /* Filled downwards from `end`, so that the newest come first and a sample can point straight at them. */
    struct ct_branch_entry *start, *newest, *end;
    CT_VEC(uint64_t) returns; /* oldest first */
};

void ct_history_free(struct ct_history *history);

/* Makes room below `newest`, dropping all but KEPT branches. False when memory runs out. */
bool ct_history_make_room(struct ct_history *history, size_t kept);

static inline size_t ct_history_branch_count(const struct ct_history *history)
{
    return history->start ? (size_t)(history->end - history->newest) : 0;
}

/* How many frames a return to TARGET removes: through the newest that matches, or none. It looks at no more
 * than REACH. */
static inline size_t ct_history_frames_returned(const struct ct_history *history, uint64_t target,
                                                size_t reach)
{
    size_t beyond = history->returns.count - CT_MIN(history->returns.count, reach);
    for (size_t i = history->returns.count; i > beyond; i--)
        if (history->returns.items[i - 1] == target)
            return history->returns.count - i + 1;
    return 0;
}

bool ct_is_kernel_address(const struct ct_space *space, uint64_t address);

/* Fills CHAIN, which has SLOTS, with SAMPLE's IP if WITH_IP and then the oldest FRAMES return addresses,
 * newest first, with perf's context markers. Returns how many slots it used. */
size_t ct_history_chain(const struct ct_history *history, size_t frames, const struct ct_sample *sample,
                        bool with_ip, uint64_t *chain, size_t slots);

#endif
