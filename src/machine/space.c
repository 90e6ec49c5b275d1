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
    uint32_t content;
    struct ct_space *older;
    const struct ct_space *twin;
};

struct content {
    struct content_key {
        uint64_t before, start, end, file_offset;
        const void *source; /* the binary that was mapped, or an empty space's fallback */
    } key;
    const struct ct_space *twin;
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
    ct_table_clear(&spaces->contents);
    *spaces = (struct ct_spaces){0};
}

static uint32_t number_content(struct ct_spaces *spaces, struct content_key key)
{
    if (!spaces->contents.count)
        spaces->contents = CT_TABLE(struct content_key, struct content);
    const struct content *content = ct_table_add(&spaces->contents, &key, NULL);
    spaces->failed |= !content;
    return content ? (uint32_t)ct_table_index(&spaces->contents, content) : 0;
}

static struct ct_space *keep_space(struct ct_spaces *spaces, struct ct_space space)
{
    space.editor = ++spaces->editors;
    space.older = spaces->newest;
    struct ct_space *kept = spaces->failed ? NULL : keep(spaces, &space, sizeof space);
    return kept ? spaces->newest = kept : NULL;
}

void ct_spaces_finish(struct ct_spaces *spaces)
{
    for (struct ct_space *space = spaces->newest; space; space = space->older) {
        struct content *content = ct_table_at(&spaces->contents, space->content);
        space->twin = content->twin = content->twin ? content->twin : space;
    }
}

const struct ct_space *ct_space_twin(const struct ct_space *space)
{
    return space->twin;
}

struct ct_space *ct_space_create(struct ct_spaces *spaces, const struct ct_space *fallback)
{
    uint32_t content = number_content(spaces, (struct content_key){.source = fallback});
    return keep_space(spaces, (struct ct_space){.fallback = fallback, .content = content});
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

static bool same_bytes(const struct ct_mapping *a, const struct ct_mapping *b)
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
            !same_bytes(&old->mapping, mapping))
            return true;
        address = old->mapping.end;
    }
    return true;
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
        same_bytes(&head->mapping, mapping) && head->program == space->program &&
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
    space->content = number_content(
        spaces, (struct content_key){space->content, start, end, mapping->file_offset, mapping->binary});
    return !spaces->failed;
}
