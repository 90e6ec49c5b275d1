/* Memory that many threads take small records from, without a lock, and that is freed all at once. */
#ifndef CT_BASE_ARENA_H
#define CT_BASE_ARENA_H

#include "base/vec.h"

#include <pthread.h>
#include <stdint.h>

/* A zeroed one is empty. */
struct ct_heap {
    pthread_mutex_t lock;
    CT_VEC(struct ct_heap_region {
        char *start;
        size_t size;
    })
    regions;
    size_t room; /* in the newest region */
};

void ct_heap_clear(struct ct_heap *heap);

/* One thread's share of a heap. Set `heap` in a zeroed one. */
struct ct_arena {
    struct ct_heap *heap;
    char *at, *end;
};

/* So that a record's first fields lie in one cache line. */
enum { CT_ARENA_ALIGNMENT = 32 };

bool ct_arena_refill(struct ct_arena *arena, size_t size);

/* Zeroed memory; NULL when there is no more. */
static inline void *ct_arena_take(struct ct_arena *arena, size_t size)
{
    size = (size + CT_ARENA_ALIGNMENT - 1) / CT_ARENA_ALIGNMENT * CT_ARENA_ALIGNMENT;
    if (size > (size_t)(arena->end - arena->at) && !ct_arena_refill(arena, size))
        return NULL;
    arena->at += size;
    return arena->at - size;
}

#endif
