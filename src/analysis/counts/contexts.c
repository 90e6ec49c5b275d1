#include "analysis/counts/contexts.h"

static uint32_t add_context(struct ct_context_tree *tree, struct ct_context_key key)
{
    if (!tree->table.entry_size)
        tree->table = CT_TABLE(struct ct_context_key, struct ct_context_counts);
    const struct ct_context_counts *context = ct_table_add(&tree->table, &key, NULL);
    return context ? (uint32_t)(context - ct_context_at(tree, 0)) : CT_NO_CONTEXT;
}

bool ct_context_add_root(struct ct_context_tree *tree)
{
    return tree->table.count || add_context(tree, (struct ct_context_key){0}) != CT_NO_CONTEXT;
}

static struct ct_context_key key_below(const struct ct_context_tree *tree, uint32_t parent, uint64_t site)
{
    for (uint32_t at = parent; at != CT_ROOT_CONTEXT; at = ct_context_at(tree, at)->key.parent)
        if (ct_context_at(tree, at)->key.site == site)
            return ct_context_at(tree, at)->key;
    uint32_t depth = ct_context_at(tree, parent)->key.depth + 1;
    return depth > CT_DEEPEST_CONTEXT ? (struct ct_context_key){0}
                                      : (struct ct_context_key){site, parent, depth};
}

uint32_t ct_context_enter(struct ct_context_tree *tree, uint32_t parent, uint64_t site)
{
    return add_context(tree, key_below(tree, parent, site));
}

uint32_t ct_context_find(const struct ct_context_tree *tree, uint32_t parent, uint64_t site)
{
    struct ct_context_key key = key_below(tree, parent, site);
    const struct ct_context_counts *context = ct_table_find(&tree->table, &key);
    return context ? (uint32_t)(context - ct_context_at(tree, 0)) : CT_NO_CONTEXT;
}

bool ct_context_tree_absorb(struct ct_context_tree *tree, struct ct_context_tree *part, uint64_t weight)
{
    uint32_t *numbers = calloc(part->table.count + 1, sizeof *numbers);
    bool done = numbers != NULL;
    for (size_t i = 0; done && i < part->table.count; i++) {
        struct ct_context_counts *from = ct_context_at(part, i);
        numbers[i] = add_context(
            tree, (struct ct_context_key){from->key.site, numbers[from->key.parent], from->key.depth});
        done = numbers[i] != CT_NO_CONTEXT &&
               ct_count_list_absorb(&ct_context_at(tree, numbers[i])->runs, &from->runs, weight) &&
               ct_count_list_absorb(&ct_context_at(tree, numbers[i])->edges, &from->edges, weight);
    }
    free(numbers);
    return done;
}

/* Lists the contexts in or below which something ran, as items from their depth to their index. */
static bool list_by_depth(struct ct_context_tree *tree, struct ct_count_list *order)
{
    bool *has_child = calloc(tree->table.count + 1, sizeof *has_child), done = has_child != NULL;
    for (size_t i = tree->table.count; done && i-- > 0;) {
        struct ct_context_counts *context = ct_context_at(tree, i);
        done = ct_count_list_settle(&context->runs) && ct_count_list_settle(&context->edges);
        if (done && (has_child[i] || context->runs.count || context->edges.count)) {
            has_child[context->key.parent] = true;
            done = CT_PUSH(*order, (struct ct_count){.from = context->key.depth, .to = i, .count = 1});
        }
    }
    free(has_child);
    return done && ct_count_list_settle(order);
}

/* Moves the contexts of one depth, from *NEXT on in ORDER. NUMBERS has the new index of each one moved. */
static bool move_level(struct ct_context_tree *tree, struct ct_context_tree *sorted,
                       const struct ct_count_list *order, size_t *next, uint32_t *numbers)
{
    /* Items from a new parent to a site, which count to the old index plus one. */
    struct ct_count_list level = {0};
    uint64_t depth = order->items[*next].from;
    bool done = true;
    for (; done && *next < order->count && order->items[*next].from == depth; ++*next) {
        uint64_t index = order->items[*next].to;
        const struct ct_context_key *key = &ct_context_at(tree, index)->key;
        done = CT_PUSH(level,
                       (struct ct_count){.from = numbers[key->parent], .to = key->site, .count = index + 1});
    }
    done = done && ct_count_list_settle(&level);
    for (size_t i = 0; done && i < level.count; i++) {
        const struct ct_count *item = &level.items[i];
        struct ct_context_key key = {item->to, (uint32_t)item->from, (uint32_t)depth};
        uint32_t number = numbers[item->count - 1] = add_context(sorted, key);
        done = number != CT_NO_CONTEXT;
        if (done) {
            struct ct_context_counts *old = ct_context_at(tree, item->count - 1);
            *ct_context_at(sorted, number) = (struct ct_context_counts){key, old->runs, old->edges};
            old->runs = old->edges = (struct ct_count_list){0};
        }
    }
    free(level.items);
    return done;
}

bool ct_context_tree_settle(struct ct_context_tree *tree)
{
    struct ct_context_tree sorted = {0};
    struct ct_count_list order = {0};
    uint32_t *numbers = calloc(tree->table.count + 1, sizeof *numbers);
    bool done = numbers && list_by_depth(tree, &order);
    for (size_t next = 0; done && next < order.count;)
        done = move_level(tree, &sorted, &order, &next, numbers);
    free(numbers);
    free(order.items);
    ct_context_tree_clear(tree);
    *tree = sorted;
    return done;
}

void ct_context_tree_clear(struct ct_context_tree *tree)
{
    for (size_t i = 0; i < tree->table.count; i++) {
        free(ct_context_at(tree, i)->runs.items);
        free(ct_context_at(tree, i)->edges.items);
    }
    ct_table_clear(&tree->table);
}
