/* What ran, as a filter selects it. */
#ifndef CT_ANALYSIS_EXECUTION_H
#define CT_ANALYSIS_EXECUTION_H

#include "analysis/filter.h"
#include "analysis/walk.h"
#include "session/tally.h"

/* Also true where trace was asked for and nothing came, which decoding then explains. */
static inline bool ct_has_trace(const struct ct_trace *trace)
{
    const struct ct_capture *capture = trace->capture;
    return capture->layout.fragments.count || capture->has_aux_samples ||
           (capture->layout.units.count && !capture->has_samples);
}

/* Whether the run ends in a taken branch, which an exception or the start or end of trace is not. */
static inline bool ct_run_branches(const struct ct_run *run)
{
    uint32_t others = CT_FLAG_NOT_TAKEN | CT_FLAG_TRACE_BEGIN | CT_FLAG_TRACE_END | CT_FLAG_SYSCALLRET |
                      CT_FLAG_ASYNC | CT_FLAG_INTERRUPT | CT_FLAG_TX_ABORT;
    return (run->flags & (CT_FLAG_BRANCH | others)) == CT_FLAG_BRANCH;
}

/* Brings VIEW, which starts zeroed, up to date for the event's thread. Returns true if it had to. */
bool ct_update_thread_view(const struct ct_trace *trace, const struct ct_walk_event *event,
                           struct ct_thread_view *view);

/* Whether the filter takes the event's CPU and time. */
bool ct_filter_moment(const struct ct_filter *filter, const struct ct_walk_event *event);

/* Whether the filter asks what only a walk knows. */
static inline bool ct_filter_needs_walk(const struct ct_filter *filter)
{
    return ct_filter_parts(filter) & (CT_FILTER_TIME | CT_FILTER_CPU | CT_FILTER_THREAD);
}

/* Refuses to select by time where instructions have none. */
bool ct_filter_suits_trace(const struct ct_filter *filter, const struct ct_trace *trace,
                           struct ct_error *error);

/* As ct_tally, for the threads, CPUs and times that the filter takes. It walks only if it has to. */
bool ct_tally_filtered(struct ct_trace *trace, const struct ct_filter *filter,
                       const struct ct_tally_sink *sink, struct ct_error *error);

#endif
