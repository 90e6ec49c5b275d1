#include "base/index.h"

#include "base/pages.h"

#include <stdlib.h>

enum {
    LEAST_BITS = 9,
    SPARSENESS = 2, /* slots for each record, at least: most must be in one of their first two */
    SAMPLING = 16,  /* threads would contend to count every record */
    PAGE = 4096,
    HUGE_SLOTS = 1 << 17,
};

static size_t slot_count(const struct ct_index_slots *slots)
{
    return (size_t)1 << (64 - slots->shift);
}

/* Hashes leave the last few slots to probes. */
static size_t slots_size(const struct ct_index_slots *slots)
{
    return (slot_count(slots) + CT_INDEX_PROBES) * sizeof *slots->items;
}

static struct ct_index_slots *make_slots(unsigned bits, struct ct_index_slots *older)
{
    struct ct_index_slots *slots = malloc(sizeof *slots);
    if (!slots)
        return NULL;
    *slots = (struct ct_index_slots){.shift = 64 - bits, .older = older};
    slots->items =
        ct_pages_reserve(slots_size(slots), slot_count(slots) < HUGE_SLOTS ? slots_size(slots) : 0);
    if (!slots->items) {
        free(slots);
        return NULL;
    }
    /* A page that is read before it is written faults twice. */
    for (size_t i = 0; i < slot_count(slots); i += PAGE / sizeof *slots->items)
        atomic_store_explicit(&slots->items[i], 0, memory_order_relaxed);
    return slots;
}

bool ct_index_init(struct ct_index *index, size_t expected)
{
    unsigned bits = LEAST_BITS;
    while (((size_t)1 << bits) / (SPARSENESS + 1) < expected)
        bits++;
    *index = (struct ct_index){.slots = make_slots(bits, NULL), .growing = PTHREAD_MUTEX_INITIALIZER};
    return ct_index_slots(index);
}

void ct_index_clear(struct ct_index *index)
{
    for (struct ct_index_slots *slots = atomic_exchange(&index->slots, NULL), *older; slots; slots = older) {
        older = slots->older;
        ct_pages_free(slots->items, slots_size(slots));
        free(slots);
    }
}

static void place(const struct ct_index_slots *slots, struct ct_key *record)
{
    uint64_t hash = ct_key_hash(*record);
    ct_index_slot *slot = ct_home_slot(slots, hash);
    for (unsigned probes = 1; probes < CT_INDEX_PROBES; probes++, slot++) {
        uint64_t known = atomic_load_explicit(slot, memory_order_acquire);
        if (!known || ((uint16_t)known == ct_hash_tag(hash) &&
                       ct_same_key(*(struct ct_key *)ct_slot_record(known), *record)))
            break;
    }
    atomic_store_explicit(slot, (uint64_t)(uintptr_t)record << CT_TAG_BITS | ct_hash_tag(hash),
                          memory_order_release);
}

/* Other threads go on meanwhile. Without memory the slots stay as they are, which is only slower. */
static void grow(struct ct_index *index, size_t count)
{
    enum { AHEAD = 32 };
    if (pthread_mutex_trylock(&index->growing) != 0)
        return;
    struct ct_index_slots *old = atomic_load(&index->slots);
    struct ct_index_slots *larger =
        count > slot_count(old) / SPARSENESS ? make_slots(64 - old->shift + 2, old) : NULL;
    for (size_t i = 0; larger && i < slot_count(old) + CT_INDEX_PROBES; i++) {
        if (i + AHEAD < slot_count(old))
            __builtin_prefetch(
                ct_slot_record(atomic_load_explicit(&old->items[i + AHEAD], memory_order_relaxed)));
        struct ct_key *record = ct_slot_record(atomic_load_explicit(&old->items[i], memory_order_acquire));
        if (record)
            place(larger, record);
    }
    if (larger)
        atomic_store(&index->slots, larger);
    pthread_mutex_unlock(&index->growing);
}

void ct_index_publish(struct ct_index *index, struct ct_key *record)
{
    const struct ct_index_slots *slots = ct_index_slots(index);
    place(slots, record);
    if ((ct_key_hash(*record) >> 32) % SAMPLING)
        return;
    size_t count = atomic_fetch_add_explicit(&index->count, SAMPLING, memory_order_relaxed);
    if (count > slot_count(slots) / SPARSENESS)
        grow(index, count);
}
