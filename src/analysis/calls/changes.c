#include "analysis/calls/changes.h"

/* Compilers add these to the copies and parts that they make of a function, differently in each build. */
static size_t plain_length(const char *name)
{
    static const char *const suffixes[] = {" [clone ", " (.",    ".isra.",     ".constprop.", ".part.",
                                           ".cold",    ".llvm.", ".lto_priv.", ".__uniq."};
    size_t length = strlen(name);
    for (size_t i = 0; strchr(name, '.') && i < CT_LENGTH(suffixes); i++) {
        const char *suffix = strstr(name, suffixes[i]);
        length = suffix && suffix > name ? CT_MIN(length, (size_t)(suffix - name)) : length;
    }
    return length;
}

/* Of a tree's node. */
struct branching {
    uint64_t total;
    uint32_t first_child, next_sibling; /* 0, which is a root, for none */
};

struct comparing {
    struct ct_changes *changes;
    const struct ct_call_tree *tree;
    int side;
    uint32_t *functions; /* by frame; CT_NONE if it is excluded */
    struct branching *nodes;
};

static bool name_frames(struct comparing *comparing)
{
    struct ct_changes *changes = comparing->changes;
    for (uint32_t i = 0; i < comparing->tree->frames->all.count; i++) {
        const struct ct_frame *frame = ct_frame(comparing->tree->frames, i);
        const char *name = ct_names_add(&changes->names, frame->key.name, plain_length(frame->key.name));
        const void *function = name ? ct_table_add(&changes->functions, &name, NULL) : NULL;
        if (!function)
            return false;
        comparing->functions[i] =
            frame->excluded ? CT_NONE : (uint32_t)ct_table_index(&changes->functions, function);
    }
    return true;
}

static void link_nodes(const struct ct_call_tree *tree, struct branching *nodes)
{
    for (uint32_t i = (uint32_t)tree->nodes.count; i-- > 0;) {
        const struct ct_call_node *node = ct_call_node(tree, i);
        nodes[i].total += node->weight;
        if (node->parent == CT_NONE)
            continue;
        nodes[node->parent].total += nodes[i].total;
        nodes[i].next_sibling = nodes[node->parent].first_child;
        nodes[node->parent].first_child = i;
    }
}

static struct ct_function_change *function_of(const struct comparing *comparing, uint32_t node)
{
    uint32_t function = comparing->functions[ct_call_node(comparing->tree, node)->frame];
    return function == CT_NONE ? NULL : ct_table_at(&comparing->changes->functions, function);
}

/* Only the outermost call of a recursive function adds to its inclusive weight. */
static void add_root(const struct comparing *comparing, uint32_t root)
{
    const struct branching *nodes = comparing->nodes;
    comparing->changes->total[comparing->side] += nodes[root].total;
    for (uint32_t at = nodes[root].first_child; at;) {
        struct ct_function_change *function = function_of(comparing, at);
        if (function) {
            function->self[comparing->side] += ct_call_node(comparing->tree, at)->weight;
            function->calls[comparing->side] += ct_call_node(comparing->tree, at)->calls;
            function->inclusive[comparing->side] += function->depth++ ? 0 : nodes[at].total;
        }
        uint32_t next = nodes[at].first_child;
        for (; !next && at != root; at = ct_call_node(comparing->tree, at)->parent) {
            if ((function = function_of(comparing, at)))
                function->depth--;
            next = nodes[at].next_sibling;
        }
        at = next;
    }
}

static bool add_tree(struct ct_changes *changes, const struct ct_call_tree *tree, int side)
{
    struct comparing comparing = {changes, tree, side, calloc(tree->frames->all.count + 1, sizeof(uint32_t)),
                                  calloc(tree->nodes.count + 1, sizeof(struct branching))};
    bool ok = comparing.functions && comparing.nodes && name_frames(&comparing);
    if (ok)
        link_nodes(tree, comparing.nodes);
    for (uint32_t i = 0; ok && i < tree->nodes.count; i++)
        if (ct_call_node(tree, i)->parent == CT_NONE &&
            ct_root_task(tree, i)->event == tree->events.items[0] && !ct_root_task(tree, i)->excluded)
            add_root(&comparing, i);
    free(comparing.functions);
    free(comparing.nodes);
    return ok;
}

static int greatest_first(const void *left, const void *right)
{
    const struct ct_function_change *a = left, *b = right;
    int order = CT_COMPARE(ct_size_of_change(b->self), ct_size_of_change(a->self));
    order = order ? order : CT_COMPARE(ct_size_of_change(b->inclusive), ct_size_of_change(a->inclusive));
    return order ? order : strcmp(a->name, b->name);
}

bool ct_find_changes(struct ct_changes *changes, struct ct_call_tree *const trees[CT_SIDES])
{
    changes->functions = CT_TABLE(const char *, struct ct_function_change);
    if (!add_tree(changes, trees[CT_BEFORE], CT_BEFORE) || !add_tree(changes, trees[CT_AFTER], CT_AFTER))
        return false;
    if (changes->functions.count)
        qsort(changes->functions.entries, changes->functions.count, changes->functions.entry_size,
              greatest_first);
    return true;
}

void ct_changes_clear(struct ct_changes *changes)
{
    ct_names_clear(&changes->names);
    ct_table_clear(&changes->functions);
}

struct stack_key {
    uint64_t caller;
    const char *name;
};

struct stack_weight {
    struct stack_key key;
    uint64_t weight;
};

/* Adds the weights of FLAMES to STACKS, or else reads them into WEIGHTS. */
static bool match(struct ct_table *stacks, struct ct_names *names, const struct ct_flames *flames,
                  uint64_t *weights)
{
    uint64_t *callers = calloc(flames->depth + 2, sizeof *callers); /* by depth */
    bool ok = callers;
    for (size_t i = 0; ok && i < flames->list.count; i++) {
        const struct ct_flame *flame = &flames->list.items[i];
        struct stack_key key = {callers[flame->depth],
                                ct_names_add(names, flame->name, plain_length(flame->name))};
        struct stack_weight *stack = key.name ? ct_table_add(stacks, &key, NULL) : NULL;
        if (!(ok = stack))
            break;
        callers[flame->depth + 1] = ct_table_index(stacks, stack) + 1;
        if (weights)
            weights[i] = stack->weight;
        else
            stack->weight += flame->total;
    }
    free(callers);
    return ok;
}

uint64_t *ct_match_flames(const struct ct_flames *before, const struct ct_flames *after)
{
    struct ct_table stacks = CT_TABLE(struct stack_key, struct stack_weight);
    struct ct_names names = {0};
    uint64_t *weights = calloc(after->list.count + 1, sizeof *weights);
    if (weights && !(match(&stacks, &names, before, NULL) && match(&stacks, &names, after, weights))) {
        free(weights);
        weights = NULL;
    }
    ct_table_clear(&stacks);
    ct_names_clear(&names);
    return weights;
}
