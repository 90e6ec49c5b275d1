#include "analysis/counts/execution.h"

bool ct_filter_slice(const struct ct_filter *filter, struct ct_session *session, const struct ct_slice *slice,
                     bool *takes, struct ct_error *error)
{
    *takes = ct_filter_cpu(filter, slice->place.cpu) && ct_filter_time(filter, slice->time);
    return ct_session_cut_at(session, ct_filter_next_time(filter, slice->time), error);
}

bool ct_filter_suits_trace(const struct ct_filter *filter, const struct ct_trace *trace,
                           struct ct_error *error)
{
    const char *reason = ct_filter_parts(filter) & CT_FILTER_TIME ? ct_trace_why_timeless(trace) : NULL;
    return !reason || ct_fail(error, CT_ERROR_UNSUPPORTED, "`time` needs timestamps, but %s", reason);
}

static bool choose(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *group,
                   struct ct_error *error)
{
    const struct ct_filter *filter = *(const struct ct_filter **)context;
    struct ct_thread_view thread = ct_thread_of(&slice->place);
    bool takes, done = ct_filter_slice(filter, session, slice, &takes, error);
    *group = takes && ct_filter_thread(filter, &thread) ? 0 : CT_NO_GROUP;
    return done;
}

bool ct_tally_filtered(struct ct_trace *trace, const struct ct_filter *filter,
                       const struct ct_tally_sink *sink, struct ct_error *error)
{
    struct ct_tally_options options = {.needs_time = ct_filter_parts(filter) & CT_FILTER_TIME,
                                       .group = ct_filter_needs_order(filter) ? choose : NULL,
                                       .context = &filter,
                                       .within = filter};
    return ct_filter_suits_trace(filter, trace, error) && ct_tally(trace, &options, sink, error);
}
