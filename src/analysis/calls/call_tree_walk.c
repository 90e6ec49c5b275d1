/* Fills a call tree by following every thread through a trace. The threads build one tree of sites, and that
 * is named at the end. */
#include "analysis/calls/call_tree.h"
#include "analysis/stacks/visits.h"

struct node {
    struct ct_key key;        /* its parent and its site; or 0, and the tree's root that it stands for */
    struct node *for_callees; /* itself, unless the stack is too deep */
    uint32_t depth;
    uint32_t root;  /* the tree's */
    uint32_t index; /* in the tree; CT_NONE until it is there */
    _Atomic uint64_t count, weight, calls;
};

struct builder {
    struct ct_call_tree *tree;
    struct ct_index nodes;
    ct_owners owners;
};

/* A thread adds up its recent visits to a node, since all threads would contend for the hot ones. */
struct recent {
    const struct node *parent;
    const struct ct_site *site;
    struct node *node, *for_callees;
    uint64_t count, weight, calls;
    uint64_t unused;
};

enum { RECENT_BITS = 12, AHEAD = 16 };

/* One thread's. */
struct grower {
    struct recent recent[1 << RECENT_BITS];
    struct builder *builder;
    struct ct_sites *sites;
    struct ct_walker *walker;
    CT_VEC(struct node *) made;
    CT_VEC(const struct ct_call *) unknown;
    /* Where the walk has got to: the calls that it began in, and the parents of those that it has made. */
    const struct ct_call *call;
    CT_VEC(struct node *) parents;
    struct node *root, *parent;
    uint64_t reading;
};

static struct node *parent_of(const struct node *node)
{
    return (struct node *)(uintptr_t)node->key.first; // NOLINT(performance-no-int-to-ptr): it is a pointer
}

static struct ct_site *site_of(const struct node *node)
{
    return (struct ct_site *)(uintptr_t)node->key.second; // NOLINT(performance-no-int-to-ptr): as above
}

/* Unless a limit was asked for, a deep stack only leaves out what it already holds, which changes no share.
 */
static bool is_too_deep(const struct ct_call_tree *tree, const struct node *node)
{
    if (tree->has_callers && node->depth < tree->max_stack)
        return false;
    if (!tree->has_callers || tree->cuts_stacks)
        return true;
    const struct ct_site *site = site_of(node);
    const struct node *caller = parent_of(node);
    while (
        caller->depth && site_of(caller) != site &&
        !(site_of(caller)->key.first == site->key.first && site_of(caller)->key.second == site->key.second))
        caller = parent_of(caller);
    return caller->depth;
}

/* NULL when memory runs out. */
static struct node *find_node(struct grower *grower, struct node *parent, uint64_t which)
{
    struct ct_key key = {(uintptr_t)parent, which};
    struct node *node = ct_index_find(&grower->builder->nodes, key);
    if (node || !CT_RESERVE(grower->made, 1) || !(node = ct_walker_take(grower->walker, sizeof *node)))
        return node;
    node->key = key;
    node->depth = parent ? parent->depth + 1 : 0;
    node->root = parent ? parent->root : (uint32_t)which;
    node->index = parent ? CT_NONE : node->root;
    node->for_callees = parent && is_too_deep(grower->builder->tree, node) ? parent : node;
    ct_index_publish(&grower->builder->nodes, &node->key);
    if (parent)
        grower->made.items[grower->made.count++] = node;
    return node;
}

/* The parent of what runs in CALL. Each call remembers it, for the root that it last had. */
static struct node *node_of_call(struct grower *grower, const struct ct_call *call)
{
    struct node *node = NULL;
    for (grower->unknown.count = 0; call; call = call->caller) {
        node = (struct node *)atomic_load_explicit(&call->note, memory_order_acquire);
        if (node && node->root == grower->root->root)
            break;
        if (!CT_PUSH(grower->unknown, call))
            return NULL;
    }
    for (node = call ? node : grower->root; grower->unknown.count;) {
        call = grower->unknown.items[--grower->unknown.count];
        struct ct_site *site = ct_site_of_call(grower->sites, grower->walker, call);
        if (!site || !(node = find_node(grower, node, (uintptr_t)site)))
            return NULL;
        node = node->for_callees;
        atomic_store_explicit(&((struct ct_call *)call)->note, node, memory_order_release);
    }
    return node;
}

