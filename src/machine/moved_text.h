/* A program may copy its code onto huge pages and put those in its place. The records then show anonymous
 * memory, but what runs there is still the file's. */
#ifndef CT_MACHINE_MOVED_TEXT_H
#define CT_MACHINE_MOVED_TEXT_H

#include "machine/space.h"

/* If what RECORD adds to SPACE is such a copy, writes the mapping of the file that stands for it. */
bool ct_is_moved_text(const struct ct_space *space, const struct ct_side_band *record, bool is_anonymous,
                      struct ct_mapping *mapping);

/* Extends an executable MAPPING of a file down over such a copy, if SPACE has one just below it. */
void ct_cover_moved_text(const struct ct_space *space, struct ct_mapping *mapping);

#endif
