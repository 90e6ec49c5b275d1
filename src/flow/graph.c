/* The graph's storage. walks.c works out what goes into it. */
#include "flow/graph.h"

#include "base/pages.h"
#include "base/vec.h"

#include <stdlib.h>
#include <string.h>

/* These bound a graph's memory. */
enum {
    FIRST_LINK_HASHES = 1 << 15,
    MAX_LINKS = CT_MAX_STEPS,
    MAX_BLOCKS = 3 << 16,
    MAX_PATH_LENGTH = 1 << 21,
    BLOCK_HASH_BITS = 17,
    BLOCK_NUMBER_BITS = 19,
    SPARE = 16,                            /* links and steps that one packet may add to a full graph */
    SPARE_RANGES = 2 * CT_MAX_STEP_RANGES, /* and ranges, or blocks */
    SMALL_ARRAY = 128 << 10,
};

#define LINKS_SIZE(hashes) (((hashes) + MAX_BLOCKS + SPARE_RANGES + MAX_LINKS) * sizeof(struct ct_link))
#define HASH_SIZE (sizeof(uint32_t) << BLOCK_HASH_BITS)
#define BLOCKS_SIZE (HASH_SIZE + (MAX_BLOCKS + SPARE_RANGES) * sizeof(struct ct_block))
#define STEPS_SIZE (CT_MAX_STEPS * sizeof(struct ct_step))
#define PATHS_SIZE ((MAX_PATH_LENGTH + SPARE_RANGES) * sizeof(uint32_t))
#define RANGES_SIZE (CT_MAX_RANGES * sizeof(struct ct_range))
#define ENDS_SIZE (CT_MAX_RANGES * sizeof(struct ct_range_ends))
#define TARGETS_SIZE (CT_MAX_STEPS * sizeof(uint32_t))

struct ct_graph *ct_graph_create(struct ct_graph_options options)
{
    struct ct_graph *graph = malloc(sizeof *graph);
    if (!graph)
        return NULL;
    *graph = (struct ct_graph){
        .links = ct_pages_reserve(LINKS_SIZE(FIRST_LINK_HASHES), 0),
        .link_mask = FIRST_LINK_HASHES - 1,
        .newest_blocks = ct_pages_reserve(BLOCKS_SIZE, 0),
        .steps = ct_pages_reserve(STEPS_SIZE, SMALL_ARRAY),
        .ends = options.keeps_runs ? ct_pages_reserve(ENDS_SIZE, SMALL_ARRAY) : NULL,
        .ranges = ct_pages_reserve(RANGES_SIZE, SMALL_ARRAY),
        .paths = ct_pages_reserve(PATHS_SIZE, SMALL_ARRAY),
        .targets = options.keeps_runs ? ct_pages_reserve(TARGETS_SIZE, TARGETS_SIZE) : NULL,
        .range_count = 1,
        .block_count = 1,
        .step_count = 1,
        .options = options,
        .references = 1,
    };
    if (!graph->links || !graph->newest_blocks || !graph->steps || !graph->ranges || !graph->paths ||
        (options.keeps_runs && !(graph->ends && graph->targets))) {
        ct_graph_release(graph);
        return NULL;
    }
    graph->links_end = graph->links;
    graph->blocks = (struct ct_block *)(graph->newest_blocks + (1 << BLOCK_HASH_BITS));
    return graph;
}

void ct_graph_release(struct ct_graph *graph)
{
    if (!graph || atomic_fetch_sub(&graph->references, 1) > 1)
        return;
    ct_pages_free(graph->links, LINKS_SIZE(graph->link_mask + 1));
    ct_pages_free(graph->newest_blocks, BLOCKS_SIZE);
    ct_pages_free(graph->steps, STEPS_SIZE);
    ct_pages_free(graph->ends, ENDS_SIZE);
    ct_pages_free(graph->ranges, RANGES_SIZE);
    ct_pages_free(graph->paths, PATHS_SIZE);
    ct_pages_free(graph->targets, TARGETS_SIZE);
    free(graph);
}

void ct_graph_abandon(struct ct_graph *graph)
{
    ct_pages_free(graph->links, LINKS_SIZE(graph->link_mask + 1));
    graph->links = NULL;
    ct_graph_release(graph);
}

