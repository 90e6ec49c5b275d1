/* A trace as the sites that it ran through and the calls and returns between them, with what each cost. Each
 * distinct path is looked up once, so the work follows the calls and not the branches. */
#ifndef CT_ANALYSIS_STACKS_VISITS_H
#define CT_ANALYSIS_STACKS_VISITS_H

#include "analysis/stacks/sites.h"
#include "engine/session.h"

#include <coretrail/selection.h>

/* Instructions at one site, and then what a branch did to the stack. */
struct ct_visit {
    struct ct_site *site;
    uint64_t reading; /* of the meter, after them; 0 unless the weight is time or cycles */
    uint32_t instructions;
    uint32_t pops;
    bool pushes;
    bool returns; /* it ends in a return instruction, which may have matched no frame */
    bool is_call; /* it is the first of a call, or of a tail call */
};

/* A slice, and the state that it starts from. The branch out of it shows in the next one's. */
struct ct_walk {
    struct ct_slice slice;
    uint32_t thread; /* small numbers from 0, one for each stack */
    uint32_t tag;    /* from `choose` */
    const struct ct_call *stack;
    uint32_t kept_depth;     /* how many frames have stayed since the thread's last steps */
    bool forgot;             /* or it has lost its stack since then, or set it aside */
    uint32_t previous_flags; /* of the branch before it */
    struct ct_branch last;   /* from the thread's latest range; its source region is NULL if none is known */
    uint64_t reading;        /* of the meter, before it */
    uint64_t spent;          /* by its thread before it: cycles if they are the weight, or instructions */
};

/* A walk's visits come in one batch or more, of which the first IS_FIRST. */
typedef bool ct_visit_taker(void *local, const struct ct_walk *walk, const struct ct_visit *visits,
                            size_t count, bool is_first, struct ct_error *error);

/* A callback that returns false has filled in the error. */
struct ct_visit_reader {
    void *context;
    struct ct_frame_detail detail;
    enum ct_weight weight;
    bool ignores_times; /* `choose` does not look at them, so they need not be exact */
    /* On the caller's thread, for each slice of steps, which it may cut, and for each gap and exception.
     * Steps that it tags CT_NONE are not walked. */
    bool (*choose)(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *tag,
                   struct ct_error *error);

    /* Either each thread takes the walks of steps, in no order, into results of its own... */
    void *(*create)(void *context, struct ct_sites *sites,
                    struct ct_walker *walker); /* NULL without memory */
    ct_visit_taker *take;
    bool (*finish)(void *local, struct ct_error *error);
    void (*destroy)(void *local);
    /* ...or the caller's thread takes all walks in order, also those without visits, as `create` made it. */
    ct_visit_taker *take_in_order;
    /* Or NULL. Before that, some thread deals with what it can of a walk's visits, in results of its own, and
     * leaves fewer. False when memory runs out. */
    bool (*condense)(void *local, const struct ct_walk *walk, struct ct_visit *visits, size_t *count);

    /* On the caller's thread, while sites and calls still last. LOCALS has one for each thread, or NULL,
     * and then the one that took walks in order. */
    bool (*end)(void *context, void *const *locals, size_t count, struct ct_error *error);

    const struct ct_filter *within; /* or NULL. What is outside the calls that it takes is tagged CT_NONE. */
    bool may_skip; /* the trace before the filter's times, and so the calls that were made there */
};

/* Leaves the totals in the trace. Refuses a weight that the trace does not measure. */
bool ct_walk_visits(struct ct_trace *trace, const struct ct_visit_reader *reader, struct ct_error *error);

#endif
