/* Times every call of a trace, from its first instruction until control is back in its caller. So a call
 * includes its tail calls, and the exceptions that interrupt it. */
#ifndef CT_ANALYSIS_CALLS_STOPWATCH_H
#define CT_ANALYSIS_CALLS_STOPWATCH_H

#include "analysis/calls/durations.h"

/* Set the first two and initialize the third. Clear it even if timing fails. */
struct ct_call_times {
    enum ct_weight weight;
    bool explains; /* the chosen calls keep their callees */
    struct ct_durations durations;
    struct ct_filter *filter;
    struct ct_frames *frames;
};

bool ct_time_calls(struct ct_call_times *times, struct ct_trace *trace,
                   const struct ct_filter_options *filter, struct ct_error *error);
void ct_call_times_clear(struct ct_call_times *times);

#endif
