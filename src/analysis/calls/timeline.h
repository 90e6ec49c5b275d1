/* When each call began and ended, on each thread, in bounded memory. */
#ifndef CT_ANALYSIS_CALLS_TIMELINE_H
#define CT_ANALYSIS_CALLS_TIMELINE_H

#include "analysis/source/frames.h"
#include "engine/slice.h"

/* Times are nanoseconds of the trace's clock or, without timestamps, the thread's instructions so far. */
struct ct_timeline_call {
    uint64_t start, duration;
    uint32_t frame, track;
    uint32_t order; /* of two with the same start and duration, the caller has the higher */
};

struct ct_timeline_mark {
    uint64_t time;
    uint32_t track;
    bool is_gap;
    uint8_t kind; /* a ct_gap_cause or a ct_exception_kind */
};

struct ct_timeline_track {
    int32_t pid, tid, cpu; /* the CPU tells apart the tracks of threads that are unknown or idle */
    const char *comm;      /* its last, interned; NULL if the filter took nothing of it */
};

struct ct_timeline {
    /* Set these, and zero the rest.  */
    uint64_t min_duration; /* rises as far as it must to keep within max_spans */
    size_t max_spans;
    unsigned max_depth;
    bool short_names;

    bool is_timed;
    struct ct_filter *filter;
    struct ct_frames *frames;
    CT_VEC(struct ct_timeline_track) tracks;
    CT_VEC(struct ct_timeline_call) spans; /* by track and start, callers first */
    CT_VEC(struct ct_timeline_mark) marks;
    /* What was left out. */
    uint64_t too_short, too_deep, surplus_marks, filtered_instructions;
};

/* Clear it afterwards, even on failure. */
bool ct_timeline_fill(struct ct_timeline *timeline, struct ct_trace *trace,
                      const struct ct_filter_options *filter, struct ct_error *error);
void ct_timeline_clear(struct ct_timeline *timeline);

#endif
