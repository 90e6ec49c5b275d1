/* Binary search in arrays whose items start with a 64-bit address and are in order of it. */
#ifndef CT_BASE_SEARCH_H
#define CT_BASE_SEARCH_H

#include "base/cursor.h"

/* How many items start at or before ADDRESS. */
static inline size_t ct_count_up_to(const void *items, size_t count, size_t item_size, uint64_t address)
{
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        bool is_before = ct_load((const char *)items + (low + half) * item_size, sizeof address) <= address;
        low = is_before ? low + count - half : low;
        count = half;
    }
    return low;
}

/* The last item that starts at or before ADDRESS, if its second field, an end, is past it. */
static inline const void *ct_span_at(const void *items, size_t count, size_t item_size, uint64_t address)
{
    size_t passed = ct_count_up_to(items, count, item_size, address);
    const char *item = passed ? (const char *)items + (passed - 1) * item_size : NULL;
    return item && address < ct_load(item + sizeof address, sizeof address) ? item : NULL;
}

#define CT_SPAN_AT(items, count, address) ct_span_at(items, count, sizeof *(items), address)

/* For qsort and bsearch. */
static inline int ct_compare_addresses(const void *a, const void *b)
{
    uint64_t first = ct_load(a, sizeof first), second = ct_load(b, sizeof second);
    return (first > second) - (first < second);
}

#endif
