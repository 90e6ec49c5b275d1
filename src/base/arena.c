#include "base/arena.h"

#include "base/pages.h"

/* A small job is spared the clearing of a huge page. */
enum { SHARE = 32 << 10, SMALL_HEAP = 256 << 10, REGION = 16 << 20 };

void ct_heap_clear(struct ct_heap *heap)
{
    CT_EACH (region, heap->regions)
        ct_pages_free(region->start, region->size);
    free(heap->regions.items);
    *heap = (struct ct_heap){0};
}

static bool add_region(struct ct_heap *heap, size_t least)
{
    size_t size = CT_MAX(least, heap->regions.count ? REGION : SMALL_HEAP);
    char *start = CT_RESERVE(heap->regions, 1) ? ct_pages_reserve(size, size > SMALL_HEAP ? 0 : size) : NULL;
    if (!start)
        return false;
    heap->regions.items[heap->regions.count++] = (struct ct_heap_region){start, size};
    heap->room = size;
    return true;
}

bool ct_arena_refill(struct ct_arena *arena, size_t size)
{
    struct ct_heap *heap = arena->heap;
    size = (size + SHARE - 1) / SHARE * SHARE;
    pthread_mutex_lock(&heap->lock);
    bool has_room = heap->room >= size || add_region(heap, size);
    if (has_room) {
        const struct ct_heap_region *region = &heap->regions.items[heap->regions.count - 1];
        arena->at = region->start + (region->size - heap->room);
        arena->end = arena->at + size;
        heap->room -= size;
    }
    pthread_mutex_unlock(&heap->lock);
    return has_room;
}
