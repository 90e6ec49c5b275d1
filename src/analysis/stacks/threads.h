/* What is known of each thread that trace has been in: its stack, its last branches and where it stopped. */
#ifndef CT_ANALYSIS_STACKS_THREADS_H
#define CT_ANALYSIS_STACKS_THREADS_H

#include "analysis/stacks/history.h"
#include "analysis/stacks/stack.h"

struct ct_followed_thread {
    struct ct_history history;
    const struct ct_call *stack;
    uint32_t number;     /* small, from 0; each CPU's idle thread has its own */
    uint32_t lanes;      /* that are in it */
    uint32_t last_lane;  /* that its trace ended in */
    uint32_t kept_depth; /* how many frames have stayed since its last steps */
    bool forgot;         /* its stack has been lost or set aside since then */
    bool is_partial;     /* for the caller to set; see ct_stack */
    bool stopped;        /* its trace has ended and not begun again */
    bool interrupted;    /* and it may have run on untraced */
    uint64_t generation;
    uint64_t resume_address; /* where it would go on if nothing was missed */
    struct ct_branch last;   /* from its latest range, unless it has gone on elsewhere since */
    /* The stack that what may be a signal handler interrupted, and where it would go on; 0 if none. */
    const struct ct_call *suspended;
    uint64_t suspended_address;
};

static inline void ct_forget_stack(struct ct_followed_thread *thread)
{
    thread->stack = NULL;
    thread->kept_depth = 0;
    thread->forgot = true;
}

static inline void ct_forget_branches(struct ct_followed_thread *thread)
{
    thread->history.newest = thread->history.end;
}

struct ct_followed_threads {
    struct ct_table table;
    const struct ct_machine *machine;
    uint32_t met, count_when_tidied;
    uint64_t generation; /* raising it empties every history and stack */
};

void ct_threads_init(struct ct_followed_threads *threads, const struct ct_machine *machine);
void ct_threads_clear(struct ct_followed_threads *threads);

/* NULL if no trace has been in that thread. */
struct ct_followed_thread *ct_threads_find(struct ct_followed_threads *threads, int32_t tid, int32_t cpu);

/* For one that was not found. It may free threads that have exited and that no lane is in. NULL when memory
 * runs out. */
struct ct_followed_thread *ct_threads_add(struct ct_followed_threads *threads, const struct ct_place *place);

#endif
