/* Counted pairs of addresses, kept sorted and without repeats at a cost that is linear in what is added. */
#ifndef CT_ANALYSIS_COUNTS_COUNT_LIST_H
#define CT_ANALYSIS_COUNTS_COUNT_LIST_H

#include "base/vec.h"

#include <stdint.h>

/* A run, from its first instruction to its last, or an edge, from a taken branch to its target. */
struct ct_count {
    uint64_t from, to;
    uint64_t count; /* never 0 once settled; sums stop at UINT64_MAX */
    uint8_t isa;    /* of a run */
    /* An edge's ct_instruction_flags. CT_IS_SKIPPED marks a run that ends at an untaken branch, and an edge
     * whose target the trace does not show. */
    uint8_t flags;
};

/* Sorted by every field but the count. Two items may differ in `isa` or `flags` alone. A zeroed list is
 * empty; free(list.items) releases it. */
struct ct_count_list {
    struct ct_count *items;
    size_t count, capacity;
    size_t settled; /* how many leading items are sorted and distinct */
};

int ct_count_compare(const struct ct_count *a, const struct ct_count *b);

/* Those that return a bool return false when memory runs out. */

/* Sorts the list, adds up repeats and drops zeros. */
bool ct_count_list_settle(struct ct_count_list *list);

/* Makes room for one more item, by combining repeats if the list is large. */
bool ct_count_list_make_room(struct ct_count_list *list);

static inline bool ct_count_list_add(struct ct_count_list *list, struct ct_count item)
{
    if (list->count == list->capacity && !ct_count_list_make_room(list))
        return false;
    list->items[list->count++] = item;
    return true;
}

/* Adds WEIGHT times a settled list, whose memory it may take over. */
bool ct_count_list_absorb(struct ct_count_list *list, struct ct_count_list *part, uint64_t weight);

/* The index of the first item in a settled list whose `from` is at least ADDRESS, or else its `count`. */
size_t ct_count_list_search(const struct ct_count_list *list, uint64_t address);

static inline uint64_t ct_saturating_add(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t ct_saturating_multiply(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* The item at *INDEX with the counts of all that have its two addresses. Steps past them. */
static inline struct ct_count ct_count_list_next(const struct ct_count_list *list, size_t *index)
{
    struct ct_count sum = list->items[*index];
    while (++*index < list->count && list->items[*index].from == sum.from && list->items[*index].to == sum.to)
        sum.count = ct_saturating_add(sum.count, list->items[*index].count);
    return sum;
}

#endif
