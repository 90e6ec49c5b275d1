/* longjmp and C++ exceptions leave frames without returning from them. Trace has no stack pointer, so they
 * are known by an indirect jump from one function into the middle of another that is on the stack. */
#ifndef CT_ANALYSIS_STACKS_LANDING_H
#define CT_ANALYSIS_STACKS_LANDING_H

#include "analysis/stacks/history.h"

/* A cache of what symbols and unwind tables say about jumps. A zeroed one is empty. */
struct ct_landings {
    struct ct_landing {
        const struct ct_space *space;
        uint64_t source, target;
        uint64_t function, size; /* that it lands in; the size is 0 for an ordinary jump */
        bool from_other_mapping;
    } slots[512];
};

/* How many frames the jump from SOURCE to TARGET leaves: through the newest call from where it lands. */
size_t ct_frames_abandoned(struct ct_landings *landings, const struct ct_history *history,
                           const struct ct_space *space, uint64_t source, uint64_t target);

#endif
