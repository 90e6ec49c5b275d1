#include "analysis/stacks/visit_plans.h"

#include "analysis/samples/branch_flags.h"
#include "analysis/stacks/follower.h"
#include "flow/graph.h"

enum {
    MOST_VISITS = 1 << 20, /* of one graph; past it, planning starts again */
    MERGE_REACH = 32,      /* how far back a visit looks for one of the same frame */
};

static void release(struct ct_graph_plans *plans)
{
    ct_graph_release(plans->graph);
    free(plans->by_token);
    free(plans->visits.items);
}

void ct_plans_clear(struct ct_plans *plans)
{
    CT_EACH (known, plans->graphs)
        release(known);
    free(plans->graphs.items);
}

struct ct_graph_plans *ct_plans_for(struct ct_plans *plans, struct ct_graph *graph)
{
    CT_EACH (known, plans->graphs) {
        if (known->graph != graph)
            continue;
        if (known->visits.count > MOST_VISITS) {
            memset(known->by_token, 0, CT_MAX_STEPS * sizeof *known->by_token);
            known->visits.count = 0;
        }
        return known;
    }
    size_t kept = 0;
    CT_EACH (known, plans->graphs) {
        if (atomic_load(&known->graph->references) > 1)
            plans->graphs.items[kept++] = *known;
        else
            release(known);
    }
    plans->graphs.count = kept;
    struct ct_plan *by_token = CT_RESERVE(plans->graphs, 1) ? calloc(CT_MAX_STEPS, sizeof *by_token) : NULL;
    if (!by_token)
        return NULL;
    plans->graphs.items[kept] =
        (struct ct_graph_plans){.graph = ct_graph_retain(graph), .by_token = by_token};
    return &plans->graphs.items[plans->graphs.count++];
}

struct planner {
    struct ct_graph_plans *plans;
    struct ct_frames *frames;
    const struct ct_space *space;
    size_t stretch;      /* the first of the visits that are in one function, with no branch between them */
    struct ct_site site; /* of the last visit */
};

/* Makes the last visit one to the frame at ADDRESS. */
static bool move_to(struct planner *planner, uint64_t address)
{
    struct ct_graph_plans *plans = planner->plans;
    const struct ct_site *site = ct_frames_find(planner->frames, planner->space, address);
    if (!site || !CT_RESERVE(plans->visits, 1))
        return false;
    planner->site = *site;
    struct ct_planned_visit *end = plans->visits.items + plans->visits.count;
    size_t count = CT_MIN(plans->visits.count - planner->stretch, MERGE_REACH);
    struct ct_visit visit = ct_visit_to(planner->frames, site);
    if (count && visit.is_vague && end[-1].visit.function == visit.function)
        return true;
    if (count && end[-1].visit.function != visit.function) {
        planner->stretch = plans->visits.count;
        count = 0;
    }
    for (struct ct_planned_visit *earlier = end - count; earlier < end; earlier++) {
        struct ct_visit same = earlier->visit, *last = &end[-1].visit;
        if (same.frame != site->frame)
            continue;
        earlier->visit.frame = last->frame;
        earlier->visit.instructions = last->instructions;
        last->frame = same.frame;
        last->instructions = same.instructions;
        return true;
    }
    *end = (struct ct_planned_visit){.visit = visit};
    plans->visits.count++;
    return true;
}

static bool add_range(struct planner *planner, const struct ct_range *range)
{
    struct ct_graph_plans *plans = planner->plans;
    const struct ct_site *site = &planner->site;
    uint64_t address = range->start;
    for (uint32_t left = range->instructions, count; left > 0; left -= count) {
        if ((address < site->start || address >= site->end) && !move_to(planner, address))
            return false;
        count = left;
        if (ct_range_last(range) >= site->end) {
            uint64_t inside = ct_step_instructions(planner->space, range->isa, &address, site->end);
            count = (uint32_t)CT_MIN(CT_MAX(inside, 1), left);
        }
        plans->visits.items[plans->visits.count - 1].visit.instructions += count;
    }
    return true;
}

static void add_branch(struct planner *planner, const struct ct_range *range, uint64_t target)
{
    struct ct_planned_visit *last = &planner->plans->visits.items[planner->plans->visits.count - 1];
    last->flags = ct_range_flags[range->flags & ~CT_IS_SKIPPED];
    last->visit.returns = last->flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
    last->source_size = range->last_size;
    last->source = ct_range_last(range);
    last->target = target;
    planner->stretch = planner->plans->visits.count;
    planner->site.end = 0;
}

bool ct_make_plan(struct ct_graph_plans *plans, struct ct_frames *frames, const struct ct_slice *slice,
                  uint32_t token)
{
    size_t first = plans->visits.count;
    struct planner planner = {
        .plans = plans, .frames = frames, .space = slice->place->space, .stretch = first};
    const struct ct_step *step = &slice->steps[token];
    for (uint32_t i = 0; i < step->range_count; i++) {
        const struct ct_range *range = ct_step_range(slice, step, i);
        if (!add_range(&planner, range))
            return false;
        if (ct_may_change_stack(range))
            add_branch(&planner, range,
                       i + 1 < step->range_count ? ct_step_range(slice, step, i + 1)->start : 0);
    }
    plans->by_token[token] =
        (struct ct_plan){ct_first_range(slice, token)->start, (uint32_t)first, (uint32_t)plans->visits.count};
    return plans->visits.count <= UINT32_MAX;
}
