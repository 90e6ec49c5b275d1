/* A file that was mapped, as the recording describes it, and what may come of looking for it. */
#ifndef CT_IMAGE_IDENTITY_H
#define CT_IMAGE_IDENTITY_H

#include "capture/capture.h"

enum ct_binary_kind {
    CT_BINARY_USER,
    CT_BINARY_VDSO,
    CT_BINARY_ANONYMOUS, /* code made at run time; its path is perf's "/tmp/perf-PID.map" */
    CT_BINARY_KERNEL,
    CT_BINARY_MODULE,
    CT_BINARY_MEMORY, /* an image of a snapshot, or an ELF file given with a bare buffer */
};

struct ct_binary {
    const char *recorded_path; /* perhaps not printable */
    const char *path; /* printable, as perf script prints a dso: "/usr/bin/xz", "[kernel.kallsyms]" */
    const char *name; /* printable, as perf report prints it: "xz", "[ext4]" */
    struct ct_build_id build_id; /* as recorded */
    enum ct_binary_kind kind;
    bool is_guest;
    bool has_code;   /* some mapping of it is executable */
    uint32_t number; /* its index among the machine's binaries */
};

enum ct_binary_status {
    CT_BINARY_FOUND,
    CT_BINARY_NOT_FOUND,
    CT_BINARY_WRONG_BUILD_ID, /* the local path has another */
    CT_BINARY_UNUSABLE, /* the local path cannot be read, is not ELF, is for another machine, or holds no code
                         */
    CT_BINARY_NO_FILE,  /* anonymous memory */
};

static inline bool ct_is_kernel_code(const struct ct_binary *binary)
{
    return binary->kind == CT_BINARY_KERNEL || binary->kind == CT_BINARY_MODULE;
}

/* Whether it is a function that perf inject --jit made a file of. */
static inline bool ct_is_jitted(const struct ct_binary *binary)
{
    return strncmp(binary->name, "jitted-", strlen("jitted-")) == 0;
}

#endif
