/* A unit's line table. One pass finds its sequences, and each is expanded when it is first needed. */
#ifndef CT_SYMBOLS_DWARF_LINES_H
#define CT_SYMBOLS_DWARF_LINES_H

#include "symbols/dwarf/claims.h"
#include "symbols/scope.h"

/* The path of the file that UNIT knows by NUMBER, or NULL. */
const char *ct_dwarf_path(struct ct_dwarf_unit *unit, uint64_t number);

struct ct_line_sequence {
    struct ct_once expanded;
    uint64_t offset; /* in the line program */
    size_t count;    /* at most, until it is expanded */
    struct ct_line *rows;
};

/* Set the first two and zero the rest. */
struct ct_line_table {
    struct ct_dwarf_unit *unit;
    struct ct_holding code; /* the unit's */
    struct ct_once scanned;
    ct_claims claims;
    CT_VEC(struct ct_line_sequence) sequences;
};

void ct_line_table_clear(struct ct_line_table *table);

/* Those of its sequences. */
const ct_claims *ct_line_table_claims(struct ct_line_table *table);

/* The last row that covers ADDRESS, or NULL. */
const struct ct_line *ct_line_table_at(struct ct_line_table *table, uint64_t address);

/* The rows of one of the table's claims. One more follows them, which starts and ends at UINT64_MAX. */
const struct ct_line *ct_line_table_rows(struct ct_line_table *table, const struct ct_claim *claim,
                                         size_t *count);

#endif
