/* The graph's storage. walks.c works out what goes into it. */
#include "code/graph.h"

#include <stdlib.h>
#include <string.h>

/* These bound a graph's memory. Pages that are never used cost nothing. */
enum {
    FIRST_LINK_BITS = 10,
    MAX_LINKS = CT_MAX_STEPS,
    MAX_BLOCKS = 1 << 18,

    MAX_RANGES = 1 << 20,
    SPARE = 16, /* links and steps that one packet may add to a full graph */
};

static struct ct_link *allocate_links(unsigned bits)
{
    size_t size = sizeof(struct ct_link) << bits;
    struct ct_link *links = aligned_alloc(64, size);
    return links ? memset(links, 0, size) : NULL;
}

struct ct_graph *ct_graph_create(struct ct_graph_options options)
{
    struct ct_graph *graph = malloc(sizeof *graph);
    if (!graph)
        return NULL;
    *graph = (struct ct_graph){
        .links = allocate_links(FIRST_LINK_BITS),
        .link_shift = 64 - FIRST_LINK_BITS,
        .blocks = {.key_size = offsetof(struct ct_block, scan), .entry_size = sizeof(struct ct_block)},
        .steps = malloc(CT_MAX_STEPS * sizeof *graph->steps),
        .ends = options.keeps_runs ? malloc(CT_MAX_STEPS * sizeof *graph->ends) : NULL,
        .ranges = malloc((MAX_RANGES + 2 * CT_MAX_STEP_RANGES) * sizeof *graph->ranges),
        .step_count = 1,
        .options = options,
        .references = 1,
    };
    if (!graph->links || !graph->steps || !graph->ranges || (options.keeps_runs && !graph->ends)) {
        ct_graph_release(graph);
        return NULL;
    }
    graph->steps[0] = graph->steps[1] = (struct ct_step){0};
    return graph;
}

void ct_graph_release(struct ct_graph *graph)
{
    if (!graph || atomic_fetch_sub(&graph->references, 1) > 1)
        return;
    free(graph->links);
    ct_table_clear(&graph->blocks);
    free(graph->steps);
    free(graph->ends);
    free(graph->ranges);
    free(graph);
}

uint32_t ct_graph_continue(struct ct_graph *graph, const struct ct_location *at, uint64_t run_start)
{
    struct ct_block key;
    key.at = *at;
    key.run_start = graph->options.keeps_runs ? run_start : 0;
    const struct ct_block *block = ct_table_add(&graph->blocks, &key, NULL);
    graph->failed |= !block;
    return block ? (uint32_t)(block - ct_graph_block(graph, 1)) + 1 : 0;
}

uint32_t ct_graph_enter(struct ct_graph *graph, const struct ct_location *at)
{
    return ct_graph_continue(graph, at, at->address);
}

/* The step under construction is the one past the last. */
void ct_graph_extend(struct ct_graph *graph, const struct ct_range *range)
{
    struct ct_step *step = &graph->steps[graph->step_count];
    graph->ranges[graph->range_count + step->range_count++] = *range;
    step->instructions += range->instructions;
    if (range->flags & CT_IS_TAKEN) {
        step->taken++;
        if (range->flags & (CT_IS_CALL | CT_IS_INDIRECT))
            step->calls_and_indirects++;
    }
}

static uint32_t name_step(struct ct_graph *graph)
{
    graph->steps[graph->step_count + 1] = (struct ct_step){0};
    return graph->step_count++;
}

void ct_graph_finish(struct ct_graph *graph, uint64_t target, struct ct_link *link)
{
    struct ct_step *step = &graph->steps[graph->step_count];
    if (graph->failed)
        link->outcome = CT_MISMATCH;
    if (link->outcome & CT_MISMATCH)
        *step = (struct ct_step){0};
    if (!step->range_count)
        return;
    step->first_range = graph->range_count;
    graph->range_count += step->range_count;
    link->instructions = step->instructions;
    link->taken = step->taken;
    link->token = name_step(graph);
    const struct ct_block *from = ct_graph_block(graph, link->from);
    if (graph->ends)
        graph->ends[link->token] = (struct ct_step_ends){from->at.space, from->run_start, target};
}

/* The link's slot, or the free one where it belongs. */
static struct ct_link *probe(const struct ct_graph *graph, struct ct_link *slot, uint32_t from,
                             uint32_t question, uint64_t argument)
{
    const struct ct_link *last = &graph->links[UINT64_MAX >> graph->link_shift];
    while (slot->from && !ct_link_is(slot, from, question, argument))
        slot = slot == last ? graph->links : slot + 1;
    return slot;
}

const struct ct_link *ct_graph_find(struct ct_graph *graph, uint32_t from, uint32_t question,
                                    uint64_t argument)
{
    struct ct_link *home = ct_link_home(graph->links, graph->link_shift, from, question, argument);
    struct ct_link *slot = probe(graph, home, from, question, argument);
    if (!slot->from)
        return NULL;
    /* Moving it home lets the links in use be found at the first try. */
    struct ct_link found = *slot;
    *slot = *home;
    *home = found;
    return home;
}

static struct ct_link *place(struct ct_graph *graph, const struct ct_link *link)
{
    struct ct_link *home =
        ct_link_home(graph->links, graph->link_shift, link->from, link->question, link->argument);
    struct ct_link *slot = probe(graph, home, link->from, link->question, link->argument);
    *slot = *link;
    return slot;
}

static bool grow_links(struct ct_graph *graph)
{
    struct ct_link *old = graph->links, *larger = allocate_links(65 - graph->link_shift);
    if (!larger)
        return false;
    size_t last = UINT64_MAX >> graph->link_shift;
    graph->links = larger;
    graph->link_shift--;
    for (size_t i = 0; i <= last; i++)
        if (old[i].from)
            place(graph, &old[i]);
    free(old);
    return true;
}

const struct ct_link *ct_graph_add(struct ct_graph *graph, const struct ct_link *link)
{
    static const struct ct_link failure = {.outcome = CT_MISMATCH};
    graph->link_count++;
    graph->full = graph->link_count + SPARE > MAX_LINKS || graph->blocks.count > MAX_BLOCKS ||
                  graph->range_count > MAX_RANGES;
    if (graph->link_count - 1 > UINT64_MAX >> graph->link_shift >> 1 && !grow_links(graph))
        graph->failed = true;
    return graph->failed ? &failure : place(graph, link);
}

const struct ct_link *ct_graph_jump(struct ct_graph *graph, uint32_t token, const struct ct_location *target)
{
    uint64_t argument = target->address | (target->isa == CT_ISA_T32);
    const struct ct_link *known =
        ct_link_home(graph->links, graph->link_shift, token, CT_ASK_TARGET, argument);
    if (ct_link_is(known, token, CT_ASK_TARGET, argument) ||
        (known = ct_graph_find(graph, token, CT_ASK_TARGET, argument)))
        return known;
    struct ct_link link = {token, CT_ASK_TARGET, argument, .to = ct_graph_enter(graph, target),
                           .token = token};
    if (graph->ends && !graph->failed) {
        graph->steps[graph->step_count] = graph->steps[token];
        link.token = name_step(graph);
        graph->ends[link.token] = graph->ends[token];
        graph->ends[link.token].target = target->address;
    }
    return ct_graph_add(graph, &link);
}