static void add_recent(const struct recent *recent)
{
    if (!recent->node)
        return;
    atomic_fetch_add_explicit(&recent->node->count, recent->count, memory_order_relaxed);
    if (recent->weight)
        atomic_fetch_add_explicit(&recent->node->weight, recent->weight, memory_order_relaxed);
    if (recent->calls)
        atomic_fetch_add_explicit(&recent->node->calls, recent->calls, memory_order_relaxed);
}

/* The parent after POPS frames have gone, where the walk has made DEPTH of them. */
static struct node *leave_calls(struct grower *grower, size_t pops, size_t depth)
{
    for (; pops > depth && grower->call; pops--)
        grower->call = grower->call->caller;
    return node_of_call(grower, grower->call);
}

static bool take(void *local, const struct ct_walk *walk, const struct ct_visit *visit, size_t count,
                 bool is_first, struct ct_error *error)
{
    struct grower *grower = local;
    if (is_first) {
        grower->call = walk->stack;
        grower->parents.count = 0;
        grower->reading = walk->reading;
        grower->root = find_node(grower, NULL, walk->tag);
        grower->parent = grower->root ? node_of_call(grower, walk->stack) : NULL;
    }
    struct node *parent = CT_RESERVE(grower->parents, count + 1) ? grower->parent : NULL,
                **parents = grower->parents.items;
    size_t depth = grower->parents.count;
    uint64_t reading = grower->reading;
    for (const struct ct_visit *end = visit + count; parent && visit < end; visit++) {
        struct recent *recent =
            &grower->recent[ct_key_hash((struct ct_key){(uintptr_t)parent, (uintptr_t)visit->site}) >>
                            (64 - RECENT_BITS)];
        if (recent->parent != parent || recent->site != visit->site) {
            struct node *node = find_node(grower, parent, (uintptr_t)visit->site);
            if (!node)
                return ct_fail_memory(error);
            add_recent(recent);
            *recent = (struct recent){parent, visit->site, node, .for_callees = node->for_callees};
        }
        recent->count += visit->instructions;
        recent->weight += visit->reading - reading;
        recent->calls += visit->is_call;
        reading = visit->reading;
        /* What a visit does cannot be predicted, so this computes where it could branch. */
        parents[depth] = parent;
        parents[depth + 1] = recent->for_callees;
        if (__builtin_expect(visit->pops > depth, false)) {
            parent = leave_calls(grower, visit->pops, depth);
            depth = 0;
        } else {
            depth = depth + visit->pushes - visit->pops;
            parent = parents[depth];
        }
    }
    grower->parent = parent;
    grower->parents.count = depth;
    grower->reading = reading;
    return parent || ct_fail_memory(error);
}

