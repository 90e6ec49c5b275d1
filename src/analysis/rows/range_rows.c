#include "analysis/rows/range_rows.h"

#include "analysis/stacks/within.h"

struct range_maker {
    struct ct_row_sink *sink;
    const struct ct_filter *filter;
    struct ct_session *session;
    struct ct_follower follower; /* only for a filter by calls */
    struct ct_within within;
    uint64_t instructions; /* before the present slice */
};

static uint32_t flags_of(const struct ct_path_range *range)
{
    uint32_t flags = ct_range_flags[range->flags & ~CT_IS_SKIPPED];
    return flags & CT_FLAG_MAY_BE_JUMP ? flags & ~(CT_FLAG_MAY_BE_JUMP | CT_FLAG_RETURN) : flags;
}

static bool give_ranges(struct range_maker *maker, const struct ct_slice *slice, struct ct_error *error)
{
    struct ct_row_sink *sink = maker->sink;
    struct ct_range_row row = {.follows_gap = slice->follows_gap};
    if (!ct_row_origin_of(sink->trace, &slice->place, &row.at, error))
        return false;
    bool is_timed = ct_session_is_timed(maker->session);
    bool filters_code = ct_filter_parts(maker->filter) & CT_FILTER_CODE;
    struct ct_dial dial =
        is_timed ? ct_dial_at(&slice->clocks[CT_METER_TIME], slice->first) : (struct ct_dial){0};
    const struct ct_step *step = ct_first_step(&slice->steps), *last = step + slice->steps.count - 1;
    for (; step <= last; step++) {
        ct_look_ahead(step, last);
        const struct ct_path_range *range = step->path->ranges, *end = range + step->path->range_count;
        for (; range < end; range++, row.follows_gap = false) {
            uint64_t before = step->before + range->before;
            row.at.time =
                is_timed ? ct_dial_read(&dial, before) : maker->instructions + before - slice->first;
            row.at.flags = flags_of(range);
            row.start = step->bias + range->start;
            row.end = row.start + range->size;
            row.instructions = range->instructions;
            if (ct_wants_row(sink, row.at.time) &&
                (!filters_code || ct_filter_code(maker->filter, slice->place.space, row.start)) &&
                !ct_give_row(sink, &row, sizeof row, error))
                return false;
        }
    }
    return true;
}

static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct range_maker *maker = context;
    bool takes;
    struct ct_follower *follower = ct_filter_has_calls(maker->filter) ? &maker->follower : NULL;
    if (follower && !ct_follower_enter(follower, slice))
        return false;
    if (slice->kind != CT_SLICE_STEPS)
        return !follower || ct_follow_event(follower);
    if (!ct_filter_slice(maker->filter, maker->session, slice, &takes, error) ||
        (follower &&
         !(ct_follower_arrive(follower) && ct_within_cut(&maker->within, follower, maker->session) &&
           ct_follower_pass(follower))))
        return false;
    struct ct_thread_view thread = ct_thread_of(&slice->place);
    uint64_t after = maker->instructions + slice->end - slice->first;
    uint64_t latest = ct_session_is_timed(maker->session)
                          ? ct_clock_read(&slice->clocks[CT_METER_TIME], slice->end)
                          : after;
    takes = takes && (!follower || ct_is_within(&maker->within, follower)) &&
            ct_filter_thread(maker->filter, &thread) &&
            (latest >= maker->sink->from || ct_wants_row(maker->sink, latest));
    bool done = !takes || give_ranges(maker, slice, error);
    maker->instructions = after;
    return done;
}

bool ct_make_range_rows(struct ct_row_sink *sink, const struct ct_filter *filter, struct ct_error *error)
{
    struct ct_session_options options = {.any_clock = true, .need = ct_filter_need(filter, false)};
    if (!ct_filter_has_calls(filter) && ct_trace_has_times(sink->trace)) {
        options.need.from = CT_MAX(options.need.from, sink->from);
        sink->beyond = sink->from;
        sink->can_skip = true;
    }
    struct range_maker maker = {sink, filter, .within.filter = filter,
                                .session = ct_session_open(sink->trace, &options, error)};
    bool done = maker.session &&
                (!ct_filter_has_calls(filter) ||
                 ct_follower_init(&maker.follower, maker.session, sink->trace->options.jobs,
                                  &(struct ct_follower_options){.stacks = true}, error)) &&
                ct_session_run(maker.session, take_slice, &maker, error);
    ct_session_close(maker.session);
    ct_follower_clear(&maker.follower);
    ct_within_clear(&maker.within);
    return done;
}
