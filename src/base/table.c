#include "base/table.h"

#include "base/cursor.h"
#include "base/vec.h"

uint64_t ct_hash_bytes(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t hash = size;
    for (; size >= 8; at += 8, size -= 8)
        hash = ct_hash_mix(hash, ct_load(at, 8));
    uint64_t tail = 0;
    while (size > 0)
        tail = tail << 8 | at[--size];
    return ct_hash_mix(hash, tail);
}

static bool same_key(const uint8_t *a, const uint8_t *b, size_t size)
{
    for (size_t i = 0; i < size; i += 4)
        if (ct_load(a + i, 4) != ct_load(b + i, 4))
            return false;
    return true;
}

static size_t home_of(const struct ct_table *table, const void *key)
{
    return ct_hash_bytes(key, table->key_size) & table->slot_mask;
}

static uint32_t *slot_for(const struct ct_table *table, const void *key)
{
    size_t slot = home_of(table, key);
    while (table->slots[slot] && !same_key(ct_table_at(table, table->slots[slot] - 1), key, table->key_size))
        slot = (slot + 1) & table->slot_mask;
    return &table->slots[slot];
}

void *ct_table_find(const struct ct_table *table, const void *key)
{
    uint32_t found = table->slots ? *slot_for(table, key) : 0;
    return found ? ct_table_at(table, found - 1) : NULL;
}

static bool grow(struct ct_table *table)
{
    size_t capacity = table->capacity ? table->capacity * 2 : 8;
    void *entries =
        capacity < UINT32_MAX / 2 ? reallocarray(table->entries, capacity, table->entry_size) : NULL;
    if (!entries)
        return false;
    table->entries = entries;
    uint32_t *slots = calloc(capacity * 2, sizeof *slots);
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
    table->slot_mask = capacity * 2 - 1;
    for (size_t i = 0; i < table->count; i++) {
        size_t slot = home_of(table, ct_table_at(table, i));
        while (slots[slot])
            slot = (slot + 1) & table->slot_mask;
        slots[slot] = (uint32_t)i + 1;
    }
    return true;
}

void *ct_table_add(struct ct_table *table, const void *key, bool *added)
{
    uint32_t *slot = table->slots ? slot_for(table, key) : NULL;
    if (added)
        *added = !slot || !*slot;
    if (slot && *slot)
        return ct_table_at(table, *slot - 1);
    if (!slot || table->count == table->capacity) {
        if (!grow(table))
            return NULL;
        slot = slot_for(table, key);
    }
    void *entry = ct_table_at(table, table->count);
    memset(entry, 0, table->entry_size);
    memcpy(entry, key, table->key_size);
    *slot = (uint32_t)++table->count;
    return entry;
}

void ct_table_clear(struct ct_table *table)
{
    free(table->entries);
    free(table->slots);
    *table = (struct ct_table){.key_size = table->key_size, .entry_size = table->entry_size};
}
