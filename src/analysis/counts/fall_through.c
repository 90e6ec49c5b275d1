/* This is the asymmetric travelling salesman's problem. The nodes stand in a ring, at first in their given
 * order, and a stretch of it moves elsewhere whenever that makes more flow fall through. */
#include "analysis/counts/fall_through.h"

enum { MOST_PASSES = 16, FURTHEST_MOVE = 1024 };

struct node {
    uint32_t previous, next;
    const struct ct_count *flows;
    size_t flow_count;
    double kept; /* what falling through to `next` is worth */
};

/* Where a node has one successor, falling through saves the jump as well as taking it. */
static double worth(const struct node *node, uint32_t target)
{
    for (size_t i = 0; target && i < node->flow_count; i++)
        if (node->flows[i].to == target)
            return (double)node->flows[i].count * (node->flow_count == 1 ? 1.0625 : 1);
    return 0;
}

static void join(struct node *nodes, uint32_t first, uint32_t second)
{
    nodes[first].next = second;
    nodes[first].kept = worth(&nodes[first], second);
    nodes[second].previous = first;
}

/* Makes TARGET follow SOURCE, if the nodes between them can be put somewhere at a smaller loss. */
static bool try_flow(struct node *nodes, uint32_t source, uint32_t target)
{
    double gain = worth(&nodes[source], target) - nodes[source].kept, best_gain = 0;
    if (gain <= 0)
        return false;
    uint32_t first = nodes[source].next, last = nodes[target].previous, best = source;
    gain -= nodes[last].kept;
    for (uint32_t at = target, left = FURTHEST_MOVE; at != source && left; at = nodes[at].next, left--) {
        double sum = gain + worth(&nodes[at], first) + worth(&nodes[last], nodes[at].next) - nodes[at].kept;
        if (sum > best_gain) {
            best_gain = sum;
            best = at;
        }
    }
    if (best == source)
        return false;
    join(nodes, source, target);
    join(nodes, last, nodes[best].next);
    join(nodes, best, first);
    return true;
}

static int heaviest_first(const void *left, const void *right)
{
    const struct ct_count *a = left, *b = right;
    return a->count != b->count ? CT_COMPARE(b->count, a->count) : ct_count_compare(a, b);
}

/* The ring falls apart where nothing falls through. The entry's chain comes first, then the hottest. */
static void list_chains(const struct node *nodes, const uint64_t *heat, size_t count,
                        struct ct_count_list *chains, uint32_t *order)
{
    chains->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (nodes[nodes[i].previous].kept > 0)
            continue;
        struct ct_count chain = {.from = i, .count = i ? heat[i] : UINT64_MAX};
        for (uint32_t at = i; nodes[at].kept > 0; at = nodes[at].next)
            chain.count = CT_MAX(chain.count, heat[nodes[at].next]);
        chains->items[chains->count++] = chain;
    }
    CT_SORT(*chains, heaviest_first);
    CT_EACH (chain, *chains) {
        uint32_t at = *order++ = (uint32_t)chain->from;
        while (nodes[at].kept > 0)
            at = *order++ = nodes[at].next;
    }
}

bool ct_order_for_fall_through(const uint64_t *heat, size_t count, const struct ct_count_list *flows,
                               uint32_t *order)
{
    struct node *nodes = calloc(count, sizeof *nodes);
    struct ct_count_list ranked = {0};
    if (!nodes || !CT_RESERVE(ranked, CT_MAX(count, flows->count))) {
        free(nodes);
        return false;
    }
    CT_EACH (flow, *flows) {
        if (!nodes[flow->from].flow_count++)
            nodes[flow->from].flows = flow;
        if (flow->from != flow->to)
            ranked.items[ranked.count++] = *flow;
    }
    CT_SORT(ranked, heaviest_first);
    for (uint32_t i = 0; i < count; i++)
        join(nodes, i, i + 1 < count ? i + 1 : 0);
    bool improved = true;
    for (unsigned pass = 0; improved && pass < MOST_PASSES; pass++) {
        improved = false;
        CT_EACH (flow, ranked)
            improved |= try_flow(nodes, (uint32_t)flow->from, (uint32_t)flow->to);
    }
    list_chains(nodes, heat, count, &ranked, order);
    free(nodes);
    free(ranked.items);
    return true;
}
