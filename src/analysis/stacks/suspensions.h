/* The stacks of firmware's tasks, which the trace does not name. An exception suspends a task, and it is
 * known again by where it resumes. Where several would resume at one address, as in a scheduler's yield, the
 * returns that follow tell them apart. */
#ifndef CT_ANALYSIS_STACKS_SUSPENSIONS_H
#define CT_ANALYSIS_STACKS_SUSPENSIONS_H

#include "analysis/stacks/stack.h"

/* Of one core, oldest first. Beyond these the oldest is forgotten. A zeroed one is empty. */
struct ct_suspensions {
    unsigned count;
    struct ct_suspension {
        uint64_t address;
        const struct ct_call *stack;
    } items[64];
};

void ct_suspend(struct ct_suspensions *suspensions, uint64_t address, const struct ct_call *stack);

struct ct_resumption {
    const struct ct_call *stack;
    uint32_t sure_depth; /* how many of its newest frames are certain */
    bool is_known;       /* some task was suspended there, and what follows fits its stack */
    bool was_newest;
};

/* Takes out the task that resumes at ADDRESS, and then makes COUNT CHANGES, as from ct_stack_summarize(). */
struct ct_resumption ct_resume(struct ct_suspensions *suspensions, uint64_t address,
                               const struct ct_branch *changes, size_t count);

#endif
