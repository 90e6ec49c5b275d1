#include "format/report/rows.h"

#include <string.h>

struct frame_key {
    uint32_t root, frame, inlined;
};

struct frame_row {
    struct frame_key key;
    uint32_t row;
};

static struct ct_row *row_of_subject(struct ct_rows *rows, const struct ct_subject *subject)
{
    struct ct_row_key key = {0};
    for (size_t i = 0; i < rows->columns->count; i++) {
        const struct ct_column *column = rows->columns->items[i];
        key.cells[i] = ct_column_text(rows->columns, i, rows->tree->frames, subject);
        if (!key.cells[i])
            return NULL;
        if (column->field != CT_COLUMN_SYMBOL)
            continue;
        bool of_target = subject->target && column->subject != CT_OF_SOURCE;
        const struct ct_frame *frame = of_target ? subject->target : subject->frame;
        key.functions[of_target].binary = frame->key.binary;
        key.functions[of_target].entry = subject->inlined ? 0 : frame->key.entry;
    }
    return ct_table_add(&rows->table, &key, NULL);
}

static struct ct_row *row_of_node(struct ct_rows *rows, uint32_t node, bool inlined)
{
    const struct ct_call_tree *tree = rows->tree;
    struct frame_key key = {rows->places[node].root, ct_call_node(tree, node)->frame, inlined};
    bool added;
    struct frame_row *known = ct_table_add(&rows->row_of_frame, &key, &added);
    if (!known)
        return NULL;
    if (!added)
        return ct_table_at(&rows->table, known->row);
    struct ct_subject subject = {ct_root_task(tree, key.root), ct_frame(tree->frames, key.frame),
                                 .inlined = inlined};
    struct ct_row *row = row_of_subject(rows, &subject);
    if (row)
        known->row = (uint32_t)ct_table_index(&rows->table, row);
    return row;
}

