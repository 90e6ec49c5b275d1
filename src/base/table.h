/* A hash table of fixed-size entries that start with their key. Entries stay in the order they were added, so
 * iteration is repeatable and an entry's index is a stable name for it. Adding one may move them all. */
#ifndef CT_BASE_TABLE_H
#define CT_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ct_table {
    void *entries;
    size_t count, capacity;
    uint32_t *slots; /* an entry's index plus one within the mask and part of its hash above it, or 0 */
    size_t slot_mask;
    uint32_t key_size, entry_size;
};

/* The key is compared as bytes, so it must have no padding. Its size is a multiple of 4. */
#define CT_TABLE(key_type, entry_type)                                                                       \
    ((struct ct_table){.key_size = sizeof(key_type), .entry_size = sizeof(entry_type)})

void *ct_table_find(const struct ct_table *table, const void *key);

/* The entry for KEY, added with a zeroed value if it was absent. NULL when memory runs out. ADDED may be
 * NULL. */
void *ct_table_add(struct ct_table *table, const void *key, bool *added);

/* Adds ENTRY whether or not its key is there. From then on the table is only a list: nothing else may be
 * added or looked for. False when memory runs out. */
bool ct_table_append(struct ct_table *table, const void *entry);

static inline void *ct_table_at(const struct ct_table *table, size_t index)
{
    return (char *)table->entries + index * table->entry_size;
}

static inline size_t ct_table_index(const struct ct_table *table, const void *entry)
{
    return (size_t)((const char *)entry - (const char *)table->entries) / table->entry_size;
}

/* For some KEYS that are about to be looked up, so that their cache misses overlap. */
enum { CT_TABLE_BATCH = 64 };
void ct_table_prefetch(const struct ct_table *table, const void *keys, size_t count);

/* Empties the table and releases its memory. It can be used again. */
void ct_table_clear(struct ct_table *table);

static inline uint64_t ct_hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

uint64_t ct_hash_bytes(const void *bytes, size_t size);

#endif
