/* The code that has been seen to run. It belongs to the binary, not to an address or a thread: every process
 * that maps the same bytes shares one region, wherever it has them, and all threads share its
 * paths. Records are only ever added, and last as long as the whole. */
#ifndef CT_FLOW_CODE_H
#define CT_FLOW_CODE_H

#include "base/arena.h"
#include "base/index.h"
#include "flow/candidates.h"
#include "flow/scan.h"

/* How a region's bytes are read. For AArch32, bit 0 of an address chooses between A32 and T32. */
struct ct_mode {
    uint16_t isa;   /* CT_ISA_A32 stands for both */
    uint16_t rules; /* ct_scan_rules */
};

/* A stretch of a binary, as some process mapped it. A position names a byte of one, in any process: it is
 * `position` plus an offset. As in an address, bit 0 is set for T32. */
struct ct_region {
    struct ct_key key;
    uint64_t position;
    struct ct_mapping mapping; /* a copy of the first that was seen, so its addresses are that process's */
    struct ct_mode mode;
};

static inline uint64_t ct_region_size(const struct ct_region *region)
{
    return region->mapping.end - region->mapping.start;
}

static inline uint32_t ct_position_offset(uint64_t position)
{
    return (uint32_t)position & ~1U;
}

/* A region where one address space has it. */
struct ct_code_window {
    uint64_t start, size;
    uint64_t to_position; /* what to add to an address */
    const struct ct_region *region;
    const struct ct_space *space;
};

/* Shared by all threads. */
struct ct_code {
    struct ct_index regions, paths;
    struct ct_heap heap;
    pthread_mutex_t adding_region;
    uint32_t region_count;
    atomic_uint numbers; /* that have been handed to walkers */
};

/* TRACE_BYTES sizes its tables at first. False when memory runs out; clear it even so. */
bool ct_code_init(struct ct_code *code, uint64_t trace_bytes);
void ct_code_clear(struct ct_code *code);

/* A ct_range within a path. */
struct ct_path_range {
    uint32_t start;  /* an offset in the region */
    uint32_t before; /* how many of the path's instructions are in earlier ranges */
    uint16_t size, instructions;
    uint8_t last_size, isa, flags;
    bool continues;
};

enum { CT_WINDOWS = 16 };

/* What one thread explores the code with. */
struct ct_walker {
    struct ct_code *code;
    struct ct_arena arena;
    CT_VEC(struct ct_path_range) ranges; /* of the path being made */
    struct ct_block *blocks;             /* recent ones */
    uint32_t next_number, last_number;
    unsigned newest_window;
    struct ct_code_window windows[CT_WINDOWS];
    struct ct_whereabouts candidates; /* of the recorder at work, while it has doubt */
    bool failed;                      /* memory ran out, and answers since may be wrong */
};

void ct_walker_init(struct ct_walker *walker, struct ct_code *code);
void ct_walker_clear(struct ct_walker *walker);

/* For when address spaces have changed. */
void ct_walker_forget_windows(struct ct_walker *walker);

/* The window that holds ADDRESS, valid until the next call. NULL if the code there is not available. */
const struct ct_code_window *ct_walker_window(struct ct_walker *walker, const struct ct_space *space,
                                              uint64_t address, struct ct_mode mode);

/* A record for the shared tables, zeroed. NULL when memory runs out. */
static inline void *ct_walker_take(struct ct_walker *walker, size_t size)
{
    void *record = ct_arena_take(&walker->arena, size);
    walker->failed |= !record;
    return record;
}

/* A small number that no other record has, by which a thread can keep an array. */
uint32_t ct_walker_number(struct ct_walker *walker);

#endif
