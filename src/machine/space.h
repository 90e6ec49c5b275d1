/* Address spaces. A copy shares its mappings and its tree with the original until either changes, so
 * a fork or a replaced mapping costs the logarithm of the space's size. */
#ifndef CT_MACHINE_SPACE_H
#define CT_MACHINE_SPACE_H

#include "base/table.h"
#include "image/binary.h"

/* An address space over a span of time in which no mapping replaces another. A user space finds kernel
 * addresses too. Within a round, pointers to spaces and mappings can serve as keys. */
struct ct_space;

const struct ct_mapping *ct_space_find(const struct ct_space *space, uint64_t address);

/* Whether the two put the same bytes at any address that both have. */
bool ct_same_bytes(const struct ct_mapping *a, const struct ct_mapping *b);

/* Owns spaces and their mappings. A zeroed one is empty. */
struct ct_spaces {
    struct ct_space_block *blocks;
    size_t room; /* in the newest block */
    size_t block_count;
    uint32_t editors; /* numbers handed out so far */
    bool failed;      /* memory ran out */
};

void ct_spaces_clear(struct ct_spaces *spaces);

/* An empty space that looks in FALLBACK, which may be NULL, for what it lacks. NULL when memory runs out. */
struct ct_space *ct_space_create(struct ct_spaces *spaces, const struct ct_space *fallback);

/* After an exec the old mappings stay where nothing replaces them, because one buffer of untimed trace can
 * hold code from both sides of it. */
struct ct_space *ct_space_copy(struct ct_spaces *spaces, struct ct_space *original, bool exec);

/* Whether MAPPING would take the place of other code that may have run in SPACE. */
bool ct_space_conflicts(const struct ct_space *space, const struct ct_mapping *mapping, bool executable);

/* The first executable mapping since the last exec that has any address from START to END, or NULL. */
const struct ct_mapping *ct_space_code_within(const struct ct_space *space, uint64_t start, uint64_t end);

/* Adds MAPPING over whatever was there. False when memory runs out. */
bool ct_space_map(struct ct_spaces *spaces, struct ct_space *space, const struct ct_mapping *mapping,
                  bool executable);

/* Copies spaces with all that they share to other ct_spaces, so that the rest can be freed. */
struct ct_space_mover {
    struct ct_spaces *to;
    struct ct_table moved; /* zero at first; clear it afterwards */
};

/* NULL when memory runs out. */
struct ct_space *ct_space_move(struct ct_space_mover *mover, const struct ct_space *space);

#endif
