/* A binary's functions as its linker knows them: every name in its symbol table, aliases too. */
#ifndef CT_SYMBOLS_FUNCTION_SYMBOLS_H
#define CT_SYMBOLS_FUNCTION_SYMBOLS_H

#include "base/cursor.h"
#include "image/binary.h"

struct ct_function_symbol {
    uint64_t start, end; /* never equal */
    const char *name;    /* as in the file, so perhaps not printable; never empty */
};

/* In order of address, then of name. */
typedef CT_VEC(struct ct_function_symbol) ct_function_symbols;

/* Fills an empty list from the binary or its debug file. It stays empty if both are stripped, and for a
 * kernel module. False when memory runs out. */
bool ct_list_function_symbols(struct ct_binary *binary, ct_function_symbols *symbols);

/* The first name of the function that holds ADDRESS, or NULL. */
const struct ct_function_symbol *ct_function_symbol_at(const ct_function_symbols *symbols, uint64_t address);

/* Whether NAME is of blocks that the compiler moved out of their function, as "f.cold" is. */
bool ct_is_function_part(const char *name);

/* The contents of a section in the binary or its debug file. False if neither has it. */
bool ct_binary_section(struct ct_binary *binary, const char *name, struct ct_cursor *contents);

/* 4 or 8 bytes. */
size_t ct_binary_address_size(struct ct_binary *binary);

#endif