/* The hash keeps neighbouring code together, for the cache. */
uint32_t ct_graph_continue(struct ct_graph *graph, const struct ct_location *at, uint64_t run_start)
{
    uint32_t run_length = graph->options.keeps_runs ? (uint32_t)(at->address - run_start) : 0;
    uint64_t page =
        (at->address >> 12 ^ (uintptr_t)at->space << 20 ^ (uint64_t)run_length << 40) * 0x9e3779b97f4a7c15ULL;
    uint32_t *newest = &graph->newest_blocks[((page >> (64 - BLOCK_HASH_BITS)) + (at->address >> 2)) %
                                             (1 << BLOCK_HASH_BITS)];
    uint32_t older = *newest % (1 << BLOCK_NUMBER_BITS);
    uint32_t filter = 1U << (BLOCK_NUMBER_BITS + (page >> 31 & 0xffff) * (32 - BLOCK_NUMBER_BITS) / 0x10000);
    for (uint32_t number = *newest & filter ? older : 0; number; number = graph->blocks[number].older) {
        const struct ct_block *block = &graph->blocks[number];
        if (block->at.address == at->address && block->at.space == at->space && block->at.isa == at->isa &&
            block->at.rules == at->rules && block->run_length == run_length)
            return number;
    }
    struct ct_block *block = &graph->blocks[graph->block_count];
    block->at = *at;
    block->run_length = run_length;
    block->older = older;
    graph->full |= graph->block_count > MAX_BLOCKS;
    *newest = (*newest - older) | filter | graph->block_count;
    return graph->block_count++;
}

uint32_t ct_graph_enter(struct ct_graph *graph, const struct ct_location *at)
{
    return ct_graph_continue(graph, at, at->address);
}

uint32_t ct_graph_add_range(struct ct_graph *graph, const struct ct_range *range, uint32_t from, uint32_t to)
{
    graph->ranges[graph->range_count] = *range;
    if (graph->ends)
        graph->ends[graph->range_count] = (struct ct_range_ends){from, to};
    graph->full |= graph->range_count > CT_MAX_RANGES - SPARE_RANGES;
    return graph->range_count++;
}

void ct_graph_finish(struct ct_graph *graph, struct ct_link *link)
{
    struct ct_step *step = &graph->steps[graph->step_count];
    if (graph->failed)
        link->outcome = CT_MISMATCH;
    if (link->outcome & CT_MISMATCH)
        *step = (struct ct_step){0};
    if (!step->range_count)
        return;
    step->first = graph->path_length;
    graph->path_length += step->range_count;
    link->instructions = step->instructions;
    link->taken = step->taken;
    link->token = graph->step_count++;
    if (graph->targets)
        graph->targets[link->token] = link->to;
}

/* The link's slot, or the free one where it belongs. */
static struct ct_link *probe(struct ct_link *slot, uint32_t from, uint32_t question, uint64_t argument)
{
    while (slot->from && !ct_link_is(slot, from, question, argument))
        slot++;
    return slot;
}

const struct ct_link *ct_graph_find(struct ct_graph *graph, uint32_t from, uint32_t question,
                                    uint64_t argument)
{
    struct ct_link *home = ct_link_home(graph->links, graph->link_mask, from, question, argument);
    struct ct_link *slot = probe(home, from, question, argument);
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
        ct_link_home(graph->links, graph->link_mask, link->from, link->question, link->argument);
    struct ct_link *slot = probe(home, link->from, link->question, link->argument);
    *slot = *link;
    graph->links_end = CT_MAX(graph->links_end, slot + 1);
    return slot;
}

static bool grow_links(struct ct_graph *graph)
{
    size_t hashes = graph->link_mask + 1, growth = hashes == FIRST_LINK_HASHES ? 4 : 2;
    struct ct_link *old = graph->links, *end = graph->links_end,
                   *larger = ct_pages_reserve(LINKS_SIZE(growth * hashes), 0);
    if (!larger)
        return false;
    graph->links = graph->links_end = larger;
    graph->link_mask = growth * hashes - 1;
    for (const struct ct_link *link = old; link < end; link++)
        if (link->from)
            place(graph, link);
    ct_pages_free(old, LINKS_SIZE(hashes));
    return true;
}

const struct ct_link *ct_graph_add(struct ct_graph *graph, const struct ct_link *link)
{
    static const struct ct_link failure = {.outcome = CT_MISMATCH};
    graph->link_count++;
    graph->full |= graph->link_count + SPARE > MAX_LINKS || graph->path_length > MAX_PATH_LENGTH;
    if (graph->link_count > graph->link_mask / 8 * 5 && graph->link_mask < MAX_LINKS && !grow_links(graph))
        graph->failed = true;
    return graph->failed ? &failure : place(graph, link);
}

const struct ct_link *ct_graph_jump(struct ct_graph *graph, uint32_t token, const struct ct_location *target)
{
    uint64_t argument = ct_packet_address(target);
    const struct ct_link *known =
        ct_link_home(graph->links, graph->link_mask, token, CT_ASK_TARGET, argument);
    if (ct_link_is(known, token, CT_ASK_TARGET, argument) ||
        (known = ct_graph_find(graph, token, CT_ASK_TARGET, argument)))
        return known;
    struct ct_link link = {token, CT_ASK_TARGET, argument, .to = ct_graph_enter(graph, target),
                           .token = token};
    if (graph->targets && !graph->failed) {
        graph->steps[graph->step_count] = graph->steps[token];
        link.token = graph->step_count++;
        graph->targets[link.token] = link.to;
    }
    return ct_graph_add(graph, &link);
}