static void *create(void *context, struct ct_sites *sites, struct ct_walker *walker)
{
    enum { CACHE_LINE = 64 };
    struct grower *grower =
        aligned_alloc(CACHE_LINE, (sizeof *grower + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
    if (!grower)
        return NULL;
    memset(grower, 0, sizeof *grower);
    grower->builder = context;
    grower->sites = sites;
    grower->walker = walker;
    return grower;
}

static bool finish(void *local, struct ct_error *error)
{
    (void)error;
    struct grower *grower = local;
    for (size_t i = 0; i < CT_LENGTH(grower->recent); i++)
        add_recent(&grower->recent[i]);
    return true;
}

static void destroy(void *local)
{
    struct grower *grower = local;
    free(grower->made.items);
    free(grower->unknown.items);
    free(grower->parents.items);
    free(grower);
}

static bool choose(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *tag,
                   struct ct_error *error)
{
    struct builder *builder = context;
    return ct_call_tree_own(builder->tree, &builder->owners, session, slice, tag, error);
}

typedef CT_VEC(struct node *) node_list;

/* All but the roots. */
static bool list_nodes(void *const *growers, size_t count, node_list *nodes)
{
    for (size_t i = 0; i < count; i++) {
        const struct grower *grower = growers[i];
        if (grower && !CT_RESERVE(*nodes, grower->made.count))
            return false;
        for (size_t k = 0; grower && k < grower->made.count; k++)
            nodes->items[nodes->count++] = grower->made.items[k];
    }
    return true;
}

static int by_address(const void *left, const void *right)
{
    const struct ct_site *a = *(struct ct_site *const *)left, *b = *(struct ct_site *const *)right;
    uint64_t first = a->mapping ? a->mapping->binary->number : UINT64_MAX;
    uint64_t second = b->mapping ? b->mapping->binary->number : UINT64_MAX;
    return first != second          ? CT_COMPARE(first, second)
           : a->lowest != b->lowest ? CT_COMPARE(a->lowest, b->lowest)
                                    : CT_COMPARE(a->key.second, b->key.second);
}

/* In an order that does not depend on which thread found what. */
static bool name_sites(struct ct_frames *frames, const node_list *nodes)
{
    CT_VEC(struct ct_site *) sites = {0};
    bool ok = true;
    CT_EACH (node, *nodes) {
        __builtin_prefetch(*CT_MIN(node + AHEAD, nodes->items + nodes->count - 1));
        struct ct_site *site = site_of(*node);
        ok = ok && (site->frame || CT_PUSH(sites, site));
        site->frame = CT_NONE;
    }
    CT_SORT(sites, by_address);
    CT_EACH (site, sites) {
        (*site)->frame = 0;
        ok = ok && ct_site_frame(*site, frames) != CT_NONE;
    }
    free(sites.items);
    return ok;
}

static int by_parent(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    uint32_t first = parent_of(a)->index, second = parent_of(b)->index;
    return first != second ? CT_COMPARE(first, second) : CT_COMPARE(site_of(a)->frame, site_of(b)->frame);
}

static int by_depth(const void *left, const void *right)
{
    return CT_COMPARE((*(struct node *const *)left)->depth, (*(struct node *const *)right)->depth);
}

static bool add_node(struct ct_call_tree *tree, struct node *node)
{
    node->index = ct_call_tree_add_child(tree, parent_of(node)->index, site_of(node)->frame - 1);
    if (node->index == CT_NONE)
        return false;
    struct ct_call_node *named = ct_call_node(tree, node->index);
    named->count += node->count;
    named->weight += node->weight;
    /* A function's first instruction may be of one that is inlined in it. */
    while (node->calls && ct_frame(tree->frames, named->frame)->depth > 0)
        named = ct_call_node(tree, named->parent);
    named->calls += node->calls;
    return true;
}

static bool add_nodes(struct ct_call_tree *tree, node_list *nodes)
{
    node_list waiting = {0}; /* for callers that another thread found */
    bool ok = true;
    if (tree->options.in_order)
        CT_SORT(*nodes, by_depth);
    for (size_t i = 0, level_end = 0; ok && i < nodes->count; i++) {
        if (tree->options.in_order && i == level_end) {
            while (level_end < nodes->count && nodes->items[level_end]->depth == nodes->items[i]->depth)
                level_end++;
            qsort(nodes->items + i, level_end - i, sizeof *nodes->items, by_parent);
        }
        __builtin_prefetch(nodes->items[CT_MIN(i + 2 * AHEAD, nodes->count - 1)]);
        __builtin_prefetch(parent_of(nodes->items[CT_MIN(i + AHEAD, nodes->count - 1)]));
        for (struct node *node = nodes->items[i]; ok && node->index == CT_NONE; node = parent_of(node))
            ok = CT_PUSH(waiting, node);
        while (ok && waiting.count)
            ok = add_node(tree, waiting.items[--waiting.count]);
    }
    free(waiting.items);
    return ok;
}

static bool end(void *context, void *const *growers, size_t count, struct ct_error *error)
{
    struct ct_call_tree *tree = ((struct builder *)context)->tree;
    node_list nodes = {0};
    bool ok =
        list_nodes(growers, count, &nodes) && name_sites(tree->frames, &nodes) && add_nodes(tree, &nodes);
    free(nodes.items);
    return ok || ct_fail_memory(error);
}

bool ct_call_tree_add_walk(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    enum { BYTES_PER_NODE = 64, MOST_EXPECTED = 320000 };
    struct builder builder = {.tree = tree};
    struct ct_visit_reader reader = {&builder,
                                     tree->options.detail,
                                     tree->weight,
                                     !(ct_filter_parts(tree->filter) & CT_FILTER_TIME),
                                     choose,
                                     create,
                                     take,
                                     finish,
                                     destroy,
                                     .end = end,
                                     .within = tree->filter};
    tree->has_callers = tree->options.shape == CT_TREE_STACKS;
    size_t expected = (size_t)CT_MIN(trace->capture->layout.trace_bytes / BYTES_PER_NODE, MOST_EXPECTED);
    bool ok = (ct_index_init(&builder.nodes, expected) || ct_fail_memory(error)) &&
              ct_walk_visits(trace, &reader, error);
    ct_index_clear(&builder.nodes);
    free(builder.owners.items);
    return ok;
}
