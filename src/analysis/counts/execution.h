/* What ran, as a filter selects it. */
#ifndef CT_ANALYSIS_COUNTS_EXECUTION_H
#define CT_ANALYSIS_COUNTS_EXECUTION_H

#include "analysis/source/filter.h"
#include "engine/tally.h"

/* Also true where trace was asked for and nothing came, which decoding then explains. */
static inline bool ct_has_trace(const struct ct_trace *trace)
{
    const struct ct_capture *capture = trace->capture;
    return capture->layout.buffers.count || capture->has_aux_samples ||
           (capture->layout.units.count && !capture->has_samples);
}

/* Brings VIEW, which starts zeroed, up to date for the place's thread. Returns true if it had to. */
bool ct_update_thread_view(const struct ct_trace *trace, const struct ct_place *place, uint64_t moment,
                           struct ct_thread_view *view);

/* Whether the filter takes the place's CPU, and the time. */
bool ct_filter_moment(const struct ct_filter *filter, const struct ct_place *place, uint64_t time);

/* Whether the filter asks when and where code ran, which a plain tally does not know. */
static inline bool ct_filter_needs_order(const struct ct_filter *filter)
{
    return ct_filter_parts(filter) & (CT_FILTER_TIME | CT_FILTER_CPU | CT_FILTER_THREAD);
}

/* Refuses to select by time where instructions have none. */
bool ct_filter_suits_trace(const struct ct_filter *filter, const struct ct_trace *trace,
                           struct ct_error *error);

/* As ct_tally, for the threads, CPUs and times that the filter takes. */
bool ct_tally_filtered(struct ct_trace *trace, const struct ct_filter *filter,
                       const struct ct_tally_sink *sink, struct ct_error *error);

#endif
