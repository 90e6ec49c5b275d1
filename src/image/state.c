#include "image/state.h"

#include <errno.h>

void ct_binaries_fail(struct ct_binaries *binaries, const struct ct_error *error)
{
    if (ct_once_begin(&binaries->failed)) {
        binaries->failure = *error;
        ct_once_end(&binaries->failed);
    }
}

bool ct_binaries_note_failure(struct ct_binaries *binaries, const char *path)
{
    int cause = errno;
    if (!ct_is_fault_of_file(cause)) {
        struct ct_error error;
        ct_error_set_errno(&error, "cannot read %s", path);
        ct_binaries_fail(binaries, &error);
    }
    errno = cause;
    return false;
}

bool ct_binaries_read_text(struct ct_binaries *binaries, const char *path, ct_text *text)
{
    return ct_read_text(path, text) || ct_binaries_note_failure(binaries, path);
}

const struct ct_simpleperf_file *ct_binary_description(const struct ct_binary_state *state)
{
    struct ct_binaries *binaries = state->owner;
    if (binaries->capture && ct_once_begin(&binaries->descriptions_read)) {
        struct ct_error error;
        if (!ct_simpleperf_files_read(&binaries->descriptions, binaries->capture, &error))
            ct_binaries_fail(binaries, &error);
        ct_once_end(&binaries->descriptions_read);
    }
    return ct_simpleperf_file(&binaries->descriptions, state->binary.recorded_path);
}
