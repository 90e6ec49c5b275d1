#include "image/host.h"

#include "image/file.h"

#include <sys/utsname.h>

bool ct_is_this_host(const struct ct_capture *capture)
{
    struct utsname host;
    return capture->host && uname(&host) == 0 && strcmp(capture->host, host.nodename) == 0 &&
           strcmp(capture->release, host.release) == 0 && strcmp(capture->architecture, host.machine) == 0;
}

enum ct_kernel_match ct_running_kernel(const struct ct_build_id *id)
{
    FILE *file = id->size ? ct_open_text("/sys/kernel/notes") : NULL;
    if (!file)
        return CT_KERNEL_UNKNOWN;
    char notes[4096];
    size_t size = fread(notes, 1, sizeof notes, file);
    fclose(file);
    return memmem(notes, size, id->bytes, id->size) ? CT_KERNEL_SAME : CT_KERNEL_OTHER;
}
