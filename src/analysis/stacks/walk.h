/* Everything that ran, in order, with what each branch did to its thread's call stack. */
#ifndef CT_ANALYSIS_STACKS_WALK_H
#define CT_ANALYSIS_STACKS_WALK_H

#include "engine/slice.h"

/* A taken branch, an exception entry, or the start or end of trace. */
struct ct_run {
    uint64_t source; /* the last instruction, or where an exception left from; 0 with TRACE_BEGIN */
    uint64_t target; /* 0 with TRACE_END */
    uint32_t flags;  /* ct_branch_flags */
    uint16_t pops;   /* how many frames the branch removed from the stack; 0 for a return that matched none */
    uint16_t depth;  /* of the stack after the branch */
    bool pushes;     /* it added a frame, which returns to source + source_size */
    uint8_t source_size;
    uint8_t isa;
    bool restores; /* the push is no call, but brings back a frame after a signal handler */
};

enum ct_walk_kind {
    CT_WALK_RUNS,
    CT_WALK_VISITS, /* in their place, from ct_walk_visits() */
    CT_WALK_FORGET, /* the stack lost its oldest frames: all at a discontinuity, or half at the depth limit */
    CT_WALK_GAP,    /* `slice` says why */
    CT_WALK_EXCEPTION, /* `slice` says which; the run that enters it comes later */
    CT_WALK_CYCLES,    /* `slice->value`, spent on this lane's runs since its previous cycle count */
};

/* The most frames that a stack holds. */
enum { CT_STACK_LIMIT = 16384 };

struct ct_walk_event {
    enum ct_walk_kind kind;
    uint32_t lane;
    uint32_t thread; /* small numbers from 0, one for each stack; each CPU's idle thread has its own */
    uint64_t time, moment;
    const struct ct_place *place; /* of the runs' sources; a target may lie in the next one */
    union {
        struct {
            const struct ct_run *runs;
            size_t run_count; /* at least one */
        };
        struct {
            const struct ct_visit *visits;
            size_t visit_count; /* at least one */
        };
        uint32_t frames_kept; /* the newest ones */
        const struct ct_slice *slice;
    };
};

/* Called on the caller's thread. EVENT is valid during the call. Returning false means it filled in ERROR. */
typedef bool ct_walk_visitor(void *context, const struct ct_walk_event *event, struct ct_error *error);

#endif
