#include "image/host.h"

#include <sys/utsname.h>

bool ct_is_this_host(const struct ct_capture *capture)
{
    struct utsname host;
    return capture->host && uname(&host) == 0 && strcmp(capture->host, host.nodename) == 0 &&
           strcmp(capture->release, host.release) == 0 && strcmp(capture->architecture, host.machine) == 0;
}

enum ct_kernel_match ct_running_kernel(struct ct_binaries *binaries, const struct ct_build_id *id)
{
    ct_text notes = {0};
    enum ct_kernel_match match = CT_KERNEL_UNKNOWN;
    if (id->size && ct_binaries_read_text(binaries, "/sys/kernel/notes", &notes))
        match = memmem(notes.items, notes.count, id->bytes, id->size) ? CT_KERNEL_SAME : CT_KERNEL_OTHER;
    free(notes.items);
    return match;
}