static bool place_nodes(struct ct_rows *rows)
{
    const struct ct_call_tree *tree = rows->tree;
    uint32_t count = (uint32_t)tree->nodes.count, next_root = 0;
    struct ct_node_place *places = rows->places = calloc(count + 1, sizeof *places);
    rows->preorder = calloc(count + 1, sizeof *rows->preorder);
    if (!places || !rows->preorder)
        return false;
    /* A position starts as the distance from the end of the parent's subtree, which is all that is known yet.
     */
    for (uint32_t i = count; i-- > 0;) {
        const struct ct_call_node *node = ct_call_node(tree, i);
        places[i].total += node->weight;
        places[i].size++;
        if (node->parent != CT_NONE) {
            places[node->parent].total += places[i].total;
            places[i].position = places[node->parent].size += places[i].size;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t parent = ct_call_node(tree, i)->parent;
        if (parent == CT_NONE) {
            places[i].root = i;
            places[i].position = next_root;
            next_root += places[i].size;
        } else {
            places[i].root = places[parent].root;
            places[i].position = places[parent].position + places[parent].size - places[i].position;
        }
        rows->preorder[places[i].position] = i;
    }
    return true;
}

static bool add_subtree(struct ct_rows *rows, uint32_t node, bool inlined)
{
    struct ct_node_place *place = &rows->places[node];
    struct ct_row *row = row_of_node(rows, node, inlined);
    if (row && place->position >= row->covered_to) {
        row->children += place->total;
        row->covered_to = place->position + place->size;
        place->next_outermost = row->first_outermost;
        row->first_outermost = node;
    }
    return row != NULL;
}

/* As in perf, the weight of an inlined function is the own weight of the function that holds it. */
static bool add_own(struct ct_rows *rows, uint32_t node, const struct ct_call_node *weights)
{
    struct ct_node_place *place = &rows->places[node];
    struct ct_row *row = row_of_node(rows, node, false);
    if (!row)
        return false;
    rows->selected_weight += weights->weight;
    row->self += weights->weight;
    row->count += weights->count;
    if (place->position >= row->covered_to)
        row->children += weights->weight;
    place->own_row = (uint32_t)ct_table_index(&rows->table, row) + 1;
    place->next_own = row->first_own;
    row->first_own = node;
    return true;
}

/* All that lies below a history's first node belongs to that node's row. */
static bool add_history(struct ct_rows *rows, uint32_t node)
{
    const struct ct_node_place *place = &rows->places[node];
    struct ct_call_node sum = {.weight = place->total};
    for (uint32_t i = 0; i < place->size; i++)
        sum.count += ct_call_node(rows->tree, rows->preorder[place->position + i])->count;
    return add_own(rows, node, &sum);
}

static bool add_node(struct ct_rows *rows, uint32_t index, bool children)
{
    const struct ct_call_tree *tree = rows->tree;
    const struct ct_call_node *node = ct_call_node(tree, index);
    const struct ct_node_place *place = &rows->places[index];
    const struct ct_stack_owner *task = ct_root_task(tree, place->root);
    if (task->event != rows->event)
        return true;
    rows->weight += node->weight;
    rows->count += node->count;
    if (node->parent == CT_NONE || task->excluded || ct_frame(tree->frames, node->frame)->excluded)
        return true;
    if (tree->options.shape == CT_TREE_HISTORY)
        return node->parent != place->root || add_history(rows, index);
    if (children && place->total && !add_subtree(rows, index, ct_frame(tree->frames, node->frame)->depth > 0))
        return false;
    return (!node->weight && !node->count) || add_own(rows, index, node);
}

static bool add_branch(struct ct_rows *rows, const struct ct_branch_count *branch)
{
    const struct ct_call_tree *tree = rows->tree;
    struct ct_subject subject = {
        .task = ct_root_task(tree, branch->key.root),
        .frame = ct_frame(tree->frames, branch->key.from),
        .target = ct_frame(tree->frames, branch->key.to),
        .branch = &branch->key,
    };
    if (subject.task->event != rows->event)
        return true;
    rows->weight += branch->count;
    rows->count += tree->samples ? 0 : branch->count;
    if (subject.task->excluded || (subject.frame->excluded && subject.target->excluded))
        return true;
    struct ct_row *row = row_of_subject(rows, &subject);
    if (!row)
        return false;
    rows->selected_weight += branch->count;
    row->count = row->children = row->self += branch->count;
    return true;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct ct_row *a = *(struct ct_row *const *)left, *b = *(struct ct_row *const *)right;
    if (a->children != b->children)
        return CT_COMPARE(b->children, a->children);
    /* Of two with equal totals, the one with less of its own is the caller. */
    if (a->self != b->self)
        return CT_COMPARE(a->self, b->self);
    for (size_t i = 0; i < CT_MAX_COLUMNS; i++)
        if (a->key.cells[i] != b->key.cells[i])
            return strcmp(a->key.cells[i], b->key.cells[i]);
    return CT_COMPARE(a->key.functions[0].entry, b->key.functions[0].entry);
}

bool ct_rows_fill(struct ct_rows *rows, bool children)
{
    const struct ct_call_tree *tree = rows->tree;
    rows->table = CT_TABLE(struct ct_row_key, struct ct_row);
    rows->row_of_frame = CT_TABLE(struct frame_key, struct frame_row);
    bool ok = place_nodes(rows);
    for (size_t i = 0; ok && i < tree->nodes.count; i++)
        ok = add_node(rows, rows->preorder[i], children);
    for (size_t i = 0; ok && i < tree->branches.count; i++)
        ok = add_branch(rows, ct_table_at(&tree->branches, i));
    for (size_t i = 0; ok && i < rows->table.count; i++) {
        struct ct_row *row = ct_table_at(&rows->table, i);
        ok = (!row->children && !row->count) || CT_PUSH(rows->sorted, row);
    }
    CT_SORT(rows->sorted, heaviest_first);
    return ok;
}

void ct_rows_clear(struct ct_rows *rows)
{
    ct_table_clear(&rows->table);
    ct_table_clear(&rows->row_of_frame);
    free(rows->sorted.items);
    free(rows->places);
    free(rows->preorder);
}
