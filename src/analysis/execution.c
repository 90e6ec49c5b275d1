#include "analysis/execution.h"

enum { RECENT_BITS = 12 };

/* A run and its branch, which are passed on only when another takes their slot. */
struct recent_run {
    const struct ct_space *space;
    struct ct_run run;
    uint64_t count;
};

struct counter {
    struct ct_trace *trace;
    const struct ct_filter *filter;
    const struct ct_tally_sink *sink;
    struct ct_thread_view thread;
    bool takes_thread;
    struct recent_run recent[1 << RECENT_BITS];
};

bool ct_update_thread_view(const struct ct_trace *trace, const struct ct_walk_event *event,
                           struct ct_thread_view *view)
{
    if (view->tid == event->place->tid && event->moment >= view->since && event->moment < view->until)
        return false;
    *view = ct_machine_thread(trace->machine, event->place->pid, event->place->tid, event->moment);
    return true;
}

bool ct_filter_moment(const struct ct_filter *filter, const struct ct_walk_event *event)
{
    return ct_filter_cpu(filter, event->place->cpu) && ct_filter_time(filter, event->time);
}

bool ct_filter_suits_trace(const struct ct_filter *filter, const struct ct_trace *trace,
                           struct ct_error *error)
{
    const char *reason = ct_filter_parts(filter) & CT_FILTER_TIME ? ct_trace_why_timeless(trace) : NULL;
    return !reason || ct_fail(error, CT_ERROR_UNSUPPORTED,
                              "--time needs timestamps, but %s; record with -e cs_etm/timestamp/", reason);
}

static uint8_t instruction_flags(uint32_t flags)
{
    return CT_IS_BRANCH | (flags & CT_FLAG_CALL ? CT_IS_CALL : 0) |
           (flags & CT_FLAG_RETURN ? CT_IS_RETURN : 0) |
           (flags & CT_FLAG_CONDITIONAL ? CT_IS_CONDITIONAL : 0);
}

static bool pass_on(const struct ct_tally_sink *sink, const struct recent_run *recent, struct ct_error *error)
{
    const struct ct_run *run = &recent->run;
    if (recent->count == 0)
        return true;
    struct ct_run_count instructions = {
        recent->space, run->start, run->source, recent->count, run->isa, run->flags & CT_FLAG_NOT_TAKEN,
    };
    struct ct_edge_count edge = {recent->space, run->source, run->target, recent->count,
                                 instruction_flags(run->flags)};
    return (!run->instructions || sink->run(sink->context, &instructions, error)) &&
           (!ct_run_branches(run) || sink->edge(sink->context, &edge, error));
}

static bool same_run(const struct ct_run *a, const struct ct_run *b)
{
    return a->start == b->start && a->source == b->source && a->target == b->target && a->flags == b->flags &&
           a->instructions == b->instructions && a->isa == b->isa;
}

static bool count_event(void *context, const struct ct_walk_event *event, struct ct_error *error)
{
    struct counter *counter = context;
    if (event->kind != CT_WALK_RUNS)
        return true;
    if (ct_update_thread_view(counter->trace, event, &counter->thread))
        counter->takes_thread = ct_filter_thread(counter->filter, &counter->thread);
    if (!counter->takes_thread || !ct_filter_moment(counter->filter, event))
        return true;
    for (const struct ct_run *run = event->runs; run < event->runs + event->run_count; run++) {
        uint64_t hash = (run->start ^ run->target << 20) * 0x9e3779b97f4a7c15ULL;
        struct recent_run *recent = &counter->recent[hash >> (64 - RECENT_BITS)];
        if (recent->space != event->place->space || !same_run(&recent->run, run)) {
            if (!pass_on(counter->sink, recent, error))
                return false;
            *recent = (struct recent_run){.space = event->place->space, .run = *run};
        }
        recent->count++;
    }
    return true;
}

bool ct_tally_filtered(struct ct_trace *trace, const struct ct_filter *filter,
                       const struct ct_tally_sink *sink, struct ct_error *error)
{
    if (!ct_filter_needs_walk(filter))
        return ct_tally(trace, &(struct ct_tally_options){0}, sink, error);
    if (!ct_filter_suits_trace(filter, trace, error))
        return false;
    struct counter *counter = calloc(1, sizeof *counter);
    if (!counter)
        return ct_fail_memory(error);
    counter->trace = trace;
    counter->filter = filter;
    counter->sink = sink;
    bool ok = ct_walk(trace, &(struct ct_walk_options){0}, count_event, counter, error);
    for (size_t i = 0; ok && i < CT_LENGTH(counter->recent); i++)
        ok = pass_on(sink, &counter->recent[i], error);
    free(counter);
    return ok;
}
