/* A unit's functions. One pass finds them, and what each inlines is read when it is first needed. */
#ifndef CT_SYMBOLS_DWARF_SCOPES_H
#define CT_SYMBOLS_DWARF_SCOPES_H

#include "symbols/dwarf/lines.h"

struct ct_listed_function {
    struct ct_once read;
    uint64_t offset; /* of its entry */
    struct ct_source_function function;
};

struct ct_function_table {
    struct ct_dwarf_unit *unit;
    struct ct_line_table *lines;
    ct_claims claims;
    CT_VEC(struct ct_listed_function) functions;
};

/* LINES are the unit's, or its skeleton's. */
void ct_function_table_open(struct ct_function_table *table, struct ct_dwarf_unit *unit,
                            struct ct_line_table *lines);
void ct_function_table_clear(struct ct_function_table *table);

/* It has no scopes if it could not be read. */
const struct ct_source_function *ct_function_table_at(struct ct_function_table *table, size_t index);

#endif
