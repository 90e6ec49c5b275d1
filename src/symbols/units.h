/* The state behind source.h, and the reading of one compilation unit. */
#ifndef CT_SYMBOLS_UNITS_H
#define CT_SYMBOLS_UNITS_H

#include "base/search.h"
#include "image/binaries.h"
#include "symbols/source.h"

#include <elfutils/libdwfl.h>

/* Code that belongs to one unit. */
struct ct_unit_range {
    uint64_t start, end;
    size_t unit;
};

struct ct_dwarf_unit {
    Dwarf_Die die;
    bool is_indexed;
    struct ct_source_unit index;
};

struct ct_source {
    struct ct_binary_state *binary;
    Dwfl *session; /* applies a module's relocations */
    CT_VEC(struct ct_dwarf_unit) units;
    CT_VEC(struct ct_unit_range) ranges; /* in order, and disjoint */
    struct ct_names paths;
    struct ct_table paths_by_pointer; /* from libdw's strings to those */
    bool failed;
};

void ct_source_destroy(struct ct_source *source);

static inline const struct ct_unit_range *ct_unit_range_at(const struct ct_source *source, uint64_t address)
{
    return CT_SPAN_AT(source->ranges.items, source->ranges.count, address);
}

/* Fills in the unit's index. False when memory runs out. */
bool ct_index_unit(struct ct_source *source, size_t number);

#endif
