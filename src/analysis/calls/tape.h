/* All that one process ran in user mode, kept in memory so that a debugger can move through it both ways. */
#ifndef CT_ANALYSIS_CALLS_TAPE_H
#define CT_ANALYSIS_CALLS_TAPE_H

#include "analysis/stacks/within.h"

/* Steps of one thread, with the stack that they start from. */
struct ct_take {
    const struct ct_call *stack;
    size_t first_step, step_count;
    uint64_t first, end; /* its instructions, counted along the whole tape, as its steps count them */
    int32_t tid;
};

/* Some code, where the process had it. */
struct ct_loaded_code {
    const struct ct_region *region;
    uint64_t bias;
};

struct ct_tape_thread {
    int32_t tid;
    const char *comm; /* or NULL */
};

struct ct_tape {
    int32_t pid;
    uint64_t instructions;
    CT_VEC(struct ct_take) takes; /* in order of time */
    CT_VEC(struct ct_step) steps;
    struct ct_table code, threads;   /* of the two structs above, in order of first use */
    const struct ct_binary *program; /* or NULL */

    struct ct_filter *filter;
    struct ct_session *session;
    struct ct_follower follower;
    struct ct_within within;
    struct ct_stack stack;
    bool has_others; /* processes, which were left out */
};

/* Takes the first process that the filter leaves, from its last exec on. Clear it afterwards, even on
 * failure. */
bool ct_tape_fill(struct ct_tape *tape, struct ct_trace *trace, const struct ct_filter_options *filter,
                  struct ct_error *error);
void ct_tape_clear(struct ct_tape *tape);

/* A point is the moment before one of the tape's instructions, and has its number. */
#define CT_NO_POINT UINT64_MAX

const struct ct_take *ct_tape_take(const struct ct_tape *tape, uint64_t point);

/* A thread's first point at or after POINT, and its last before it. CT_NO_POINT if it has none. */
uint64_t ct_tape_next(const struct ct_tape *tape, int32_t tid, uint64_t point);
uint64_t ct_tape_previous(const struct ct_tape *tape, int32_t tid, uint64_t point);

uint64_t ct_tape_address(const struct ct_tape *tape, uint64_t point);

/* Valid until the next call. */
struct ct_stack ct_tape_stack(struct ct_tape *tape, uint64_t point);

/* The first point at or after POINT, or with BACKWARDS the last before it, that is at one of COUNT addresses.
 */
uint64_t ct_tape_find(const struct ct_tape *tape, uint64_t point, bool backwards, const uint64_t *addresses,
                      size_t count);

#endif
