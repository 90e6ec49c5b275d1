#include "analysis/branch_flags.h"
#include "analysis/follower.h"
#include "analysis/visit_plans.h"

struct walker {
    struct ct_follower follower;
    struct ct_frames *frames;
    struct ct_plans plans;
    ct_walk_visitor *visit;
    void *context;
    size_t count;
    struct ct_visit visits[512];
};

/* Passes on the visits so far, which are of the lane's place. */
static bool flush(struct walker *walker)
{
    const struct ct_follower *follower = &walker->follower;
    struct ct_walk_event event = {
        .kind = CT_WALK_VISITS,
        .lane = follower->slice->lane,
        .thread = follower->lane->thread->number,
        .time = follower->slice->time,
        .moment = follower->slice->moment,
        .place = &follower->lane->place,
        .visits = walker->visits,
        .visit_count = walker->count,
    };
    walker->count = 0;
    return !event.visit_count || walker->visit(walker->context, &event, follower->error);
}

static inline bool add(struct walker *walker, struct ct_visit visit, const struct ct_run *branch)
{
    visit.pops = branch->pops;
    visit.pushes = branch->pushes;
    visit.returns = branch->flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
    walker->visits[walker->count++] = visit;
    return walker->count < CT_LENGTH(walker->visits) || flush(walker);
}

/* The follower's runs have no instructions: they are exceptions, the ends of trace, and slices' last
 * branches. */
static bool take_event(void *context, const struct ct_walk_event *event, struct ct_error *error)
{
    struct walker *walker = context;
    if (event->kind != CT_WALK_RUNS)
        return flush(walker) && walker->visit(walker->context, event, error);
    for (const struct ct_run *run = event->runs; run < event->runs + event->run_count; run++) {
        struct ct_visit visit = {
            .frame = CT_NONE,
            .begins = run->flags & CT_FLAG_TRACE_BEGIN,
            .ends = run->flags & CT_FLAG_TRACE_END,
        };
        if (run->pushes) {
            const struct ct_site *site = ct_frames_find(walker->frames, event->place->space, run->source);
            if (!site)
                return ct_fail_memory(error);
            visit.frame = site->frame;
            visit.is_entry = site->is_entry;
        }
        bool matters = run->pushes || run->pops || visit.begins || visit.ends || run->flags & CT_FLAG_RETURN;
        if (matters && !add(walker, visit, run))
            return false;
    }
    return flush(walker);
}

/* NEXT is the token that follows, or NULL. */
static inline bool follow_plan(struct walker *walker, const struct ct_graph_plans *plans, struct ct_plan plan,
                               const uint32_t *next)
{
    const struct ct_slice *slice = walker->follower.slice;
    const struct ct_planned_visit *planned = plans->visits.items + plan.first;
    for (const struct ct_planned_visit *end = plans->visits.items + plan.end; planned < end; planned++) {
        struct ct_run branch = {
            .source = planned->source, .target = planned->target, .source_size = planned->source_size};
        if (planned->flags && (branch.target || next)) {
            branch.flags = ct_range_flags[planned->flags & ~CT_IS_SKIPPED];
            if (!branch.target)
                branch.target = slice->ranges[slice->steps[*next].first_range].start;
            if (!ct_follow_stack(&walker->follower, &branch))
                return false;
        }
        if (!add(walker, planned->visit, &branch))
            return false;
    }
    return true;
}

static bool follow_steps(struct walker *walker, const struct ct_slice *slice, struct ct_error *error)
{
    struct ct_graph_plans *plans = ct_plans_for(&walker->plans, slice->graph);
    if (!plans)
        return ct_fail_memory(error);
    if (!ct_follower_begin_steps(&walker->follower))
        return false;
    for (const uint32_t *token = slice->tokens, *last = token + slice->token_count - 1; token <= last;
         token++) {
        if (!plans->by_token[*token].end && !ct_make_plan(plans, walker->frames, slice, *token))
            return ct_fail_memory(error);
        if (!follow_plan(walker, plans, plans->by_token[*token], token < last ? token + 1 : NULL))
            return false;
    }
    ct_follower_end_steps(&walker->follower);
    return flush(walker);
}

static bool follow_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct walker *walker = context;
    if (slice->kind != CT_SLICE_STEPS)
        return ct_follow(&walker->follower, slice);
    return ct_follower_enter(&walker->follower, slice) && follow_steps(walker, slice, error);
}

bool ct_walk_visits(struct ct_trace *trace, const struct ct_session_options *options,
                    struct ct_frames *frames, ct_walk_visitor *visit, void *context, struct ct_error *error)
{
    struct walker walker = {
        .follower =
            {.options = {.stacks = true, .resume_stacks = true, .visit = take_event, .context = &walker},
             .error = error},
        .frames = frames,
        .visit = visit,
        .context = context,
    };
    bool done = ct_each_slice(trace, options, follow_slice, &walker, error);
    ct_follower_free(&walker.follower);
    ct_plans_clear(&walker.plans);
    return done;
}
