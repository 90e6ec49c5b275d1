#include "analysis/counts/count_list.h"

#include <string.h>

enum {
    KEY_WORDS = 3,
    DIGIT_BITS = 13,
    FEW = 16,                  /* so few items are sorted faster by insertion */
    WORTH_COMBINING = 1 << 18, /* a smaller list just grows */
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

/* Sorting moves tickets, a quarter of the size of items: part of a key above the item's index. */
enum { INDEX_BITS = 32 };

static inline uint32_t index_of(uint64_t ticket)
{
    return (uint32_t)ticket;
}

static unsigned bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* Puts the top bits in which one word of the keys differs on the tickets, and returns how many they are. */
static unsigned mark_tickets(const struct ct_count *items, uint64_t *tickets, size_t count, unsigned word)
{
    /* An address of all ones would waste most of the bits, so it stands as the highest other one plus 1. */
    uint64_t low = UINT64_MAX, past_high = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_word(&items[index_of(tickets[i])], word);
        low = CT_MIN(low, key);
        past_high = CT_MAX(past_high, key + 1);
    }
    if (!past_high)
        return 0;
    unsigned bits = bit_length(past_high - low), shift = bits - CT_MIN(bits, 64 - INDEX_BITS);
    uint64_t differences = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_word(&items[index_of(tickets[i])], word);
        uint64_t mark = (CT_MIN(key, past_high) - low) >> shift;
        differences |= mark;
        tickets[i] = mark << INDEX_BITS | index_of(tickets[i]);
    }
    return bit_length(differences);
}

/* A radix sort by the marks, from their lowest digit up. */
static void sort_tickets(uint64_t *tickets, uint64_t *spare, size_t count, unsigned bits)
{
    unsigned widest = CT_MIN(DIGIT_BITS, bit_length(count)), passes = (bits + widest - 1) / widest;
    unsigned width = (bits + passes - 1) / passes;
    uint32_t next[1 << DIGIT_BITS], mask = (1U << width) - 1;
    uint64_t *from = tickets, *to = spare;
    for (unsigned shift = INDEX_BITS; shift < INDEX_BITS + bits; shift += width) {
        memset(next, 0, sizeof *next << width);
        for (size_t i = 0; i < count; i++)
            next[from[i] >> shift & mask]++;
        for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
            start += next[digit];
            next[digit] = start - next[digit];
        }
        for (size_t i = 0; i < count; i++)
            to[next[from[i] >> shift & mask]++] = from[i];
        uint64_t *filled = to;
        to = from;
        from = filled;
    }
    if (from != tickets)
        memcpy(tickets, from, count * sizeof *tickets);
}

/* Leaves groups of up to FEW items unsorted among themselves. */
static void sort_roughly(const struct ct_count *items, uint64_t *tickets, uint64_t *spare, size_t count,
                         unsigned word)
{
    unsigned bits;
    while (!(bits = mark_tickets(items, tickets, count, word)))
        if (++word == KEY_WORDS)
            return;
    sort_tickets(tickets, spare, count, bits);
    for (size_t start = 0; start + FEW < count; start++) {
        if ((tickets[start] ^ tickets[start + FEW]) >> INDEX_BITS)
            continue;
        size_t end = start + FEW;
        while (end < count && !((tickets[start] ^ tickets[end]) >> INDEX_BITS))
            end++;
        sort_roughly(items, tickets + start, spare, end - start, word);
        start = end - 1;
    }
}

/* Copies the items in the order of their tickets, finishes the sort by insertion, and adds up repeats. */
static size_t gather(const struct ct_count *items, const uint64_t *tickets, size_t count,
                     struct ct_count *sorted)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&items[index_of(tickets[CT_MIN(i + FEW, count - 1)])]);
        const struct ct_count *item = &items[index_of(tickets[i])];
        size_t place = kept;
        while (place > 0 && precedes(item, &sorted[place - 1]))
            place--;
        if (place > 0 && same_key(item, &sorted[place - 1])) {
            sorted[place - 1].count = ct_saturating_add(sorted[place - 1].count, item->count);
        } else if (item->count) {
            if (place < kept)
                memmove(&sorted[place + 1], &sorted[place], (kept - place) * sizeof *sorted);
            sorted[place] = *item;
            kept++;
        }
    }
    return kept;
}

static bool is_in_order(const struct ct_count_list *list)
{
    for (size_t i = list->settled; i < list->count; i++)
        if (!list->items[i].count || (i && !precedes(&list->items[i - 1], &list->items[i])))
            return false;
    return true;
}

bool ct_count_list_settle(struct ct_count_list *list)
{
    size_t count = list->count;
    if (is_in_order(list)) {
        list->settled = count;
        return true;
    }
    struct ct_count *sorted = count <= UINT32_MAX ? reallocarray(NULL, count, sizeof *sorted) : NULL;
    uint64_t *tickets = sorted ? reallocarray(NULL, count, sizeof *tickets) : NULL;
    if (!tickets) {
        free(sorted);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        tickets[i] = i;
    if (count > FEW)
        sort_roughly(list->items, tickets, (uint64_t *)sorted, count, 0);
    size_t kept = gather(list->items, tickets, count, sorted);
    free(tickets);
    free(list->items);
    *list = (struct ct_count_list){sorted, kept, count, kept};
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
