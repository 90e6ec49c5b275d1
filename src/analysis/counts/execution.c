#include "analysis/counts/execution.h"

bool ct_update_thread_view(const struct ct_trace *trace, const struct ct_place *place, uint64_t moment,
                           struct ct_thread_view *view)
{
    if (view->tid == place->tid && moment >= view->since && moment < view->until)
        return false;
    *view = ct_machine_thread(trace->machine, place->pid, place->tid, moment);
    return true;
}

bool ct_filter_moment(const struct ct_filter *filter, const struct ct_place *place, uint64_t time)
{
    return !filter || (ct_filter_cpu(filter, place->cpu) && ct_filter_time(filter, time));
}

bool ct_filter_suits_trace(const struct ct_filter *filter, const struct ct_trace *trace,
                           struct ct_error *error)
{
    const char *reason = ct_filter_parts(filter) & CT_FILTER_TIME ? ct_trace_why_timeless(trace) : NULL;
    return !reason || ct_fail(error, CT_ERROR_UNSUPPORTED, "--time needs timestamps, but %s", reason);
}

struct chooser {
    const struct ct_trace *trace;
    const struct ct_filter *filter;
    struct ct_thread_view thread;
    bool takes_thread;
};

static bool choose(void *context, const struct ct_slice *slice, uint32_t *group, struct ct_error *error)
{
    (void)error;
    struct chooser *chooser = context;
    if (ct_update_thread_view(chooser->trace, slice->place, slice->moment, &chooser->thread))
        chooser->takes_thread = ct_filter_thread(chooser->filter, &chooser->thread);
    bool takes = chooser->takes_thread && ct_filter_moment(chooser->filter, slice->place, slice->time);
    *group = takes ? 0 : CT_NO_GROUP;
    return true;
}

bool ct_tally_filtered(struct ct_trace *trace, const struct ct_filter *filter,
                       const struct ct_tally_sink *sink, struct ct_error *error)
{
    struct chooser chooser = {.trace = trace, .filter = filter};
    struct ct_tally_options options = {.group = ct_filter_needs_order(filter) ? choose : NULL,
                                       .context = &chooser};
    return ct_filter_suits_trace(filter, trace, error) && ct_tally(trace, &options, sink, error);
}
