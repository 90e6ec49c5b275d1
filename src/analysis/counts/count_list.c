#include "analysis/counts/count_list.h"

#include <string.h>

enum {
    KEY_WORDS = 3,
    BUCKET_BITS = 8,
    FEW = 16,                /* so few items are sorted faster by insertion */
    WORTH_COMBINING = 65536, /* a smaller list just grows */
};

static inline uint64_t key_word(const struct ct_count *item, unsigned word)
{
    return word == 0 ? item->from : word == 1 ? item->to : (uint64_t)item->isa << 8 | item->flags;
}

static inline bool precedes(const struct ct_count *a, const struct ct_count *b)
{
    if (a->from != b->from)
        return a->from < b->from;
    return a->to != b->to ? a->to < b->to : key_word(a, 2) < key_word(b, 2);
}

static inline bool same_key(const struct ct_count *a, const struct ct_count *b)
{
    return a->from == b->from && a->to == b->to && a->isa == b->isa && a->flags == b->flags;
}

int ct_count_compare(const struct ct_count *a, const struct ct_count *b)
{
    return precedes(a, b) ? -1 : !same_key(a, b);
}

static void sort_by_insertion(struct ct_count *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct ct_count item = items[i];
        size_t place = i;
        for (; place > 0 && precedes(&item, &items[place - 1]); place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

/* A radix sort from the top bit in which the keys differ, because qsort would take a fifth of the time of a
 * whole profile. It leaves groups of up to FEW items unsorted among themselves. */
static void sort_roughly(struct ct_count *items, struct ct_count *spare, size_t count, unsigned word)
{
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_word(&items[i], word);
        low = CT_MIN(low, key);
        high = CT_MAX(high, key);
    }
    if (low == high) {
        if (word + 1 < KEY_WORDS)
            sort_roughly(items, spare, count, word + 1);
        return;
    }
    int bits = CT_MIN(BUCKET_BITS, 64 - __builtin_clzll(count));
    int shift = CT_MAX(0, 64 - __builtin_clzll(high - low) - bits);
    size_t buckets = (size_t)((high - low) >> shift) + 1, next[(1 << BUCKET_BITS) + 1];
    memset(next, 0, (buckets + 1) * sizeof *next);
    for (size_t i = 0; i < count; i++)
        next[((key_word(&items[i], word) - low) >> shift) + 1]++;
    for (size_t bucket = 1; bucket < buckets; bucket++)
        next[bucket] += next[bucket - 1];
    for (size_t i = 0; i < count; i++)
        spare[next[(key_word(&items[i], word) - low) >> shift]++] = items[i];
    memcpy(items, spare, count * sizeof *items);
    for (size_t bucket = 0, start = 0; bucket < buckets; start = next[bucket++])
        if (next[bucket] - start > FEW)
            sort_roughly(items + start, spare, next[bucket] - start, word);
}

bool ct_count_list_settle(struct ct_count_list *list)
{
    if (list->settled == list->count)
        return true;
    struct ct_count *items = list->items;
    if (list->count > FEW) {
        struct ct_count *spare = reallocarray(NULL, list->count, sizeof *spare);
        if (!spare)
            return false;
        sort_roughly(items, spare, list->count, 0);
        free(spare);
    }
    sort_by_insertion(items, list->count);
    size_t kept = 0;
    for (size_t i = 0; i < list->count;) {
        struct ct_count total = items[i];
        for (i++; i < list->count && same_key(&items[i], &total); i++)
            total.count = ct_saturating_add(total.count, items[i].count);
        if (total.count)
            items[kept++] = total;
    }
    list->settled = list->count = kept;
    return true;
}

bool ct_count_list_make_room(struct ct_count_list *list)
{
    if (list->count >= WORTH_COMBINING && !ct_count_list_settle(list))
        return false;
    /* As much room as there are items, so that each sort is paid for by the additions before it. */
    return CT_RESERVE(*list, CT_MAX(list->count, 1));
}

/* The first settled item from START on that does not precede KEY. Its cost grows with the distance. */
static size_t gallop(const struct ct_count_list *list, size_t start, const struct ct_count *key)
{
    size_t end = start;
    for (size_t stride = 1; end < list->settled && precedes(&list->items[end], key); stride *= 2) {
        start = end + 1;
        end = CT_MIN(end + stride, list->settled);
    }
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        if (precedes(&list->items[middle], key))
            start = middle + 1;
        else
            end = middle;
    }
    return start;
}

bool ct_count_list_absorb(struct ct_count_list *list, struct ct_count_list *part, uint64_t weight)
{
    if (weight != 1) {
        CT_EACH (item, *part)
            item->count = ct_saturating_multiply(item->count, weight);
    }
    if (!list->items) {
        *list = *part;
        *part = (struct ct_count_list){0};
        return true;
    }
    /* Runs of one program share most of their keys, which are added to where they stand. */
    size_t place = 0;
    CT_EACH (item, *part) {
        place = gallop(list, place, item);
        if (place < list->settled && same_key(&list->items[place], item)) {
            list->items[place].count = ct_saturating_add(list->items[place].count, item->count);
            place++;
        } else if (!CT_PUSH(*list, *item)) {
            return false;
        }
    }
    return list->count <= 2 * list->settled || ct_count_list_settle(list);
}

size_t ct_count_list_search(const struct ct_count_list *list, uint64_t address)
{
    return gallop(list, 0, &(struct ct_count){.from = address});
}
