#include "machine/space.h"

#include <string.h>

struct region {
    struct ct_mapping mapping;
    uint32_t program; /* that of the space that mapped it */
    bool executable;
};

/* A treap ordered by address. Only the editor that made a node changes it; any other changes a copy. */
struct node {
    struct node *left, *right;
    const struct region *region;
    uint32_t priority, editor;
};

struct ct_space {
    struct node *root;
    const struct ct_space *fallback;
    uint32_t editor;
    uint32_t program; /* changes at each exec */
};

enum { BLOCK_WORDS = 2000, MAX_OVERLAPS_EXAMINED = 64 };

struct ct_space_block {
    struct ct_space_block *older;
    uint64_t words[BLOCK_WORDS];
};

static void *keep(struct ct_spaces *spaces, const void *value, size_t size)
{
    size_t words = (size + 7) / 8;
    if (spaces->room < words) {
        struct ct_space_block *block = malloc(sizeof *block);
        if (!block) {
            spaces->failed = true;
            return NULL;
        }
        block->older = spaces->blocks;
        spaces->blocks = block;
        spaces->block_count++;
        spaces->room = BLOCK_WORDS;
    }
    spaces->room -= words;
    return memcpy(&spaces->blocks->words[spaces->room], value, size);
}

void ct_spaces_clear(struct ct_spaces *spaces)
{
    for (struct ct_space_block *block = spaces->blocks, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *spaces = (struct ct_spaces){0};
}

static struct ct_space *keep_space(struct ct_spaces *spaces, struct ct_space space)
{
    space.editor = ++spaces->editors;
    return spaces->failed ? NULL : keep(spaces, &space, sizeof space);
}

struct ct_space *ct_space_create(struct ct_spaces *spaces, const struct ct_space *fallback)
{
    return keep_space(spaces, (struct ct_space){.fallback = fallback});
}

struct ct_space *ct_space_copy(struct ct_spaces *spaces, struct ct_space *original, bool exec)
{
    struct ct_space space = *original;
    original->editor = ++spaces->editors;
    space.program += exec;
    return keep_space(spaces, space);
}

static const struct region *first_ending_after(const struct ct_space *space, uint64_t address)
{
    const struct region *first = NULL;
    for (const struct node *node = space->root; node;) {
        bool after = node->region->mapping.end > address;
        first = after ? node->region : first;
        node = after ? node->left : node->right;
    }
    return first;
}

const struct ct_mapping *ct_space_find(const struct ct_space *space, uint64_t address)
{
    for (; space; space = space->fallback) {
        const struct region *region = first_ending_after(space, address);
        if (region && region->mapping.start <= address)
            return &region->mapping;
    }
    return NULL;
}

bool ct_same_bytes(const struct ct_mapping *a, const struct ct_mapping *b)
{
    return a->binary == b->binary && a->start - a->file_offset == b->start - b->file_offset;
}

bool ct_space_conflicts(const struct ct_space *space, const struct ct_mapping *mapping, bool executable)
{
    uint64_t address = mapping->start;
    for (int i = 0; i < MAX_OVERLAPS_EXAMINED; i++) {
        const struct region *old = first_ending_after(space, address);
        if (!old || old->mapping.start >= mapping->end)
            return false;
        /* A loader maps a whole file as code, and then its data over the end of that. */
        bool is_own_data = !executable && old->mapping.binary == mapping->binary;
        if (old->executable && old->program == space->program && !is_own_data &&
            !ct_same_bytes(&old->mapping, mapping))
            return true;
        address = old->mapping.end;
    }
    return true;
}

const struct ct_mapping *ct_space_code_within(const struct ct_space *space, uint64_t start, uint64_t end)
{
    const struct region *region = first_ending_after(space, start);
    for (int i = 0; i < MAX_OVERLAPS_EXAMINED && region && region->mapping.start < end; i++) {
        if (region->executable && region->program == space->program)
            return &region->mapping;
        region = first_ending_after(space, region->mapping.end);
    }
    return NULL;
}

struct edit {
    struct ct_spaces *spaces;
    uint32_t editor;
};

/* Without memory it gives the node itself, which keeps the tree sound until the failure is noticed. */
static struct node *editable(struct edit edit, struct node *node)
{
    struct node *copy = node->editor == edit.editor ? NULL : keep(edit.spaces, node, sizeof *node);
    if (!copy)
        return node;
    copy->editor = edit.editor;
    return copy;
}

/* Parts TREE into the regions that start before ADDRESS and the rest. */
static void split(struct edit edit, struct node *tree, uint64_t address, struct node **before,
                  struct node **rest)
{
    while (tree) {
        struct node *node = editable(edit, tree);
        if (node->region->mapping.start < address) {
            *before = node;
            before = &node->right;
            tree = node->right;
        } else {
            *rest = node;
            rest = &node->left;
            tree = node->left;
        }
    }
    *before = *rest = NULL;
}

static struct node *join(struct edit edit, struct node *low, struct node *high)
{
    struct node *root, **link = &root;
    while (low && high) {
        if (low->priority > high->priority) {
            *link = editable(edit, low);
            link = &(*link)->right;
            low = *link;
        } else {
            *link = editable(edit, high);
            link = &(*link)->left;
            high = *link;
        }
    }
    *link = low ? low : high;
    return root;
}

/* Adds the part of REGION from START to END after all that is in TREE. */
static struct node *append(struct edit edit, struct node *tree, struct region region, uint64_t start,
                           uint64_t end)
{
    region.mapping.file_offset += start - region.mapping.start;
    region.mapping.start = start;
    region.mapping.end = end;
    struct node node = {.region = keep(edit.spaces, &region, sizeof region), .editor = edit.editor};
    /* A capture cannot foresee heap addresses, so it cannot unbalance the tree. */
    node.priority = (uint32_t)ct_hash_mix(ct_hash_mix(0, (uintptr_t)node.region), start);
    return node.region ? join(edit, tree, keep(edit.spaces, &node, sizeof node)) : tree;
}

bool ct_space_map(struct ct_spaces *spaces, struct ct_space *space, const struct ct_mapping *mapping,
                  bool executable)
{
    uint64_t start = mapping->start, end = mapping->end;
    if (start >= end)
        return true;
    const struct region *head = first_ending_after(space, start), *tail = first_ending_after(space, end);
    bool cuts_head = head && head->mapping.start < start, cuts_tail = tail && tail->mapping.start < end;
    if (head && head->mapping.start == start && head->mapping.end == end &&
        ct_same_bytes(&head->mapping, mapping) && head->program == space->program &&
        head->executable >= executable)
        return true;

    struct edit edit = {spaces, space->editor};
    struct node *tree, *covered, *above;
    split(edit, space->root, cuts_head ? head->mapping.start : start, &tree, &above);
    split(edit, above, end, &covered, &above);
    if (cuts_head)
        tree = append(edit, tree, *head, head->mapping.start, start);
    tree = append(edit, tree, (struct region){*mapping, space->program, executable}, start, end);
    if (cuts_tail)
        tree = append(edit, tree, *tail, end, tail->mapping.end);
    space->root = join(edit, tree, above);
    return !spaces->failed;
}

struct move {
    const void *from;
    void *to;
};

/* The one copy of ORIGINAL, or NULL when memory runs out. */
static void *move_once(struct ct_space_mover *mover, const void *original, size_t size, bool *is_new)
{
    struct move *move = ct_table_add(&mover->moved, &original, is_new);
    if (move && *is_new)
        move->to = keep(mover->to, original, size);
    mover->to->failed |= !move;
    return move ? move->to : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): the tree is balanced
static struct node *move_tree(struct ct_space_mover *mover, const struct node *tree)
{
    bool is_new;
    struct node *node = tree ? move_once(mover, tree, sizeof *tree, &is_new) : NULL;
    if (node && is_new) {
        node->editor = 0;
        node->region = move_once(mover, tree->region, sizeof *tree->region, &is_new);
        node->left = move_tree(mover, tree->left);
        node->right = move_tree(mover, tree->right);
    }
    return node;
}

struct ct_space *ct_space_move(struct ct_space_mover *mover, const struct ct_space *space)
{
    if (!mover->moved.entry_size)
        mover->moved = CT_TABLE(const void *, struct move);
    return keep_space(mover->to, (struct ct_space){move_tree(mover, space->root), space->fallback,
                                                   .program = space->program});
}
