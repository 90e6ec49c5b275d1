/* Most steps are only counted, and each distinct one is turned into runs and edges once. Those at either end
 * of a slice depend on their neighbours, so they are walked. */
#include "engine/tally.h"

#include "base/pages.h"
#include "flow/graph.h"

/* What has run since the last finished run. */
struct trail {
    const struct ct_space *space;
    int32_t tid;
    uint32_t group;
    uint64_t run_start;
    struct ct_range latest; /* it has no instructions if nothing has */
};

struct step_counts {
    struct ct_graph *graph;
    uint64_t *counts; /* by token */
    uint32_t *groups; /* that each count is of */
    uint64_t *range_counts;
};

#define COUNTS_SIZE (CT_MAX_STEPS * (sizeof(uint64_t) + sizeof(uint32_t)))
#define RANGE_COUNTS_SIZE (CT_MAX_RANGES * sizeof(uint64_t))

/* A run, with what came next. */
struct hop {
    const struct ct_space *space;
    uint64_t first, last;
    uint64_t to; /* where execution went on, or 0 */
    uint64_t count;
    uint32_t group;
    uint8_t isa, flags;
};

/* Many steps share each hop. Adding up recent ones here spares the sink most of its work. */
enum { RECENT_BITS = 12 };

struct tally {
    const struct ct_tally_sink *sink;
    struct ct_error *error;
    const struct ct_tally_options *options;
    CT_VEC(struct trail) trails; /* by lane */
    CT_VEC(struct step_counts) graphs;
    struct hop recent[1 << RECENT_BITS];
};

static bool pass_on(const struct tally *tally, const struct hop *hop)
{
    const struct ct_tally_sink *sink = tally->sink;
    bool is_edge = (hop->flags & (CT_IS_TAKEN | CT_IS_EXCEPTION_RETURN)) == CT_IS_TAKEN &&
                   (hop->to || (tally->options->open_edges && hop->flags & CT_IS_INDIRECT));
    bool ends_untaken = hop->flags & CT_IS_SKIPPED && hop->flags & CT_IS_BRANCH;
    struct ct_run_count run = {hop->space, hop->first,   hop->last, hop->count,
                               hop->isa,   ends_untaken, hop->group};
    struct ct_edge_count edge = {hop->space, hop->last, hop->to, hop->count, hop->flags, hop->group};
    return !hop->count || hop->group == CT_NO_GROUP ||
           (sink->run(sink->context, &run, tally->error) &&
            (!is_edge || sink->edge(sink->context, &edge, tally->error)));
}

/* Counts the run from FIRST to the end of LAST, after which execution went on at NEXT. */
static inline bool add_hop(struct tally *tally, const struct ct_space *space, uint64_t first,
                           const struct ct_range *last, uint64_t next, uint64_t count, uint32_t group)
{
    struct hop hop = {space, first, ct_range_last(last), next, count, group, last->isa, last->flags};
    uint64_t hash =
        ((first + (uintptr_t)space + group) * 31 + (hop.last << 9) + (hop.to << 19)) * 0x9e3779b97f4a7c15ULL;
    struct hop *slot = &tally->recent[hash >> (64 - RECENT_BITS)];
    if (slot->first == first && slot->last == hop.last && slot->to == hop.to && slot->space == space &&
        slot->isa == hop.isa && slot->flags == hop.flags && slot->group == group) {
        slot->count += count;
        return true;
    }
    bool done = pass_on(tally, slot);
    *slot = hop;
    return done;
}

/* Ends the trail where execution went on at NEXT, or with 0 where that is not known. */
static bool end_trail(struct tally *tally, struct trail *trail, uint64_t next)
{
    bool done = !trail->latest.instructions ||
                add_hop(tally, trail->space, trail->run_start, &trail->latest, next, 1, trail->group);
    trail->latest.instructions = 0;
    return done;
}

static bool walk_step(struct tally *tally, struct trail *trail, const struct ct_graph *graph, uint32_t token)
{
    const struct ct_step *step = &graph->steps[token];
    for (uint32_t i = 0; i < step->range_count; i++) {
        uint32_t number = graph->paths[step->first + i];
        const struct ct_range *range = &graph->ranges[number];
        const struct ct_range *latest = &trail->latest;
        if ((latest->flags & CT_IS_TAKEN || ct_range_end(latest) != range->start) &&
            !end_trail(tally, trail, range->start))
            return false;
        if (!latest->instructions)
            trail->run_start = range->start;
        trail->space = graph->blocks[graph->ends[number].from].at.space;
        trail->latest = *range;
    }
    return true;
}

/* Makes the trail that of the run which TOKEN is in, up to its start. */
static void resume_trail(struct trail *trail, const struct ct_graph *graph, uint32_t token)
{
    uint32_t first = graph->paths[graph->steps[token].first];
    trail->run_start = ct_block_run_start(&graph->blocks[graph->ends[first].from]);
    trail->latest = (struct ct_range){.start = graph->ranges[first].start, .instructions = 1};
}

/* Counts the run that ends in a range, if it ends in a taken branch, which went to the block TO. */
static bool report_range(struct tally *tally, const struct ct_graph *graph, uint32_t number, uint32_t to,
                         uint64_t count, uint32_t group)
{
    const struct ct_range *range = &graph->ranges[number];
    const struct ct_block *from = &graph->blocks[graph->ends[number].from];
    return !(range->flags & CT_IS_TAKEN) || add_hop(tally, from->at.space, ct_block_run_start(from), range,
                                                    graph->blocks[to].at.address, count, group);
}

