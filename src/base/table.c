#include "base/table.h"

#include "base/cursor.h"
#include "base/vec.h"

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t hash = size;
    for (; size >= 8; at += 8, size -= 8)
        hash = ct_hash_mix(hash, ct_load(at, 8));
    if (size >= 4)
        return ct_hash_mix(hash, ct_load(at, 4) | ct_load(at + size - 4, 4) << 8 * (size - 4));
    uint64_t tail = 0;
    while (size > 0)
        tail = tail << 8 | at[--size];
    return ct_hash_mix(hash, tail);
}

uint64_t ct_hash_bytes(const void *bytes, size_t size)
{
    return hash_bytes(bytes, size);
}

static inline bool same_key(const uint8_t *a, const uint8_t *b, size_t size)
{
    for (size_t i = 0; i < size; i += 4)
        if (ct_load(a + i, 4) != ct_load(b + i, 4))
            return false;
    return true;
}

/* The bits of a slot that an index does not need hold more of the hash, so that other entries are seldom
 * read. */
static uint32_t tag_of(const struct ct_table *table, uint64_t hash)
{
    return (uint32_t)hash & ~(uint32_t)table->slot_mask;
}

static void *entry_in(const struct ct_table *table, uint32_t slot)
{
    return ct_table_at(table, (slot & table->slot_mask) - 1);
}

static inline uint32_t *slot_for(const struct ct_table *table, const void *key, size_t key_size,
                                 uint64_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & table->slot_mask];
        if (!*slot || (tag_of(table, *slot ^ hash) == 0 && same_key(entry_in(table, *slot), key, key_size)))
            return slot;
    }
}

static inline void *find(const struct ct_table *table, const void *key, size_t key_size)
{
    uint32_t found = *slot_for(table, key, key_size, hash_bytes(key, key_size));
    return found ? entry_in(table, found) : NULL;
}

/* The commonest sizes of key get code without loops. */
void *ct_table_find(const struct ct_table *table, const void *key)
{
    return !table->slots          ? NULL
           : table->key_size == 4 ? find(table, key, 4)
           : table->key_size == 8 ? find(table, key, 8)
                                  : find(table, key, table->key_size);
}

/* Returns how many entries there is room for then; 0 when memory runs out. */
static size_t grow_entries(struct ct_table *table)
{
    size_t capacity = table->capacity ? table->capacity * 2 : 8;
    void *entries =
        capacity < UINT32_MAX / 2 ? reallocarray(table->entries, capacity, table->entry_size) : NULL;
    if (!entries)
        return 0;
    table->entries = entries;
    return capacity;
}

static bool grow(struct ct_table *table)
{
    size_t capacity = grow_entries(table);
    if (!capacity)
        return false;
    uint32_t *slots = calloc(capacity * 2, sizeof *slots);
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
    table->slot_mask = capacity * 2 - 1;
    for (size_t i = 0; i < table->count; i++) {
        uint64_t hash = ct_hash_bytes(ct_table_at(table, i), table->key_size);
        size_t slot = hash & table->slot_mask;
        while (slots[slot])
            slot = (slot + 1) & table->slot_mask;
        slots[slot] = tag_of(table, hash) | ((uint32_t)i + 1);
    }
    return true;
}

void *ct_table_add(struct ct_table *table, const void *key, bool *added)
{
    uint64_t hash = hash_bytes(key, table->key_size);
    uint32_t *slot = table->slots ? slot_for(table, key, table->key_size, hash) : NULL;
    if (added)
        *added = !slot || !*slot;
    if (slot && *slot)
        return entry_in(table, *slot);
    if (!slot || table->count == table->capacity) {
        if (!grow(table))
            return NULL;
        slot = slot_for(table, key, table->key_size, hash);
    }
    void *entry = ct_table_at(table, table->count);
    memset(entry, 0, table->entry_size);
    memcpy(entry, key, table->key_size);
    *slot = tag_of(table, hash) | (uint32_t)++table->count;
    return entry;
}

void ct_table_prefetch(const struct ct_table *table, const void *keys, size_t count)
{
    uint64_t hashes[CT_TABLE_BATCH];
    for (size_t i = 0; table->slots && i < count; i++) {
        hashes[i] = hash_bytes((const uint8_t *)keys + i * table->key_size, table->key_size);
        __builtin_prefetch(&table->slots[hashes[i] & table->slot_mask]);
    }
    for (size_t i = 0; table->slots && i < count; i++) {
        uint32_t slot = table->slots[hashes[i] & table->slot_mask];
        if (slot)
            __builtin_prefetch(entry_in(table, slot));
    }
}

bool ct_table_append(struct ct_table *table, const void *entry)
{
    if (table->count == table->capacity) {
        size_t capacity = grow_entries(table);
        if (!capacity)
            return false;
        table->capacity = capacity;
    }
    memcpy(ct_table_at(table, table->count++), entry, table->entry_size);
    return true;
}

void ct_table_clear(struct ct_table *table)
{
    free(table->entries);
    free(table->slots);
    *table = (struct ct_table){.key_size = table->key_size, .entry_size = table->entry_size};
}
