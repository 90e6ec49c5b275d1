/* Libraries that are slow to load and seldom needed, so they are loaded on first use. */
#ifndef CT_BASE_DYNAMIC_H
#define CT_BASE_DYNAMIC_H

#include <dlfcn.h>

/* It stays loaded, because such libraries do not survive being unloaded. NULL if it is not installed. */
static inline void *ct_load_library(const char *name)
{
    return dlopen(name, RTLD_LAZY | RTLD_NODELETE);
}

/* FUNCTION in LIBRARY, with the type that its header declares, or NULL. */
#define CT_LIBRARY_FUNCTION(library, function) ((__typeof__(function) *)dlsym(library, #function))

#endif