/* Only the last range can lead to different places. Without groups, the others are added up first. */
static bool report_step(struct tally *tally, const struct step_counts *steps, uint32_t token)
{
    const struct ct_graph *graph = steps->graph;
    const uint32_t *path = &graph->paths[graph->steps[token].first],
                   *end = path + graph->steps[token].range_count;
    uint64_t count = steps->counts[token];
    uint32_t group = tally->options->group ? steps->groups[token] : 0;
    if (!graph->ends[end[-1]].to && !report_range(tally, graph, *--end, graph->targets[token], count, group))
        return false;
    for (; !tally->options->group && path < end; path++)
        steps->range_counts[*path] += count;
    for (; path < end; path++)
        if (!report_range(tally, graph, *path, graph->ends[*path].to, count, group))
            return false;
    return true;
}

static bool report_steps(struct tally *tally, const struct step_counts *steps)
{
    const struct ct_graph *graph = steps->graph;
    for (uint32_t token = 1; token < graph->step_count; token++)
        if (steps->counts[token] && !report_step(tally, steps, token))
            return false;
    for (uint32_t range = 1; range < graph->range_count; range++)
        if (steps->range_counts[range] &&
            !report_range(tally, graph, range, graph->ends[range].to, steps->range_counts[range], 0))
            return false;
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
        ct_pages_free(steps->counts, COUNTS_SIZE);
        ct_pages_free(steps->range_counts, RANGE_COUNTS_SIZE);
    }
    tally->graphs.count = kept;
    return succeeding;
}

static struct step_counts *counts_for(struct tally *tally, struct ct_graph *graph)
{
    CT_EACH (steps, tally->graphs)
        if (steps->graph == graph)
            return steps;
    uint64_t *counts = ct_pages_reserve(COUNTS_SIZE, 0),
             *range_counts = ct_pages_reserve(RANGE_COUNTS_SIZE, RANGE_COUNTS_SIZE / 16);
    if (!counts || !range_counts || !CT_RESERVE(tally->graphs, 1)) {
        ct_pages_free(counts, COUNTS_SIZE);
        ct_pages_free(range_counts, RANGE_COUNTS_SIZE);
        ct_fail_memory(tally->error);
        return NULL;
    }
    tally->graphs.items[tally->graphs.count] = (struct step_counts){
        ct_graph_retain(graph), counts, (uint32_t *)(counts + CT_MAX_STEPS), range_counts};
    return &tally->graphs.items[tally->graphs.count++];
}

static bool count_tokens(struct tally *tally, struct ct_graph *graph, const uint32_t *tokens,
                         const uint32_t *end, uint32_t group)
{
    struct step_counts *steps = retire_graphs(tally, false, true) ? counts_for(tally, graph) : NULL;
    if (!steps)
        return false;
    uint64_t *counts = steps->counts;
    for (; !tally->options->group && tokens < end; tokens++)
        counts[*tokens]++;
    for (; tokens < end; tokens++) {
        if (steps->groups[*tokens] != group) {
            if (counts[*tokens] && !report_step(tally, steps, *tokens))
                return false;
            counts[*tokens] = 0;
            steps->groups[*tokens] = group;
        }
        counts[*tokens]++;
    }
    return true;
}

static bool count_steps(struct tally *tally, struct trail *trail, const struct ct_slice *slice)
{
    const uint32_t *token = slice->tokens, *last = token + slice->token_count - 1;
    if (trail->tid != slice->place->tid && !end_trail(tally, trail, 0))
        return false;
    trail->tid = slice->place->tid;
    uint32_t group = 0;
    if (tally->options->group && !tally->options->group(tally->options->context, slice, &group, tally->error))
        return false;
    if (group != trail->group && !end_trail(tally, trail, ct_first_range(slice, *token)->start))
        return false;
    trail->group = group;
    /* The graph knows where runs start only once the slice has taken a branch. */
    for (bool branched = false; !branched && token < last; token++) {
        if (!walk_step(tally, trail, slice->graph, *token))
            return false;
        branched = slice->steps[*token].taken;
    }
    if (token < last) {
        if (trail->latest.flags & CT_IS_TAKEN &&
            !end_trail(tally, trail, ct_first_range(slice, *token)->start))
            return false;
        if (!count_tokens(tally, slice->graph, token, last, group))
            return false;
        resume_trail(trail, slice->graph, *last);
    }
    return walk_step(tally, trail, slice->graph, *last);
}

static bool count_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct tally *tally = context;
    if (!CT_REACH(tally->trails, slice->lane))
        return ct_fail_memory(error);
    struct trail *trail = &tally->trails.items[slice->lane];
    switch (slice->kind) {
    case CT_SLICE_STEPS:
        return count_steps(tally, trail, slice);
    case CT_SLICE_CYCLES:
        return true;
    case CT_SLICE_EXCEPTION: /* one taken at a branch's target says where the branch went */
        return end_trail(tally, trail, slice->exception.return_address);
    default:
        return end_trail(tally, trail, 0);
    }
}

bool ct_tally(struct ct_trace *trace, const struct ct_tally_options *options,
              const struct ct_tally_sink *sink, struct ct_error *error)
{
    if (trace->stored)
        return trace->stored->replay(trace->stored->context, options, sink, error);
    struct ct_session_options session = {.timeless = !options->group,
                                         .keeps_runs = true,
                                         .shard = options->shard,
                                         .shard_count = options->shard_count,
                                         .may_be_empty = options->shard_count > 0};
    struct tally *tally = calloc(1, sizeof *tally);
    if (!tally)
        return ct_fail_memory(error);
    tally->sink = sink;
    tally->error = error;
    tally->options = options;
    bool done = retire_graphs(tally, true, ct_each_slice(trace, &session, count_slice, tally, error));
    for (size_t i = 0; done && i < CT_LENGTH(tally->recent); i++)
        done = pass_on(tally, &tally->recent[i]);
    free(tally->trails.items);
    free(tally->graphs.items);
    free(tally);
    return done;
}
