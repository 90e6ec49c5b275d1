/* What ran, as a filter selects it. */
#ifndef CT_ANALYSIS_COUNTS_EXECUTION_H
#define CT_ANALYSIS_COUNTS_EXECUTION_H

#include "analysis/counts/tally.h"
#include "analysis/source/filter.h"

/* Also true where trace was asked for and nothing came, which decoding then explains. */
static inline bool ct_has_trace(const struct ct_trace *trace)
{
    const struct ct_capture *capture = trace->capture;
    return capture->layout.buffers.count || capture->has_aux_samples ||
           (capture->layout.units.count && !capture->has_samples);
}

static inline struct ct_thread_view ct_thread_of(const struct ct_place *place)
{
    return (struct ct_thread_view){place->pid, place->tid, .comm = place->comm};
}

/* Sets *TAKES to whether the filter takes the CPU and the time of the session's latest slice, which it cuts
 * where that changes. */
bool ct_filter_slice(const struct ct_filter *filter, struct ct_session *session, const struct ct_slice *slice,
                     bool *takes, struct ct_error *error);

/* Whether the filter asks when and where code ran, which a plain tally does not know. */
static inline bool ct_filter_needs_order(const struct ct_filter *filter)
{
    return ct_filter_parts(filter) & (CT_FILTER_TIME | CT_FILTER_CPU | CT_FILTER_THREAD | CT_FILTER_WITHIN);
}

/* Refuses to select by time where instructions have none. */
bool ct_filter_suits_trace(const struct ct_filter *filter, const struct ct_trace *trace,
                           struct ct_error *error);

/* As ct_tally, for the threads, CPUs and times that the filter takes. */
bool ct_tally_filtered(struct ct_trace *trace, const struct ct_filter *filter,
                       const struct ct_tally_sink *sink, struct ct_error *error);

#endif
