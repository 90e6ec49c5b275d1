#ifndef CT_SYMBOLS_SYMBOL_H
#define CT_SYMBOLS_SYMBOL_H

#include <stdbool.h>
#include <stdint.h>

struct ct_symbol {
    uint64_t start, end;  /* the binary's own addresses; a symbol without a size reaches to the next */
    const char *raw_name; /* as in the file: mangled, and perhaps not printable */
    bool is_function;     /* and not data or a label */
    bool is_plt;          /* the raw name is its target's, and it is printed as "NAME@plt" */
    bool is_thumb;
    uint8_t info;       /* its ELF binding and type, which decide between aliases */
    uint32_t enclosing; /* one more than the index of the nearest symbol that covers its start, or 0 */
};

#endif
