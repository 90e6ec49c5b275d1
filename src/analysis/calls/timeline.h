/* When each call began and ended, on each thread, in bounded memory. */
#ifndef CT_ANALYSIS_CALLS_TIMELINE_H
#define CT_ANALYSIS_CALLS_TIMELINE_H

#include "analysis/source/frames.h"
#include "engine/slice.h"
#include "flow/exception.h"

/* Times are nanoseconds of the trace's clock or, without timestamps, the thread's instructions so far. */
struct ct_timeline_call {
    uint64_t start, duration;
    uint64_t instructions; /* with its callees' */
    uint32_t frame, track;
    uint32_t order;     /* of two with the same start and duration, the caller has the higher */
    uint16_t exception; /* of an interrupt */
};

/* A thread's time on a CPU, as far as it was traced. */
struct ct_timeline_turn {
    uint64_t start, end;
    uint32_t track;
    int32_t cpu;
};

struct ct_timeline_mark {
    uint64_t time;
    uint32_t track;
    bool is_gap;
    uint8_t kind; /* a ct_gap_cause or a ct_exception_kind */
    uint16_t exception;
};

struct ct_timeline_track {
    int32_t pid, tid, cpu; /* the CPU tells apart the tracks of threads that are unknown or idle */
    const char *comm;      /* its last; NULL if the filter took nothing of it */
};

typedef CT_VEC(struct ct_timeline_call) ct_timeline_calls; /* by track and start, callers first */

struct ct_timeline {
    /* Set these, and zero the rest.  */
    uint64_t min_duration; /* rises as far as it must to keep within max_spans */
    size_t max_spans;
    unsigned max_depth;
    bool short_names;
    bool has_system; /* list turns too */

    bool has_skipped; /* trace before the filter's times */
    bool is_timed;
    struct ct_filter *filter;
    struct ct_frames *frames;
    CT_VEC(struct ct_timeline_track) tracks;
    ct_timeline_calls spans;
    ct_timeline_calls interrupts;          /* whose handlers were traced; they have no frame */
    CT_VEC(struct ct_timeline_turn) turns; /* each CPU's are in order */
    CT_VEC(struct ct_timeline_mark) marks;
    /* What was left out. */
    uint64_t too_short, too_deep, surplus_marks, filtered_instructions;
};

/* Clear it afterwards, even on failure. */
bool ct_timeline_fill(struct ct_timeline *timeline, struct ct_trace *trace,
                      const struct ct_filter_options *filter, struct ct_error *error);
void ct_timeline_clear(struct ct_timeline *timeline);

/* Viewers need a positive ID for each thread and process, also for those that are unknown or idle. */
uint64_t ct_timeline_thread_id(const struct ct_timeline *timeline, uint32_t track);
uint64_t ct_timeline_process_id(const struct ct_timeline *timeline, uint32_t track);

/* Such as "gap: overflow" or "exception: SysTick". */
struct ct_mark_name {
    char text[48];
};
struct ct_mark_name ct_timeline_mark_name(const struct ct_timeline_mark *mark);

/* Passes TAKER each track that is shown. A process takes the name of its main thread, or else of its first,
 * which comes first of its threads and NAMES_PROCESS. False when memory runs out. */
typedef void ct_track_taker(void *context, uint32_t track, bool names_process);
bool ct_timeline_each_track(const struct ct_timeline *timeline, ct_track_taker *taker, void *context);

#endif
