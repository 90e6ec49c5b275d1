/* From counts at addresses to each function's flow between the compiler's blocks. */
#include "analysis/counts/fall_through.h"
#include "analysis/counts/layout.h"
#include "symbols/block_map.h"

/* A block that ran, with its copies. */
struct hot_block {
    uint32_t id;
};

struct block_at {
    uint64_t address;
    uint32_t node;
};

/* Of one function. A node is an index into `nodes`. */
struct flow_graph {
    const struct ct_code_layout *layout;
    const struct ct_count_list *edges;
    ct_mapped_blocks blocks;
    struct ct_table nodes;  /* of hot_block */
    struct ct_table starts; /* of block_at */
    CT_VEC(uint64_t) heat;  /* by node */
    struct ct_count_list flows;
};

static bool find_node(const struct flow_graph *graph, const struct ct_mapped_block *block, uint32_t *node)
{
    const struct hot_block *hot = ct_table_find(&graph->nodes, &block->id);
    if (hot)
        *node = (uint32_t)ct_table_index(&graph->nodes, hot);
    return hot != NULL;
}

/* The entry is node 0 even if it did not run while there was trace. */
static bool add_nodes(struct flow_graph *graph)
{
    CT_EACH (block, graph->blocks) {
        uint64_t end = CT_MAX(block->end, block->start + 1);
        if (block != graph->blocks.items &&
            !ct_any_instruction_ran(&graph->layout->instructions, block->start, end))
            continue;
        uint32_t node = 0;
        bool is_first;
        struct block_at *start = ct_table_add(&graph->starts, &block->start, &is_first);
        if (!start || !ct_table_add(&graph->nodes, &block->id, NULL) || !find_node(graph, block, &node) ||
            !CT_REACH(graph->heat, node))
            return false;
        if (is_first)
            start->node = node;
        graph->heat.items[node] = ct_saturating_add(
            graph->heat.items[node], ct_instruction_count_at(&graph->layout->instructions, block->start));
    }
    return true;
}

static bool add_flow(struct flow_graph *graph, uint32_t from, uint32_t to, uint64_t count)
{
    return ct_count_list_add(&graph->flows, (struct ct_count){.from = from, .to = to, .count = count});
}

/* How often BLOCK ran off its end. A call at its end is taken to return. */
static uint64_t falls_from(const ct_instruction_counts *instructions, const struct ct_mapped_block *block)
{
    if (block->start == block->end)
        return ct_instruction_count_at(instructions, block->start);
    size_t past = ct_instruction_search(instructions, block->end);
    const struct ct_instruction_count *last = past ? &instructions->items[past - 1] : NULL;
    if (!last || last->address + last->size != block->end)
        return 0;
    return last->flags & CT_IS_CALL ? last->count : last->count - CT_MIN(last->taken, last->count);
}

static bool add_flows(struct flow_graph *graph, const struct ct_mapped_block *block)
{
    uint32_t node, next;
    if (block->ends_indirectly || !find_node(graph, block, &node))
        return true;
    const struct ct_count_list *edges = graph->edges;
    for (size_t i = ct_count_list_search(edges, block->start);
         i < edges->count && edges->items[i].from < block->end; i++) {
        const struct ct_count *edge = &edges->items[i];
        const struct block_at *target = ct_table_find(&graph->starts, &edge->to);
        if (target && !(edge->flags & (CT_IS_CALL | CT_IS_INDIRECT)) &&
            !add_flow(graph, node, target->node, edge->count))
            return false;
    }
    bool is_last = block + 1 == graph->blocks.items + graph->blocks.count;
    return is_last || !block->can_fall_through || !find_node(graph, block + 1, &next) ||
           add_flow(graph, node, next, falls_from(&graph->layout->instructions, block));
}

static bool order_blocks(struct flow_graph *graph, struct ct_code_layout *layout,
                         struct ct_placed_function *function)
{
    graph->flows.count = graph->flows.settled = graph->heat.count = 0;
    bool done = add_nodes(graph);
    CT_EACH (block, graph->blocks) {
        done = done && add_flows(graph, block);
        function->has_cold_blocks |= !ct_table_find(&graph->nodes, &block->id);
    }
    size_t count = graph->nodes.count, first = layout->blocks.count;
    done = done && ct_count_list_settle(&graph->flows) && CT_RESERVE(layout->blocks, count) &&
           ct_order_for_fall_through(graph->heat.items, count, &graph->flows, layout->blocks.items + first);
    for (size_t i = first; done && i < first + count; i++)
        layout->blocks.items[layout->blocks.count++] =
            ((const struct hot_block *)ct_table_at(&graph->nodes, layout->blocks.items[i]))->id;
    function->first_block = first;
    function->block_count = layout->blocks.count - first;
    ct_table_clear(&graph->nodes);
    ct_table_clear(&graph->starts);
    return done;
}

/* The compiler knows a function only by its name, and would give all of one name the same order. */
static bool find_shared_names(const ct_function_symbols *symbols, struct ct_names *shared)
{
    struct ct_names seen = {0};
    bool done = true;
    CT_EACH (symbol, *symbols) {
        size_t length = strlen(symbol->name);
        done = done && ct_names_add(ct_names_find(&seen, symbol->name, length) ? shared : &seen, symbol->name,
                                    length);
    }
    ct_names_clear(&seen);
    return done;
}

static bool order_all(struct ct_code_layout *layout, struct ct_block_map *map, struct flow_graph *graph,
                      const struct ct_names *shared_names, struct ct_error *error)
{
    while (ct_cursor_left(&map->cursor)) {
        if (!ct_block_map_next(map, &graph->blocks, error))
            return false;
        uint64_t entry = graph->blocks.count ? graph->blocks.items[0].start : CT_OUTSIDE;
        struct ct_placed_function *function = ct_layout_function_at(layout, entry);
        if (!function || function->block_count)
            continue;
        if (ct_names_find(shared_names, function->symbol->name, strlen(function->symbol->name)))
            layout->namesakes++;
        else if (!order_blocks(graph, layout, function))
            return ct_fail_memory(error);
    }
    return layout->blocks.count ||
           ct_fail(error, CT_ERROR_EMPTY,
                   "none of the code that ran in %s has a block address map; build it with clang "
                   "-ffunction-sections -fbasic-block-address-map and record again",
                   map->name);
}

bool ct_layout_blocks(struct ct_code_layout *layout, const struct ct_binary_counts *counts,
                      struct ct_error *error)
{
    struct ct_block_map map = {.address_size = ct_binary_address_size(counts->binary), .name = counts->path};
    ct_binary_section(counts->binary, CT_BLOCK_MAP_SECTION, &map.cursor);
    struct flow_graph graph = {layout, &counts->edges, .nodes = CT_TABLE(uint32_t, struct hot_block),
                               .starts = CT_TABLE(uint64_t, struct block_at)};
    struct ct_names shared_names = {0};
    bool done = (find_shared_names(&layout->symbols, &shared_names) || ct_fail_memory(error)) &&
                order_all(layout, &map, &graph, &shared_names, error);
    ct_names_clear(&shared_names);
    free(graph.blocks.items);
    free(graph.heat.items);
    free(graph.flows.items);
    return done;
}
