/* What each thread did last: its calls, returns and exceptions, its final stack, and the fault that ended it.
 */
#ifndef CT_ANALYSIS_CALLS_ENDINGS_H
#define CT_ANALYSIS_CALLS_ENDINGS_H

#include "analysis/source/frames.h"
#include "analysis/stacks/stack.h"

enum ct_last_move_kind {
    CT_LAST_CALL,
    CT_LAST_TAIL_CALL,
    CT_LAST_RETURN,
    CT_LAST_EXCEPTION, /* `number` is its number, and the source is where it was taken */
    CT_LAST_GAP,       /* `number` is the cause */
    CT_LAST_START,     /* trace begins at the target, and not where the thread was last seen */
};

struct ct_last_move {
    struct ct_branch branch;
    enum ct_last_move_kind kind;
    uint32_t depth; /* of the stack before it */
    uint16_t number;
};

/* It lasts as long as the call that it is passed to. */
struct ct_ending {
    struct ct_place place;             /* without its spaces */
    CT_VEC(struct ct_last_move) moves; /* oldest first */
    const struct ct_call *stack;
    struct ct_branch last; /* its source is where the thread had got to */
    bool has_fault;        /* from which it did not come back */
    struct ct_last_move fault;
    bool is_stopped; /* it made the call that was waited for */
};

struct ct_ending_reader {
    size_t most_moves;
    uint32_t most_frames; /* of a stack, which may then lack all beyond one more; 0 for all */
    const struct ct_filter *filter;
    const struct ct_filter
        *stop; /* or NULL: the trace ends at the first call of a function that this takes */
    /* For each thread by ID, those that faulted or stopped first. False when memory runs out. */
    bool (*take)(void *context, const struct ct_ending *ending);
    void *context;
};

bool ct_find_endings(struct ct_trace *trace, const struct ct_ending_reader *reader, struct ct_error *error);

#endif
