#include "analysis/calls/flames.h"

#include <string.h>

struct growing_key {
    const char *name;
    uint64_t parent;
};

struct growing {
    struct growing_key key;
    struct ct_flame flame;
    uint64_t expected; /* the total that a tree will give it */
    size_t next_child; /* where in the list the next child's subtree goes */
};

static struct growing *growing_at(const struct ct_flames *flames, size_t index)
{
    return ct_table_at(&flames->growing, index);
}

uint32_t ct_flames_child(struct ct_flames *flames, uint32_t parent, const char *name,
                         const struct ct_frame *frame)
{
    if (flames->growing.count == 0) {
        flames->growing = CT_TABLE(struct growing_key, struct growing);
        if (!ct_table_add(&flames->growing, &(struct growing_key){"all", CT_NONE}, NULL))
            return CT_NONE;
    }
    bool added;
    struct growing *entry = parent != CT_NONE && name
                                ? ct_table_add(&flames->growing, &(struct growing_key){name, parent}, &added)
                                : NULL;
    if (!entry)
        return CT_NONE;
    if (added)
        entry->flame =
            (struct ct_flame){.frame = frame, .depth = growing_at(flames, parent)->flame.depth + 1};
    else if (frame < entry->flame.frame) /* whichever came first */
        entry->flame.frame = frame;
    return (uint32_t)(entry - growing_at(flames, 0));
}

void ct_flames_weigh(struct ct_flames *flames, uint32_t flame, uint64_t weight, uint64_t calls)
{
    growing_at(flames, flame)->flame.self += weight;
    growing_at(flames, flame)->flame.calls += calls;
}

static void add_up(struct growing *all, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        struct ct_flame *flame = &all[i].flame;
        flame->name = all[i].key.name;
        flame->total += flame->self;
        flame->size += flame->total > 0 || flame->size > 0;
        if (i > 0) {
            all[all[i].key.parent].flame.total += flame->total;
            all[all[i].key.parent].flame.size += flame->size;
        }
    }
}

static int by_name(const void *left, const void *right)
{
    const struct growing *a = *(struct growing *const *)left, *b = *(struct growing *const *)right;
    return a->key.parent != b->key.parent ? CT_COMPARE(a->key.parent, b->key.parent)
                                          : strcmp(a->key.name, b->key.name);
}

static int by_weight(const void *left, const void *right)
{
    const struct growing *a = *(struct growing *const *)left, *b = *(struct growing *const *)right;
    return a->key.parent == b->key.parent && a->flame.total != b->flame.total
               ? CT_COMPARE(b->flame.total, a->flame.total)
               : by_name(left, right);
}

bool ct_flames_lay_out(struct ct_flames *flames, bool heaviest_first)
{
    struct growing *all = flames->growing.entries;
    size_t count = flames->growing.count;
    add_up(all, count);
    if (count == 0 || all->flame.total == 0)
        return true;
    CT_VEC(struct growing *) order = {0};
    if (!CT_RESERVE(flames->list, all->flame.size) || !CT_RESERVE(order, count))
        return false;
    for (size_t i = 1; i < count; i++)
        if (all[i].flame.size > 0)
            order.items[order.count++] = &all[i];
    /* A parent has a lower number than its children, so in either order it is placed before them. */
    CT_SORT(order, heaviest_first ? by_weight : by_name);
    flames->list.count = all->flame.size;
    flames->list.items[0] = all->flame;
    all->next_child = 1;
    for (size_t i = 0; i < order.count; i++) {
        struct growing *entry = order.items[i], *parent = &all[entry->key.parent];
        flames->list.items[parent->next_child] = entry->flame;
        flames->depth = CT_MAX(flames->depth, entry->flame.depth);
        entry->next_child = parent->next_child + 1;
        parent->next_child += entry->flame.size;
    }
    free(order.items);
    ct_table_clear(&flames->growing);
    return true;
}

/* Of a tree's node. Those without weight are not linked. */
struct subtree {
    uint64_t total;
    uint32_t first_child, next_sibling; /* 0, which is a root, for none */
};

static uint64_t own_weight(const struct ct_call_tree *tree, const struct ct_call_node *node)
{
    return node->parent == CT_NONE || ct_frame(tree->frames, node->frame)->excluded ? 0 : node->weight;
}

static void link_subtrees(const struct ct_call_tree *tree, struct subtree *subtrees)
{
    for (uint32_t i = (uint32_t)tree->nodes.count; i-- > 0;) {
        const struct ct_call_node *node = ct_call_node(tree, i);
        subtrees[i].total += own_weight(tree, node);
        if (node->parent == CT_NONE || !subtrees[i].total)
            continue;
        subtrees[node->parent].total += subtrees[i].total;
        subtrees[i].next_sibling = subtrees[node->parent].first_child;
        subtrees[node->parent].first_child = i;
    }
}

