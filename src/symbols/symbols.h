/* Symbols, as perf chooses and names them. A binary's are loaded on first use. Any thread may call these, and
 * what they return lives as long as the binary, so a symbol's pointer can serve as a key. */
#ifndef CT_SYMBOLS_SYMBOLS_H
#define CT_SYMBOLS_SYMBOLS_H

#include "image/binary.h"

struct ct_symbol {
    uint64_t start, end;  /* the binary's own addresses; a symbol without a size reaches to the next */
    const char *raw_name; /* as in the file: mangled, and perhaps not printable */
    bool is_function;     /* and not data or a label */
    bool is_plt;          /* named "NAME@plt" */
    bool is_thumb;
    uint8_t info; /* its ELF binding and type, which decide between aliases */
};

/* All of them in order of address, one to an address. */
const struct ct_symbol *ct_binary_symbols(struct ct_binary *binary, size_t *count);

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
