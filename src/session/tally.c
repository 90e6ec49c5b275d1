/* Most steps are only counted, and each distinct one is turned into runs and edges once. Those at either end
 * of a slice depend on their neighbours, so they are walked. */
#include "session/tally.h"

#include "code/graph.h"
#include "session/slice.h"

/* What has run since the last finished run. */
struct trail {
    const struct ct_space *space;
    int32_t tid;
    uint64_t run_start;
    struct ct_range latest; /* it has no instructions if nothing has */
};

struct step_counts {
    struct ct_graph *graph;
    uint64_t *counts; /* by token */
    uint32_t last_token;
};

struct tally {
    const struct ct_tally_sink *sink;
    struct ct_error *error;
    CT_VEC(struct trail) trails; /* by lane */
    CT_VEC(struct step_counts) graphs;
};

static bool end_run(const struct tally *tally, const struct trail *trail, uint64_t count)
{
    const struct ct_range *last = &trail->latest;
    struct ct_run_count run = {
        trail->space, trail->run_start, ct_range_last(last),
        count,        last->isa,        last->flags & CT_IS_SKIPPED && last->flags & CT_IS_BRANCH};
    return tally->sink->run(tally->sink->context, &run, tally->error);
}

/* Ends the trail where execution went on at NEXT, or with 0 where that is not known. */
static bool end_trail(const struct tally *tally, struct trail *trail, uint64_t next, uint64_t count)
{
    const struct ct_range *last = &trail->latest;
    if (!last->instructions)
        return true;
    struct ct_edge_count edge = {trail->space, ct_range_last(last), next, count, last->flags};
    bool is_edge = next && last->flags & CT_IS_TAKEN && !(last->flags & CT_IS_EXCEPTION_RETURN);
    bool done = end_run(tally, trail, count) &&
                (!is_edge || tally->sink->edge(tally->sink->context, &edge, tally->error));
    trail->latest.instructions = 0;
    return done;
}

static bool walk_step(const struct tally *tally, struct trail *trail, const struct ct_graph *graph,
                      uint32_t token, uint64_t count)
{
    const struct ct_step *step = &graph->steps[token];
    const struct ct_range *range = &graph->ranges[step->first_range];
    for (const struct ct_range *end = range + step->range_count; range < end; range++) {
        const struct ct_range *latest = &trail->latest;
        if ((latest->flags & CT_IS_TAKEN || ct_range_end(latest) != range->start) &&
            !end_trail(tally, trail, range->start, count))
            return false;
        if (!latest->instructions)
            trail->run_start = range->start;
        trail->space = graph->ends[token].space;
        trail->latest = *range;
    }
    return true;
}

/* Makes the trail that of the run which TOKEN is in, up to its start. */
static void resume_trail(struct trail *trail, const struct ct_graph *graph, uint32_t token)
{
    uint64_t start = graph->ranges[graph->steps[token].first_range].start;
    trail->run_start = graph->ends[token].run_start;
    trail->latest = (struct ct_range){.start = start, .instructions = 1};
}

static bool report_steps(const struct tally *tally, const struct step_counts *steps)
{
    const struct ct_graph *graph = steps->graph;
    for (uint32_t token = 1; token <= steps->last_token; token++) {
        uint64_t count = steps->counts[token];
        if (!count || !graph->steps[token].taken)
            continue;
        struct trail trail;
        resume_trail(&trail, graph, token);
        if (!walk_step(tally, &trail, graph, token, count) ||
            (trail.latest.flags & CT_IS_TAKEN && !end_trail(tally, &trail, graph->ends[token].target, count)))
            return false;
    }
    return true;
}

/* Reports the graphs that no decoder uses any more, or all of them. After a failure it only frees them. */
static bool retire_graphs(struct tally *tally, bool all, bool succeeding)
{
    size_t kept = 0;
    CT_EACH (steps, tally->graphs) {
        if (!all && atomic_load(&steps->graph->references) > 1) {
            tally->graphs.items[kept++] = *steps;
            continue;
        }
        succeeding = succeeding && report_steps(tally, steps);
        ct_graph_release(steps->graph);
        free(steps->counts);
    }
    tally->graphs.count = kept;
    return succeeding;
}

static struct step_counts *counts_for(struct tally *tally, struct ct_graph *graph)
{
    CT_EACH (steps, tally->graphs)
        if (steps->graph == graph)
            return steps;
    uint64_t *counts = CT_RESERVE(tally->graphs, 1) ? calloc(CT_MAX_STEPS, sizeof *counts) : NULL;
    if (!counts) {
        ct_fail_memory(tally->error);
        return NULL;
    }
    tally->graphs.items[tally->graphs.count] = (struct step_counts){ct_graph_retain(graph), counts, 0};
    return &tally->graphs.items[tally->graphs.count++];
}

static bool count_tokens(struct tally *tally, struct ct_graph *graph, const uint32_t *tokens,
                         const uint32_t *end)
{
    struct step_counts *steps = retire_graphs(tally, false, true) ? counts_for(tally, graph) : NULL;
    if (!steps)
        return false;
    uint64_t *counts = steps->counts;
    uint32_t last_token = steps->last_token;
    for (; tokens < end; tokens++) {
        counts[*tokens]++;
        last_token = CT_MAX(last_token, *tokens);
    }
    steps->last_token = last_token;
    return true;
}

static bool count_steps(struct tally *tally, struct trail *trail, const struct ct_slice *slice)
{
    const uint32_t *token = slice->tokens, *last = token + slice->token_count - 1;
    if (trail->tid != slice->place->tid && !end_trail(tally, trail, 0, 1))
        return false;
    trail->tid = slice->place->tid;
    /* The graph knows where runs start only once the slice has taken a branch. */
    for (bool branched = false; !branched && token < last; token++) {
        if (!walk_step(tally, trail, slice->graph, *token, 1))
            return false;
        branched = slice->steps[*token].taken;
    }
    if (token < last) {
        if (trail->latest.flags & CT_IS_TAKEN &&
            !end_trail(tally, trail, slice->ranges[slice->steps[*token].first_range].start, 1))
            return false;
        if (!count_tokens(tally, slice->graph, token, last))
            return false;
        resume_trail(trail, slice->graph, *last);
    }
    return walk_step(tally, trail, slice->graph, *last, 1);
}

static bool count_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct tally *tally = context;
    while (tally->trails.count <= slice->lane)
        if (!CT_PUSH(tally->trails, (struct trail){0}))
            return ct_fail_memory(error);
    struct trail *trail = &tally->trails.items[slice->lane];
    switch (slice->kind) {
    case CT_SLICE_STEPS:
        return count_steps(tally, trail, slice);
    case CT_SLICE_CYCLES:
    case CT_SLICE_INSTRUMENTATION:
        return true;
    case CT_SLICE_EXCEPTION: /* one taken at a branch's target says where the branch went */
        return end_trail(tally, trail, slice->exception.return_address, 1);
    default:
        return end_trail(tally, trail, 0, 1);
    }
}

bool ct_tally(struct ct_trace *trace, const struct ct_tally_options *options,
              const struct ct_tally_sink *sink, struct ct_error *error)
{
    struct ct_session_options session = {.timeless = true,
                                         .keeps_runs = true,
                                         .shard = options->shard,
                                         .shard_count = options->shard_count,
                                         .may_be_empty = options->shard_count > 0};
    struct tally tally = {.sink = sink, .error = error};
    bool done = retire_graphs(&tally, true, ct_each_slice(trace, &session, count_slice, &tally, error));
    free(tally.trails.items);
    free(tally.graphs.items);
    return done;
}
