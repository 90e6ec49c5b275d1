/* The files that a binary's DWARF leads to: .dwo files, packages of those, and the supplement that dwz makes.
 */
#ifndef CT_SYMBOLS_DWARF_COMPANIONS_H
#define CT_SYMBOLS_DWARF_COMPANIONS_H

#include "symbols/dwarf/units.h"

#include <limits.h>

/* A zeroed one is closed. */
struct ct_companion {
    struct ct_file file; /* closed for a part of a package */
    struct ct_dwarf_file dwarf;
    const struct ct_companion *package; /* that it is a part of, or NULL */
};

void ct_companion_close(struct ct_companion *companion);

/* The .dwp files that may be a binary's. A zeroed list has not been looked for. */
struct ct_packages {
    struct ct_once opened;
    CT_VEC(struct ct_companion) list;
};

void ct_packages_close(struct ct_packages *packages);

/* Opens SPLIT, and returns its unit that belongs to SKELETON. If there is none, it tells the reader why. */
struct ct_dwarf_unit *ct_open_split_unit(struct ct_companion *split, struct ct_dwarf_unit *skeleton,
                                         struct ct_packages *packages);

/* Tells the reader that the file at PATH is not the one that was built with SKELETON. */
void ct_dwarf_stale(const struct ct_dwarf_unit *skeleton, const char *path);

/* False if FILE has no supplement, or if that is not found, which it tells the reader. */
bool ct_open_supplement(struct ct_companion *supplement, struct ct_dwarf_reader *reader,
                        const struct ct_file *file);

/* The name under which an archive or a build-id cache keeps the file that has UNIT, or the supplement that
 * FILE names. */
const char *ct_split_cache_name(const struct ct_companion *split, const struct ct_dwarf_unit *unit,
                                char name[PATH_MAX]);
const char *ct_supplement_cache_name(const struct ct_file *file, char name[PATH_MAX]);

#endif
