/* The basic blocks of each function, from the section that clang's -fbasic-block-address-map writes. */
#ifndef CT_SYMBOLS_BLOCK_MAP_H
#define CT_SYMBOLS_BLOCK_MAP_H

#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"

#define CT_BLOCK_MAP_SECTION ".llvm_bb_addr_map"

struct ct_mapped_block {
    uint64_t start, end; /* equal if it is empty */
    uint32_t id;         /* the compiler's; copies of a block share it */
    bool can_fall_through, ends_indirectly;
};

typedef CT_VEC(struct ct_mapped_block) ct_mapped_blocks;

struct ct_block_map {
    struct ct_cursor cursor;
    size_t address_size;
    const char *name; /* of the binary, for messages */
};

/* Replaces BLOCKS with those of the next function, its entry first. There may be none. Call it while the
 * cursor has bytes left. */
bool ct_block_map_next(struct ct_block_map *map, ct_mapped_blocks *blocks, struct ct_error *error);

#endif
