#include "image/state.h"

#include <errno.h>

bool ct_binaries_note_failure(struct ct_binaries *binaries, const char *path)
{
    int cause = errno;
    if (!ct_is_fault_of_file(cause) && ct_once_begin(&binaries->failed)) {
        ct_error_set_errno(&binaries->failure, "cannot read %s", path);
        ct_once_end(&binaries->failed);
    }
    errno = cause;
    return false;
}

bool ct_binaries_read_text(struct ct_binaries *binaries, const char *path, ct_text *text)
{
    return ct_read_text(path, text) || ct_binaries_note_failure(binaries, path);
}
