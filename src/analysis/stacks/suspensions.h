/* The stacks of firmware's tasks, which the trace does not name. An exception suspends a task, and it is
 * known again by where it resumes. Where several would resume at one address, as in a scheduler's yield, the
 * returns that follow tell them apart.
 *
 * A switch by an ordinary return shows only at the first return that differs between the two tasks. So a task
 * that yielded is known by any of its frames. */
#ifndef CT_ANALYSIS_STACKS_SUSPENSIONS_H
#define CT_ANALYSIS_STACKS_SUSPENSIONS_H

#include "analysis/stacks/stack.h"
#include "engine/slice.h"

/* Of one core, oldest first. Beyond these the oldest is forgotten. A zeroed one is empty. */
struct ct_suspensions {
    unsigned count;
    struct ct_suspension {
        uint64_t address; /* 0 if it yielded */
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

/* The same for a task that yielded, and a return to ADDRESS. Of several that differ, none is taken out. */
struct ct_resumption ct_resume_yielded(struct ct_suspensions *suspensions, uint64_t address);

/* Follows BRANCH, and says whether it is an ordinary return into another task. */
bool ct_follow_to_switch(const struct ct_suspensions *suspensions, struct ct_stack *stack,
                         const struct ct_branch *branch);

/* The instruction after the first such return within a slice, or its end. CHANGES may be NULL, or else they
 * are the slice's. */
uint64_t ct_find_switch(const struct ct_suspensions *suspensions, struct ct_stack *stack,
                        const struct ct_slice *slice, const struct ct_branch *changes, size_t count);

#endif
