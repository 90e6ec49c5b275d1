#include "analysis/calls/flames.h"

#include <string.h>

struct growing_key {
    const char *name;
    uint64_t parent;
};

struct growing {
    struct growing_key key;
    struct ct_flame flame;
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

bool ct_flames_from_tree(struct ct_flames *flames, const struct ct_call_tree *tree,
                         const struct ct_perf_event *event, struct ct_error *error)
{
    uint32_t *flame_of = calloc(tree->nodes.count + 1, sizeof *flame_of); /* 0 for a node that is left out */
    bool ok = flame_of != NULL;
    for (uint32_t i = 0; ok && i < tree->nodes.count; i++) {
        const struct ct_call_node *node = ct_call_node(tree, i);
        if (node->parent == CT_NONE) {
            const struct ct_stack_owner *task = ct_root_task(tree, i);
            if (task->event == event && !task->excluded)
                flame_of[i] = ct_flames_child(flames, 0, task->comm, NULL);
        } else if (flame_of[node->parent]) {
            const struct ct_frame *frame = ct_frame(tree->frames, node->frame);
            flame_of[i] = ct_flames_child(flames, flame_of[node->parent], frame->key.name, frame);
            if (flame_of[i] != CT_NONE && !frame->excluded)
                ct_flames_weigh(flames, flame_of[i], node->weight, node->calls);
        }
        ok = flame_of[i] != CT_NONE;
    }
    free(flame_of);
    return (ok && ct_flames_lay_out(flames, false)) || ct_fail_memory(error);
}

void ct_flames_clear(struct ct_flames *flames)
{
    free(flames->list.items);
    ct_table_clear(&flames->growing);
    *flames = (struct ct_flames){0};
}
