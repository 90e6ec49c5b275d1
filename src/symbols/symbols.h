/* Symbols, as perf chooses and names them. A binary's are loaded on first use. Any thread may call these, and
 * after that none takes a lock. What they return lives as long as the binary, so a symbol's pointer can serve
 * as a key. */
#ifndef CT_SYMBOLS_SYMBOLS_H
#define CT_SYMBOLS_SYMBOLS_H

#include "image/binary.h"
#include "symbols/symbol.h"

/* All of them in order of address, one to an address. */
const struct ct_symbol *ct_binary_symbols(struct ct_binary *binary, size_t *count);

/* How many of those start at or before ADDRESS. */
size_t ct_binary_symbols_up_to(struct ct_binary *binary, uint64_t address);

/* The innermost symbol that covers one of the binary's own addresses, or NULL. */
const struct ct_symbol *ct_binary_symbol(struct ct_binary *binary, uint64_t address);

/* The same for a run-time address. OFFSET, which may be NULL, gets the distance from the symbol's start. */
const struct ct_symbol *ct_mapping_symbol(const struct ct_mapping *mapping, uint64_t address,
                                          uint64_t *offset);

/* Printable, and demangled with parameters unless the options say no_demangle. Never NULL. */
const char *ct_symbol_name(struct ct_binary *binary, const struct ct_symbol *symbol);

/* The next symbol past AFTER, which is NULL at first, whose raw or printed name is NAME. It looks at each in
 * turn. */
const struct ct_symbol *ct_binary_symbol_named(struct ct_binary *binary, const char *name,
                                               const struct ct_symbol *after);

/* RAW_NAME, such as a DWARF linkage name, as ct_symbol_name would print it. Equal results are the same
 * pointer. */
const char *ct_binary_demangle(struct ct_binary *binary, const char *raw_name);

#endif
