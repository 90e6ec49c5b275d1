/* Call-chain clustering, after Ottoni and Maher, "Optimizing function placement for large-scale data-center
 * applications" (CGO 2017). */
#include "analysis/counts/layout.h"

static const double LARGEST_CLUSTER = 1 << 20; /* in bytes */
static const double MOST_DILUTION =
    8; /* a cluster takes in no code that would make it so many times colder */

/* One for each function. The first of a cluster has the sums of all. */
struct member {
    double instructions, size;
    struct member *caller; /* the most frequent, or NULL */
    uint64_t calls;        /* from it */
    struct member *leader, *next, *last;
};

static double density(const struct member *cluster)
{
    return cluster->instructions / cluster->size;
}

static int densest_first(const void *left, const void *right)
{
    const struct member *a = *(struct member *const *)left, *b = *(struct member *const *)right;
    return density(a) != density(b) ? CT_COMPARE(density(b), density(a)) : CT_COMPARE(a, b);
}

static bool find_callers(const struct ct_code_layout *layout, const struct ct_count_list *edges,
                         struct member *members)
{
    struct ct_count_list calls = {0}; /* from callee to caller */
    bool done = true;
    CT_EACH (edge, *edges) {
        const struct ct_placed_function *callee = ct_layout_function_at(layout, edge->to), *caller;
        if (done && callee && callee->symbol->start == edge->to &&
            (caller = ct_layout_function_at(layout, edge->from)) && caller != callee)
            done = ct_count_list_add(&calls,
                                     (struct ct_count){.from = (uint64_t)(callee - layout->functions.items),
                                                       .to = (uint64_t)(caller - layout->functions.items),
                                                       .count = edge->count});
    }
    done = done && ct_count_list_settle(&calls);
    CT_EACH (call, calls) {
        if (call->count > members[call->from].calls) {
            members[call->from].calls = call->count;
            members[call->from].caller = &members[call->to];
        }
    }
    free(calls.items);
    return done;
}

static struct member *leader_of(struct member *member)
{
    while (member->leader != member)
        member = member->leader = member->leader->leader;
    return member;
}

/* CALLEE leads its cluster, as only this call can change that. */
static void follow_caller(struct member *callee)
{
    struct member *cluster = callee->caller ? leader_of(callee->caller) : callee;
    double instructions = cluster->instructions + callee->instructions, size = cluster->size + callee->size;
    if (cluster == callee || size > LARGEST_CLUSTER ||
        instructions / size * MOST_DILUTION < CT_MAX(density(cluster), density(callee)))
        return;
    cluster->instructions = instructions;
    cluster->size = size;
    cluster->last->next = callee;
    cluster->last = callee->last;
    callee->leader = cluster;
}

bool ct_layout_by_heat(struct ct_code_layout *layout, const struct ct_binary_counts *counts,
                       struct ct_error *error)
{
    size_t count = layout->functions.count;
    struct member *members = calloc(count, sizeof *members), **order = calloc(count, sizeof *order);
    struct ct_placed_function *placed = calloc(count, sizeof *placed), *unplaced = layout->functions.items;
    bool done = members && order && placed && find_callers(layout, &counts->edges, members);
    if (done) {
        for (size_t i = 0; i < count; i++) {
            order[i] = members[i].leader = members[i].last = &members[i];
            members[i].instructions = (double)unplaced[i].instructions;
            members[i].size = (double)(unplaced[i].symbol->end - unplaced[i].symbol->start);
        }
        qsort(order, count, sizeof *order, densest_first);
        for (size_t i = 0; i < count; i++)
            follow_caller(order[i]);
        qsort(order, count, sizeof *order, densest_first);
        for (size_t i = 0, next = 0; i < count; i++)
            for (const struct member *member = order[i]; member && order[i]->leader == order[i];
                 member = member->next)
                placed[next++] = unplaced[member - members];
        memcpy(unplaced, placed, count * sizeof *placed);
    }
    free(members);
    free(order);
    free(placed);
    return done || ct_fail_memory(error);
}
