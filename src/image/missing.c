/* Telling the user why a binary's code is not available. */
#include "image/binaries.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static bool may_be_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? S_ISDIR(status.st_mode) : !ct_is_fault_of_file(errno);
}

static const char *remedy(const struct ct_binary_state *state)
{
    const struct ct_binary *binary = &state->binary;
    const struct ct_open_options *options = state->owner->options;
    if (binary->kind == CT_BINARY_USER && options->symfs && *options->symfs && !may_be_folder(options->symfs))
        return "check `symfs`, which names no folder";
    if (binary->kind == CT_BINARY_USER && options->buildid_dir && !may_be_folder(options->buildid_dir))
        return "check `buildid_dir`, which names no folder";
    switch (binary->kind) {
    case CT_BINARY_KERNEL:
        return binary->is_guest
                   ? "pass the guest's kernel with `guest_vmlinux`"
                   : "pass the kernel that ran with `vmlinux`, or record with perf record --kcore";
    case CT_BINARY_MODULE:
        if (state->status == CT_BINARY_FOUND)
            return "the kernel adds veneers for far calls and patches code as it loads a module, so record "
                   "with perf record --kcore";
        return "put the module that ran under `symfs` or `buildid_dir`, or record with perf record --kcore";
    case CT_BINARY_VDSO:
        return strcmp(binary->recorded_path, "[vdso]") == 0
                   ? "run coretrail archive on the traced machine, under the kernel that was traced, and "
                     "decode the archive"
                   : "copy the kernel's 32-bit vdso.so to a file named [vdso32], and give that with "
                     "`binaries`";
    case CT_BINARY_ANONYMOUS:
        return !state->jitdump_path ? "have the runtime write a jitdump, as node --perf-prof does"
               : state->status == CT_BINARY_FOUND
                   ? "have the runtime log all its code, and never put new code in the place of old"
                   : "put its jitdump under `symfs`, or run coretrail archive on the traced machine";
    case CT_BINARY_MEMORY:
        return "check the file's name and that it is not empty";
    case CT_BINARY_USER:
        break;
    }
    return "put the file that ran under `symfs` or `buildid_dir`, or run coretrail archive on the traced "
           "machine";
}

void ct_binary_explain_missing(struct ct_binary *binary, char *text, size_t size)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    char wanted[CT_BUILD_ID_TEXT], found[CT_BUILD_ID_TEXT];
    const char *path = binary->path, *advice = remedy(state);
    ct_build_id_text(&binary->build_id, wanted);
    ct_build_id_text(&state->refused_id, found);
    const struct ct_download *download = &state->downloads[CT_DOWNLOAD_EXECUTABLE];
    int failure = ct_once_is_done(&download->once) && download->error != ENOENT ? download->error : 0;
    switch (ct_binary_status(binary)) {
    case CT_BINARY_FOUND:
        if (ct_once_is_done(&state->patch_sites_listed) && state->patch_sites.count && !state->module)
            snprintf(text, size,
                     "%s: the trace does not show how the kernel had patched some of the code that ran, or "
                     "%s lacks it; record with perf record --kcore",
                     path, ct_binary_local_path(binary));
        else
            snprintf(text, size, "%s: %s lacks some of the code that ran; %s", path,
                     ct_binary_local_path(binary), advice);
        break;
    case CT_BINARY_NOT_FOUND:
        snprintf(text, size, "%s%s%s was not found%s%s; %s", path, *wanted ? " with build ID " : "", wanted,
                 failure ? ", and asking DEBUGINFOD_URLS failed: " : "", failure ? strerror(failure) : "",
                 advice);
        break;
    case CT_BINARY_WRONG_BUILD_ID:
        snprintf(text, size, "%s was recorded with build ID %s, but %s has %s; %s", path, wanted,
                 state->refused_path, *found ? found : "none", advice);
        break;
    case CT_BINARY_UNUSABLE:
        snprintf(text, size, "%s was not found, and %s %s; %s", path, state->refused_path, state->refusal,
                 advice);
        break;
    case CT_BINARY_NO_FILE:
        snprintf(text, size, "%s is code made at run time, and %s was not found; %s", binary->name,
                 state->jitdump_path ? state->jitdump_path : "a file that holds it", advice);
        break;
    }
    if (size)
        ct_make_printable(text);
}

void ct_binary_report_missing(struct ct_binary *binary, struct ct_notices *notices)
{
    char text[1024];
    ct_binary_explain_missing(binary, text, sizeof text);
    ct_notice_loss(notices, CT_LOSS_MISSING_BINARY, binary->path, text);
}
