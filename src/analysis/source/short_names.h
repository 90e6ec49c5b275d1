/* C++ and Rust names that fit in a picture. */
#ifndef CT_ANALYSIS_SOURCE_SHORT_NAMES_H
#define CT_ANALYSIS_SOURCE_SHORT_NAMES_H

#include "symbols/demangle.h"

/* A demangled NAME of over 80 bytes, less its return type and its long template arguments and parameters,
 * in TEXT: "std::vector<...>::push_back(int const&)". Any other is returned as it is. */
const char *ct_shorten_name(const char *name, char text[CT_SYMBOL_NAME_SIZE]);

#endif
