/* Finds records by key, for many threads at once and without a lock. A record starts with its key, is
 * complete when it is published, and never moves. Two threads may publish the same key, and a record may drop
 * out, so whoever misses makes the record again, and no result may depend on which twin is found. */
#ifndef CT_BASE_INDEX_H
#define CT_BASE_INDEX_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ct_key {
    uint64_t first, second;
};

enum { CT_INDEX_PROBES = 16 };

/* A record's address, above some bits of its hash, which spare most looks at other records. 0 if empty. */
typedef _Atomic uint64_t ct_index_slot;
enum { CT_TAG_BITS = 16 };

/* Those that have been outgrown stay until the end, for threads that are still looking in them. */
struct ct_index_slots {
    ct_index_slot *items;
    unsigned shift; /* from a hash to a slot */
    struct ct_index_slots *older;
};

struct ct_index {
    _Atomic(struct ct_index_slots *) slots;
    pthread_mutex_t growing;
    atomic_size_t count; /* an estimate */
};

/* For about EXPECTED records at first. False when memory runs out; clear it even so. */
bool ct_index_init(struct ct_index *index, size_t expected);
void ct_index_clear(struct ct_index *index);

/* A loop may keep a copy of them, until it misses. */
static inline const struct ct_index_slots *ct_index_slots(const struct ct_index *index)
{
    return atomic_load_explicit(&index->slots, memory_order_acquire);
}

static inline uint64_t ct_key_hash(struct ct_key key)
{
    return (key.first * 0x9e3779b97f4a7c15ULL + key.second) * 0x9e3779b97f4a7c15ULL;
}

static inline ct_index_slot *ct_home_slot(const struct ct_index_slots *slots, uint64_t hash)
{
    return &slots->items[hash >> slots->shift];
}

static inline uint16_t ct_hash_tag(uint64_t hash)
{
    return (uint16_t)(hash >> 24);
}

static inline void *ct_slot_record(uint64_t slot)
{
    return (void *)(uintptr_t)(slot >> CT_TAG_BITS); // NOLINT(performance-no-int-to-ptr)
}

/* Most likely the record with this hash, found without a branch. It may be any other, or NULL. */
static inline void *ct_slots_guess(const struct ct_index_slots *slots, uint64_t hash)
{
    ct_index_slot *slot = ct_home_slot(slots, hash);
    slot += (uint16_t)atomic_load_explicit(slot, memory_order_relaxed) != ct_hash_tag(hash);
    return ct_slot_record(atomic_load_explicit(slot, memory_order_acquire));
}

static inline bool ct_same_key(struct ct_key a, struct ct_key b)
{
    return !((a.first ^ b.first) | (a.second ^ b.second));
}

static inline void *ct_slots_find(const struct ct_index_slots *all, struct ct_key key)
{
    uint64_t hash = ct_key_hash(key);
    ct_index_slot *slots = ct_home_slot(all, hash);
    for (unsigned probes = 0; probes < CT_INDEX_PROBES; probes++) {
        uint64_t slot = atomic_load_explicit(slots + probes, memory_order_acquire);
        struct ct_key *record = ct_slot_record(slot);
        if (!slot || __builtin_expect((uint16_t)slot == ct_hash_tag(hash) && ct_same_key(*record, key), true))
            return record;
    }
    return NULL;
}

static inline void *ct_index_find(const struct ct_index *index, struct ct_key key)
{
    return ct_slots_find(ct_index_slots(index), key);
}

/* It takes the place of any record with the same key. It must be from an arena, whose addresses have 48 bits.
 */
void ct_index_publish(struct ct_index *index, struct ct_key *record);

#endif
