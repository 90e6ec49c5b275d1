/* The names form a trie over their hashes. It only grows at its leaves, each by one compare-and-swap. */
#include "symbols/name_pool.h"

#include "base/table.h"
#include "base/vec.h"

enum { BRANCH_BITS = 2, FIRST_BLOCK = 128, LARGEST_BLOCK = 1 << 18 };

struct ct_pooled_name {
    _Atomic(struct ct_pooled_name *) children[1 << BRANCH_BITS];
    uint32_t hash, length;
    char text[];
};

struct ct_name_block {
    struct ct_name_block *older;
    size_t size;
    atomic_size_t used;
    _Alignas(struct ct_pooled_name) char bytes[];
};

static void *allocate(struct ct_name_pool *pool, size_t size)
{
    size += -size % _Alignof(struct ct_pooled_name);
    struct ct_name_block *newest = pool->newest;
    size_t at = newest ? atomic_fetch_add(&newest->used, size) : 0;
    if (newest && at + size <= newest->size)
        return newest->bytes + at;
    size_t room = size + (newest ? CT_MIN(2 * newest->size, LARGEST_BLOCK) : FIRST_BLOCK);
    struct ct_name_block *block = malloc(sizeof *block + room);
    if (!block)
        return NULL;
    block->older = newest;
    block->size = room;
    atomic_init(&block->used, size);
    while (!atomic_compare_exchange_weak(&pool->newest, &block->older, block))
        continue;
    return block->bytes;
}

static struct ct_pooled_name *create(struct ct_name_pool *pool, const char *text, size_t length,
                                     uint32_t hash)
{
    struct ct_pooled_name *name = length < UINT32_MAX ? allocate(pool, sizeof *name + length + 1) : NULL;
    if (!name)
        return NULL;
    *name = (struct ct_pooled_name){.hash = hash, .length = (uint32_t)length};
    *(char *)mempcpy(name->text, text, length) = '\0';
    return name;
}

const char *ct_name_pool_add(struct ct_name_pool *pool, const char *text, size_t length)
{
    uint64_t hash = ct_hash_bytes(text, length);
    struct ct_pooled_name *created = NULL;
    _Atomic(struct ct_pooled_name *) *link = &pool->root;
    for (uint64_t path = hash;; path <<= BRANCH_BITS) {
        struct ct_pooled_name *name = atomic_load_explicit(link, memory_order_acquire);
        if (!name && !created && !(created = create(pool, text, length, (uint32_t)hash)))
            return NULL;
        if (!name && atomic_compare_exchange_strong(link, &name, created))
            return created->text;
        if (name->hash == (uint32_t)hash && name->length == length && memcmp(name->text, text, length) == 0)
            return name->text;
        link = &name->children[path >> (64 - BRANCH_BITS)];
    }
}

void ct_name_pool_clear(struct ct_name_pool *pool)
{
    for (struct ct_name_block *block = pool->newest, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *pool = (struct ct_name_pool){0};
}
