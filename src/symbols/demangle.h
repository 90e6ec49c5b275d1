/* C++ and Rust names as perf prints them: with parameters, and without Rust's hashes. */
#ifndef CT_SYMBOLS_DEMANGLE_H
#define CT_SYMBOLS_DEMANGLE_H

#include <stdbool.h>

enum { CT_SYMBOL_NAME_SIZE = 1 << 14 };

/* TEXT, which it fills, or NAME itself if that is not mangled or would not fit. */
const char *ct_demangle(const char *name, char text[CT_SYMBOL_NAME_SIZE]);

/* False if NAME cannot come out as PRINTED, demangled or not. It is far quicker than demangling. */
bool ct_may_print_as(const char *name, const char *printed);

#endif
