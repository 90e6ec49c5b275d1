/* What changed between two call trees. They may be of different builds, so only names are compared. */
#ifndef CT_ANALYSIS_CALLS_CHANGES_H
#define CT_ANALYSIS_CALLS_CHANGES_H

#include "analysis/calls/flames.h"

enum { CT_BEFORE, CT_AFTER, CT_SIDES };

struct ct_function_change {
    const char *name;
    uint64_t self[CT_SIDES], inclusive[CT_SIDES], calls[CT_SIDES];
    uint32_t depth; /* private */
};

/* A zeroed one is empty. */
struct ct_changes {
    struct ct_names names;
    struct ct_table functions; /* the greatest change in self first, and so no longer searchable */
    uint64_t total[CT_SIDES];
};

static inline uint64_t ct_size_of_change(const uint64_t values[CT_SIDES])
{
    return CT_MAX(values[CT_BEFORE], values[CT_AFTER]) - CT_MIN(values[CT_BEFORE], values[CT_AFTER]);
}

/* Compares each tree's first event. False when memory runs out. */
bool ct_find_changes(struct ct_changes *changes, struct ct_call_tree *const trees[CT_SIDES]);
void ct_changes_clear(struct ct_changes *changes);

/* The weight that each of AFTER's flames has in BEFORE. Free it; NULL when memory runs out. */
uint64_t *ct_match_flames(const struct ct_flames *before, const struct ct_flames *after);

#endif