static bool shows(const struct ct_call_tree *tree, uint32_t root, const struct ct_perf_event *event)
{
    const struct ct_stack_owner *task = ct_root_task(tree, root);
    return task->event == event && !task->excluded;
}

static int heaviest_share_first(const void *left, const void *right)
{
    const struct ct_binary_share *a = left, *b = right;
    return a->weight != b->weight ? CT_COMPARE(b->weight, a->weight) : strcmp(a->binary, b->binary);
}

static bool rank_binaries(struct ct_flames *flames, const struct ct_call_tree *tree,
                          const struct ct_perf_event *event)
{
    CT_VEC(uint64_t) by_frame = {0};
    bool *is_shown = calloc(tree->nodes.count + 1, sizeof *is_shown), ok = is_shown;
    for (uint32_t i = 0; ok && i < tree->nodes.count; i++) {
        const struct ct_call_node *node = ct_call_node(tree, i);
        is_shown[i] = node->parent == CT_NONE ? shows(tree, i, event) : is_shown[node->parent];
        if (node->parent != CT_NONE && is_shown[i] && (ok = CT_REACH(by_frame, node->frame)))
            by_frame.items[node->frame] += node->weight;
    }
    flames->shares = CT_TABLE(const char *, struct ct_binary_share);
    for (uint32_t i = 0; ok && i < by_frame.count; i++) {
        const struct ct_frame *frame = ct_frame(tree->frames, i);
        struct ct_binary_share *share;
        if (by_frame.items[i] && !frame->excluded &&
            (ok = (share = ct_table_add(&flames->shares, &frame->binary_name, NULL))))
            share->weight += by_frame.items[i];
    }
    if (flames->shares.count > 1)
        qsort(flames->shares.entries, flames->shares.count, sizeof(struct ct_binary_share),
              heaviest_share_first);
    free(by_frame.items);
    free(is_shown);
    return ok;
}

struct queued {
    uint32_t node, flame;
};

/* A tree is copied a level at a time, so that all of a flame's weight is known before its callees are. */
struct copying {
    struct ct_flames *flames;
    const struct ct_call_tree *tree;
    struct subtree *subtrees;
    CT_VEC(struct queued) queue;
};

static bool enqueue(struct copying *copying, uint32_t node, uint32_t parent, const char *name,
                    const struct ct_frame *frame)
{
    uint32_t flame = ct_flames_child(copying->flames, parent, name, frame);
    if (flame == CT_NONE)
        return false;
    growing_at(copying->flames, flame)->expected += copying->subtrees[node].total;
    return CT_PUSH(copying->queue, (struct queued){node, flame});
}

static bool copy_tree(struct copying *copying, const struct ct_perf_event *event, unsigned finest)
{
    const struct ct_call_tree *tree = copying->tree;
    const struct subtree *subtrees = copying->subtrees;
    uint64_t whole = 0;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        if (ct_call_node(tree, i)->parent != CT_NONE || !shows(tree, i, event))
            continue;
        whole += subtrees[i].total;
        if (!enqueue(copying, i, 0, tree->options.by_comm ? ct_root_task(tree, i)->comm : "all threads",
                     NULL))
            return false;
    }
    for (size_t i = 0; i < copying->queue.count; i++) {
        struct queued next = copying->queue.items[i];
        const struct ct_call_node *node = ct_call_node(tree, next.node);
        bool is_light = finest && growing_at(copying->flames, next.flame)->expected < whole / finest;
        uint64_t weight = is_light ? subtrees[next.node].total : own_weight(tree, node);
        bool is_excluded = node->parent == CT_NONE || ct_frame(tree->frames, node->frame)->excluded;
        ct_flames_weigh(copying->flames, next.flame, weight, is_excluded ? 0 : node->calls);
        for (uint32_t child = is_light ? 0 : subtrees[next.node].first_child; child;
             child = subtrees[child].next_sibling) {
            const struct ct_frame *frame = ct_frame(tree->frames, ct_call_node(tree, child)->frame);
            if (!enqueue(copying, child, next.flame, frame->key.name, frame))
                return false;
        }
    }
    return true;
}

bool ct_flames_from_tree(struct ct_flames *flames, const struct ct_call_tree *tree,
                         const struct ct_perf_event *event, unsigned finest, struct ct_error *error)
{
    struct copying copying = {flames, tree,
                              .subtrees = calloc(tree->nodes.count + 1, sizeof(struct subtree))};
    if (copying.subtrees)
        link_subtrees(tree, copying.subtrees);
    bool ok = copying.subtrees && copy_tree(&copying, event, finest);
    free(copying.subtrees);
    free(copying.queue.items);
    return (ok && rank_binaries(flames, tree, event) && ct_flames_lay_out(flames, false)) ||
           ct_fail_memory(error);
}

void ct_flames_clear(struct ct_flames *flames)
{
    free(flames->list.items);
    ct_table_clear(&flames->shares);
    ct_table_clear(&flames->growing);
    *flames = (struct ct_flames){0};
}
