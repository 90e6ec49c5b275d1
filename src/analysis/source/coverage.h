/* How often each line, function and conditional branch that DWARF describes ran, be it never. */
#ifndef CT_ANALYSIS_SOURCE_COVERAGE_H
#define CT_ANALYSIS_SOURCE_COVERAGE_H

#include "analysis/counts/selected_counts.h"

enum ct_covered_kind { CT_COVERED_FUNCTION, CT_COVERED_BRANCH, CT_COVERED_LINE };

struct ct_covered {
    const char *file; /* printable and interned */
    const char *name; /* of a function, as it is linked; printable and interned */
    uint64_t count;
    uint64_t taken; /* of a branch */
    uint32_t line;
    uint32_t order; /* keeps a line's branches in the order of their addresses */
    enum ct_covered_kind kind;
    bool has_run; /* of a function: some line of it did, even if its entry was not traced */
};

/* A zeroed one is empty. */
struct ct_coverage {
    CT_VEC(struct ct_covered) items; /* by file, kind and line */
    struct ct_names names;
};

/* Covers every binary that ran and has DWARF, and adds a remark about those that have none. The copies of a
 * line or a function add up; each copy of a branch stands alone. */
bool ct_measure_coverage(struct ct_coverage *coverage, const struct ct_selected_counts *selected,
                         struct ct_notices *notices, struct ct_error *error);

void ct_coverage_clear(struct ct_coverage *coverage);

#endif
