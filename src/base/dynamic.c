#include "base/dynamic.h"

#include <errno.h>
#include <string.h>

void *ct_load_library(const char *name, struct ct_error *error)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_NODELETE);
    const char *reason = library ? NULL : dlerror();
    error->status = CT_OK;
    if (reason && !(strstr(reason, name) && strstr(reason, strerror(ENOENT))))
        ct_error_set(error, CT_ERROR_SYSTEM, "cannot load %s: %s", name, reason);
    return library;
}
