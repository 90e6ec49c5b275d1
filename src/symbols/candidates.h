/* Symbols on their way into a binary's table, and the places that they come from. Functions that return bool
 * return false when memory runs out. */
#ifndef CT_SYMBOLS_CANDIDATES_H
#define CT_SYMBOLS_CANDIDATES_H

#include "image/binaries.h"
#include "symbols/symbol.h"

typedef CT_VEC(struct ct_symbol) ct_symbols;

struct ct_candidates {
    ct_symbols symbols;
    struct ct_names names;     /* those that no file holds */
    ct_text text;              /* of a runtime's map */
    struct ct_file mini_debug; /* unpacked from .gnu_debugdata */
    bool demangles;
};

/* Orders them by address, keeping the order of equals. */
bool ct_symbols_sort(ct_symbols *symbols);

/* The shift that cuts a span of addresses into at most about COUNT buckets. */
unsigned ct_bucket_bits(uint64_t span, size_t count);

/* Sorts them, extends those without a size, and keeps the best at each address. */
bool ct_candidates_settle(struct ct_candidates *candidates);

/* Adds and settles the symbols of the binary's file or debug file. */
bool ct_add_elf_symbols(struct ct_candidates *candidates, struct ct_binary_state *state);

/* Adds a symbol for each PLT entry to settled candidates, in order. */
bool ct_add_plt_symbols(struct ct_candidates *candidates, const struct ct_file *file);

/* All that the binary has, settled. */
bool ct_gather_symbols(struct ct_candidates *candidates, struct ct_binary_state *state);

#endif
