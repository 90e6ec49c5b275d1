/* A call tree as an object. */
#include "analysis/calls/call_tree.h"

#include <coretrail/results.h>
#include <string.h>

struct ct_tree {
    struct ct_names texts;
    CT_VEC(struct ct_tree_node) nodes;
};

static const char *keep(struct ct_tree *tree, const char *text)
{
    return ct_names_add(&tree->texts, text, strlen(text));
}

/* False when memory runs out. */
static bool describe(struct ct_tree *tree, const struct ct_call_tree *calls, uint32_t index,
                     bool *is_excluded)
{
    const struct ct_call_node *node = ct_call_node(calls, index);
    struct ct_tree_node *shown = &tree->nodes.items[index];
    if (node->parent == CT_NONE) {
        const struct ct_stack_owner *owner = ct_root_task(calls, index);
        *shown = (struct ct_tree_node){SIZE_MAX, keep(tree, owner->comm),
                                       .unit = keep(tree, ct_call_tree_unit(calls, owner->event)),
                                       .pid = owner->pid, .tid = owner->tid};
        is_excluded[index] = owner->excluded;
        return shown->name && shown->unit;
    }
    const struct ct_frame *frame = ct_frame(calls->frames, node->frame);
    *shown = tree->nodes.items[node->parent];
    shown->parent = node->parent;
    shown->name = keep(tree, frame->key.name);
    shown->binary = keep(tree, frame->binary_name);
    shown->is_inlined = frame->depth;
    is_excluded[index] = is_excluded[node->parent];
    bool counts = !is_excluded[index] && !frame->excluded;
    shown->self = shown->total = counts ? node->weight : 0;
    shown->calls = counts ? node->calls : 0;
    return shown->name && shown->binary;
}

/* Sums the weights up, and drops what the filter has left without any. NUMBERS has room for all nodes. */
static void prune(struct ct_tree *tree, bool *is_kept, size_t *numbers)
{
    struct ct_tree_node *nodes = tree->nodes.items;
    size_t count = tree->nodes.count;
    memset(is_kept, 0, count * sizeof *is_kept);
    for (size_t i = count; i--;) {
        is_kept[i] |= nodes[i].total || nodes[i].calls;
        if (nodes[i].parent != SIZE_MAX) {
            nodes[nodes[i].parent].total += nodes[i].total;
            is_kept[nodes[i].parent] |= is_kept[i];
        }
    }
    tree->nodes.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_kept[i])
            continue;
        if (nodes[i].parent != SIZE_MAX)
            nodes[i].parent = numbers[nodes[i].parent];
        nodes[numbers[i] = tree->nodes.count++] = nodes[i];
    }
}

static struct ct_tree *copy_of(const struct ct_call_tree *calls, struct ct_error *error)
{
    size_t count = calls->nodes.count;
    struct ct_tree *tree = calloc(1, sizeof *tree);
    bool *marks = calloc(count, sizeof *marks);
    size_t *numbers = calloc(count, sizeof *numbers);
    bool done = tree && marks && numbers && CT_RESERVE(tree->nodes, count);
    while (done && tree->nodes.count < count)
        done = describe(tree, calls, (uint32_t)tree->nodes.count++, marks);
    if (done)
        prune(tree, marks, numbers);
    free(marks);
    free(numbers);
    if (done)
        return tree;
    ct_tree_free(tree);
    ct_fail_memory(error);
    return NULL;
}

struct ct_tree *ct_trace_call_tree(struct ct_trace *trace, const struct ct_selection *selection,
                                   struct ct_error *error)
{
    static const struct ct_selection defaults;
    selection = selection ? selection : &defaults;
    struct ct_call_tree *calls = ct_call_tree_open(trace, selection, error);
    if (!calls)
        return NULL;
    calls->options = (struct ct_call_tree_options){
        .shape = CT_TREE_STACKS,
        .detail = {.inlines = !selection->no_inline, .entry_addresses = !calls->samples},
        .by_comm = true,
        .by_thread = true,
        .in_order = true};
    bool done = ct_call_tree_fill(calls, trace, error) && ct_trace_accept_losses(trace, error);
    struct ct_tree *tree = done ? copy_of(calls, error) : NULL;
    ct_call_tree_close(calls);
    return tree;
}

void ct_tree_free(struct ct_tree *tree)
{
    if (!tree)
        return;
    ct_names_clear(&tree->texts);
    free(tree->nodes.items);
    free(tree);
}

const struct ct_tree_node *ct_tree_node_at(const struct ct_tree *tree, size_t index)
{
    return index < tree->nodes.count ? &tree->nodes.items[index] : NULL;
}
