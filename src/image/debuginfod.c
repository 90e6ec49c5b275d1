#include "image/debuginfod.h"

#include "base/dynamic.h"

#include <elfutils/debuginfod.h>
#include <unistd.h>

char *ct_debuginfod_find(const struct ct_build_id *id, enum ct_debuginfod_kind kind)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    void *library = servers && *servers ? ct_load_library(DEBUGINFOD_SONAME) : NULL;
    debuginfod_client *client = library ? CT_LIBRARY_FUNCTION(library, debuginfod_begin)() : NULL;
    if (!client)
        return NULL;
    __auto_type find = kind == CT_DEBUGINFOD_EXECUTABLE
                           ? CT_LIBRARY_FUNCTION(library, debuginfod_find_executable)
                           : CT_LIBRARY_FUNCTION(library, debuginfod_find_debuginfo);
    char *path = NULL;
    int fd = find(client, id->bytes, id->size, &path);
    CT_LIBRARY_FUNCTION(library, debuginfod_end)(client);
    if (fd < 0)
        return NULL;
    close(fd);
    return path;
}
