/* How long the calls of each function took, in memory that does not grow with their number. */
#ifndef CT_ANALYSIS_CALLS_DURATIONS_H
#define CT_ANALYSIS_CALLS_DURATIONS_H

#include "analysis/stacks/sites.h"

#include <coretrail/selection.h>

enum { CT_CALLEE_DEPTH = 8 };

/* Calls below one call, by the chain that leads to them. */
struct ct_callee {
    const char *chain[CT_CALLEE_DEPTH]; /* interned names, outermost first, and then NULL */
    uint64_t calls, total;
};

struct ct_timed_call {
    uint64_t start; /* a time, or what its thread had spent before it */
    uint64_t duration, off_cpu;
    int32_t tid;
    struct ct_table callees; /* empty unless it is explained */
};

/* Durations that differ by less than 1%. */
struct ct_duration_bin {
    uint64_t count, total, least, most;
    struct ct_timed_call *example; /* the first of the shortest, if they are explained */
};

/* What is called: a function, or else the handling of an exception. */
struct ct_routine {
    struct ct_site *site;
    uint64_t exception;
};

struct ct_routine_durations {
    struct ct_routine routine;
    /* A hash table that is at most half full, until ct_durations_gather() puts the shortest first. */
    CT_VEC(struct ct_duration_bin) bins;
    uint64_t slow_enough; /* no shorter call is among the slowest */
    CT_VEC(struct ct_timed_call) slowest;
    uint64_t off_cpu;
    uint64_t cut;              /* calls whose end is not in the trace, which count in nothing else */
    const char *name, *binary; /* these and the rest are set by ct_durations_gather() */
    uint64_t entry;
    uint64_t calls, total;
};

struct ct_durations {
    size_t most_slowest;
    struct ct_table routines; /* of ct_routine_durations */
    struct ct_waiting_call {
        size_t routine; /* one more than its index, or 0 */
        uint64_t duration;
    } waiting[8]; /* for their bins to reach the cache */
    size_t calls;
    uint32_t recent[1024]; /* guesses of their indexes, by a hash of the site */
};

void ct_durations_init(struct ct_durations *durations, size_t most_slowest);
void ct_durations_clear(struct ct_durations *durations);

/* These return false when memory runs out. The first takes the call's callees. */
bool ct_durations_add(struct ct_durations *durations, struct ct_routine routine, struct ct_timed_call *call,
                      bool is_explained);
bool ct_durations_cut(struct ct_durations *durations, struct ct_routine routine);

/* Moves COUNT PARTS into WHOLE, with a routine for each frame that is not excluded, the greatest total first.
 */
bool ct_durations_gather(struct ct_durations *whole, struct ct_durations *const *parts, size_t count,
                         struct ct_frames *frames);

/* Interned; NULL when memory runs out. *IS_CHOSEN says whether the filter takes it. */
const char *ct_routine_name(struct ct_routine routine, struct ct_frames *frames, bool *is_chosen);

/* The bin that holds the shortest call that is as long as PERCENT of them. There must be a call. */
const struct ct_duration_bin *ct_percentile(const struct ct_routine_durations *routine, unsigned percent);

#endif
