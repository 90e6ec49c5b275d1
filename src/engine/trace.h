/* What stands behind the public struct ct_trace. */
#ifndef CT_ENGINE_TRACE_H
#define CT_ENGINE_TRACE_H

#include "engine/calibration.h"

#include <coretrail/totals.h>

struct ct_trace {
    struct ct_open_options options; /* with `jobs` filled in */
    struct ct_notices notices;
    struct ct_capture *capture;
    struct ct_machine *machine;
    enum ct_clock_fit clock_fit;
    bool has_patched_kernel;
    const struct ct_stored_tally *stored; /* if set, ct_tally gives this and decodes nothing */
    struct ct_totals totals;              /* of the latest decode */
    CT_VEC(struct ct_binary *) missing;   /* those that totals.missing_binaries counts */
    struct ct_table row_spaces;           /* what the numbers in cursors' rows stand for */
    struct ct_names row_texts;
    bool has_paused_cursor;
};

/* From PATH or, if that is NULL, from BYTES. OPTIONS may be NULL. */
struct ct_trace *ct_trace_create(const char *path, const void *bytes, size_t size,
                                 const struct ct_open_options *options, struct ct_error *error);
void ct_trace_destroy(struct ct_trace *trace);

/* The totals are of one decode at a time. */
static inline bool ct_trace_may_decode(const struct ct_trace *trace, struct ct_error *error)
{
    return !trace->has_paused_cursor ||
           ct_fail(error, CT_ERROR_USAGE,
                   "a cursor is part of the way through this trace; close it, or open the capture again");
}

/* Moves the capture and the machine on to the next round, if there is one. */
static inline bool ct_trace_advance(struct ct_trace *trace, bool *more, struct ct_error *error)
{
    return ct_capture_advance(trace->capture, more, error) &&
           (!*more || ct_machine_advance(trace->machine, error));
}

/* Call it when a command's work is done and before its output is committed: under `strict`, any loss fails
 * it. */
bool ct_trace_accept_losses(struct ct_trace *trace, struct ct_error *error);

const char *ct_name_of_cause(enum ct_gap_cause cause);

/* Why slices cannot be in time order; NULL if they can. It ends a sentence, as in "L needs timestamps, but
 * ...". */
const char *ct_trace_why_timeless(const struct ct_trace *trace);

/* Whether the capture's trace units were set to trace these. */
bool ct_trace_has_timestamps(const struct ct_trace *trace);
bool ct_trace_has_cycle_counts(const struct ct_trace *trace);

/* Whether instructions can be given times on some clock, if not perf's. */
static inline bool ct_trace_has_times(const struct ct_trace *trace)
{
    return !trace->capture->has_aux_samples && ct_trace_has_timestamps(trace);
}

#endif
