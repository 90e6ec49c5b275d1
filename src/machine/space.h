/* Building address spaces. A copy shares its mappings and its tree with the original until either changes, so
 * a fork or a replaced mapping costs the logarithm of the space's size. */
#ifndef CT_MACHINE_SPACE_H
#define CT_MACHINE_SPACE_H

#include "base/table.h"
#include "machine/machine.h"

/* Owns spaces and their mappings. A zeroed one is empty. */
struct ct_spaces {
    struct ct_space_block *blocks;
    size_t room; /* in the newest block */
    struct ct_space *newest;
    struct ct_table contents; /* a number for each series of mappings that made a space */
    uint32_t editors;         /* numbers handed out so far */
    bool failed;              /* memory ran out */
};

void ct_spaces_clear(struct ct_spaces *spaces);

/* An empty space that looks in FALLBACK, which may be NULL, for what it lacks. NULL when memory runs out. */
struct ct_space *ct_space_create(struct ct_spaces *spaces, const struct ct_space *fallback);

/* After an exec the old mappings stay where nothing replaces them, because one buffer of untimed trace can
 * hold code from both sides of it. */
struct ct_space *ct_space_copy(struct ct_spaces *spaces, struct ct_space *original, bool exec);

/* Whether MAPPING would take the place of other code that may have run in SPACE. */
bool ct_space_conflicts(const struct ct_space *space, const struct ct_mapping *mapping, bool executable);

/* Adds MAPPING over whatever was there. False when memory runs out. */
bool ct_space_map(struct ct_spaces *spaces, struct ct_space *space, const struct ct_mapping *mapping,
                  bool executable);

/* When all is mapped: makes one of the spaces that have the same mappings stand for them all, so that what is
 * learnt about one process's code serves its forks and its twins. */
void ct_spaces_finish(struct ct_spaces *spaces);
const struct ct_space *ct_space_twin(const struct ct_space *space);

#endif
