#include "flow/code.h"

#include "base/table.h"

/* Offsets have 32 bits, with room for a branch out of the region. Only a kcore is ever cut up. */
enum { LARGEST_REGION = 1 << 30 };

bool ct_code_init(struct ct_code *code, uint64_t trace_bytes)
{
    enum { BYTES_PER_PATH = 48, MOST_EXPECTED = 80000 };
    size_t paths = (size_t)CT_MIN(trace_bytes / BYTES_PER_PATH, MOST_EXPECTED);
    *code = (struct ct_code){.adding_region = PTHREAD_MUTEX_INITIALIZER};
    return ct_index_init(&code->regions, 0) && ct_index_init(&code->paths, paths);
}

void ct_code_clear(struct ct_code *code)
{
    ct_index_clear(&code->regions);
    ct_index_clear(&code->paths);
    ct_heap_clear(&code->heap);
}

void ct_walker_init(struct ct_walker *walker, struct ct_code *code)
{
    *walker = (struct ct_walker){.code = code, .arena = {.heap = &code->heap}};
}

void ct_walker_clear(struct ct_walker *walker)
{
    free(walker->ranges.items);
}

void ct_walker_forget_windows(struct ct_walker *walker)
{
    memset(walker->windows, 0, sizeof walker->windows);
}

uint32_t ct_walker_number(struct ct_walker *walker)
{
    enum { AT_ONCE = 256 };
    if (walker->next_number == walker->last_number) {
        walker->next_number = atomic_fetch_add(&walker->code->numbers, AT_ONCE);
        walker->last_number = walker->next_number + AT_ONCE;
    }
    return walker->next_number++;
}

static bool same_mode(struct ct_mode a, struct ct_mode b)
{
    return a.isa == b.isa && a.rules == b.rules;
}

/* The kernel's code is found by address, and any other by file offset. */
static uint64_t origin_of(const struct ct_mapping *mapping)
{
    return mapping->is_kernel ? mapping->start : mapping->file_offset;
}

static const struct ct_region *known_region(const struct ct_code *code, const struct ct_region *wanted)
{
    const struct ct_region *known = ct_index_find(&code->regions, wanted->key);
    return known && origin_of(&known->mapping) == origin_of(&wanted->mapping) &&
                   ct_region_size(known) == ct_region_size(wanted) && same_mode(known->mode, wanted->mode)
               ? known
               : NULL;
}

/* Under a lock, since a twin region would need twins of all its paths. */
static const struct ct_region *add_region(struct ct_walker *walker, const struct ct_region *wanted)
{
    struct ct_code *code = walker->code;
    pthread_mutex_lock(&code->adding_region);
    const struct ct_region *known = known_region(code, wanted);
    struct ct_region *added = known ? NULL : ct_walker_take(walker, sizeof *added);
    if (added) {
        *added = *wanted;
        added->position = (uint64_t)++code->region_count << 32;
        ct_index_publish(&code->regions, &added->key);
    }
    pthread_mutex_unlock(&code->adding_region);
    return known ? known : added;
}

static const struct ct_code_window *add_window(struct ct_walker *walker, const struct ct_space *space,
                                               uint64_t address, struct ct_mode mode)
{
    const struct ct_mapping *whole = ct_space_find(space, address);
    size_t available;
    if (!whole || !ct_mapping_code(whole, address & ~1ULL, &available))
        return NULL;
    struct ct_region wanted = {.mapping = *whole, .mode = mode};
    struct ct_mapping *part = &wanted.mapping;
    uint64_t skipped = (address - whole->start) / LARGEST_REGION * LARGEST_REGION + whole->start % 2;
    uint64_t size = CT_MIN(whole->end - whole->start - skipped, LARGEST_REGION);
    part->start += skipped;
    part->file_offset += skipped;
    part->end = part->start + size;
    wanted.key = (struct ct_key){(uintptr_t)part->binary, ct_hash_mix(ct_hash_mix(size, origin_of(part)),
                                                                      (uint64_t)mode.isa << 16 | mode.rules)};
    const struct ct_region *region = known_region(walker->code, &wanted);
    if (!region && !(region = add_region(walker, &wanted)))
        return NULL;
    struct ct_code_window *window = &walker->windows[++walker->newest_window % CT_WINDOWS];
    *window = (struct ct_code_window){part->start, size, region->position - part->start, region, space};
    return window;
}

const struct ct_code_window *ct_walker_window(struct ct_walker *walker, const struct ct_space *space,
                                              uint64_t address, struct ct_mode mode)
{
    for (unsigned age = 0; age < CT_WINDOWS; age++) {
        const struct ct_code_window *window = &walker->windows[(walker->newest_window - age) % CT_WINDOWS];
        if (address - window->start < window->size && window->space == space &&
            same_mode(window->region->mode, mode))
            return window;
    }
    return add_window(walker, space, address, mode);
}
