/* Libraries that are slow to load and seldom needed, so they are loaded on first use. */
#ifndef CT_BASE_DYNAMIC_H
#define CT_BASE_DYNAMIC_H

#include "base/error.h"

#include <dlfcn.h>

/* It stays loaded, because such libraries do not survive being unloaded. NULL on failure, when ERROR's status
 * is CT_OK if it is merely not installed. */
void *ct_load_library(const char *name, struct ct_error *error);

/* FUNCTION in LIBRARY, with the type that its header declares, or NULL. */
#define CT_LIBRARY_FUNCTION(library, function) ((__typeof__(function) *)dlsym(library, #function))

#endif
