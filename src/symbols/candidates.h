/* Symbols on their way into a binary's table, and the places that they come from. Functions that return bool
 * return false when memory runs out. */
#ifndef CT_SYMBOLS_CANDIDATES_H
#define CT_SYMBOLS_CANDIDATES_H

#include "image/binaries.h"
#include "symbols/symbols.h"

struct ct_candidates {
    CT_VEC(struct ct_symbol) symbols;
    struct ct_names names;     /* those that no file holds */
    ct_text text;              /* of a runtime's map */
    struct ct_file mini_debug; /* unpacked from .gnu_debugdata */
    bool demangles;
};

/* Orders them by address, keeping the order of equals. */
bool ct_candidates_sort(struct ct_candidates *candidates);

/* Sorts them, extends those without a size, and keeps the best at each address. */
bool ct_candidates_settle(struct ct_candidates *candidates);

/* Adds and settles the symbols of the binary's file or debug file. */
bool ct_add_elf_symbols(struct ct_candidates *candidates, struct ct_binary_state *state);

/* Adds a symbol for each PLT entry to settled candidates, and sorts them. */
bool ct_add_plt_symbols(struct ct_candidates *candidates, const struct ct_file *file);

#endif
