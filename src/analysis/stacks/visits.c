#include "analysis/stacks/follower.h"
#include "analysis/stacks/visit_plans.h"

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

static inline bool add(struct walker *walker, const struct ct_visit *visit, const struct ct_run *branch)
{
    struct ct_visit *added = &walker->visits[walker->count++];
    *added = *visit;
    added->pops = branch->pops;
    added->pushes = branch->pushes;
    return walker->count < CT_LENGTH(walker->visits) || flush(walker);
}

/* The follower's runs are exceptions, the ends of trace, and slices' last
 * branches. */
static bool take_event(void *context, const struct ct_walk_event *event, struct ct_error *error)
{
    struct walker *walker = context;
    if (event->kind != CT_WALK_RUNS)
        return flush(walker) && walker->visit(walker->context, event, error);
    for (const struct ct_run *run = event->runs; run < event->runs + event->run_count; run++) {
        struct ct_visit visit = {0};
        if (run->pushes) {
            const struct ct_site *site = ct_frames_find(walker->frames, event->place->space, run->source);
            if (!site)
                return ct_fail_memory(error);
            visit = ct_visit_to(walker->frames, site);
        }
        visit.restores = run->restores;
        visit.begins = run->flags & CT_FLAG_TRACE_BEGIN;
        visit.ends = run->flags & CT_FLAG_TRACE_END;
        visit.returns = run->flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
        bool matters = run->pushes || run->pops || visit.begins || visit.ends ||
                       (run->flags & CT_FLAG_RETURN && !(run->flags & CT_FLAG_MAY_BE_JUMP));
        if (matters && !add(walker, &visit, run))
            return false;
    }
    return flush(walker);
}

/* NEXT is the plan of the following step, or NULL at the end of a slice. A visit that goes on in that step
 * leaves its instructions in CARRIED. */
static inline bool follow_plan(struct walker *walker, const struct ct_planned_visit *all, struct ct_plan plan,
                               const struct ct_plan *next, uint32_t *carried)
{
    for (const struct ct_planned_visit *planned = all + plan.first; planned < all + plan.end; planned++) {
        struct ct_visit visit = planned->visit;
        struct ct_run branch = {.source = planned->source,
                                .target = planned->target,
                                .flags = planned->flags,
                                .source_size = planned->source_size};
        visit.instructions += *carried;
        *carried = 0;
        if (planned + 1 == all + plan.end && next) {
            branch.target = next->start;
            const struct ct_visit *following = &all[next->first].visit;
            if ((!branch.flags || branch.flags & CT_FLAG_MAY_BE_JUMP) && following->frame == visit.frame &&
                !visit.is_entry && !following->is_entry && visit.instructions < UINT32_MAX / 2) {
                *carried = visit.instructions;
                break;
            }
        }
        if (!branch.target)
            visit.returns = false;
        else if (branch.flags && !ct_follow_stack(&walker->follower, &branch))
            return false;
        if (!add(walker, &visit, &branch))
            return false;
    }
    return true;
}

static bool follow_steps(struct walker *walker, const struct ct_slice *slice, struct ct_error *error)
{
    struct ct_graph_plans *plans = ct_plans_for(&walker->plans, slice->graph);
    if (!plans)
        return ct_fail_memory(error);
    const uint32_t *token = slice->tokens, *last = token + slice->token_count - 1;
    for (const uint32_t *each = token; each <= last; each++)
        if (!plans->by_token[*each].end && !ct_make_plan(plans, walker->frames, slice, *each))
            return ct_fail_memory(error);
    if (!ct_follower_begin_steps(&walker->follower, token))
        return false;
    for (uint32_t carried = 0; token <= last; token++)
        if (!follow_plan(walker, plans->visits.items, plans->by_token[*token],
                         token < last ? &plans->by_token[token[1]] : NULL, &carried))
            return false;
    return ct_follower_end_steps(&walker->follower, slice->tokens, last + 1) && flush(walker);
}

static bool follow_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct walker *walker = context;
    return ct_follower_enter(&walker->follower, slice) &&
           (slice->kind == CT_SLICE_STEPS
                ? follow_steps(walker, slice, error)
                : ct_follow_event(&walker->follower) && ct_follower_flush(&walker->follower));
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
