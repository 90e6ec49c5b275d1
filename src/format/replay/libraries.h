/* The symbol files of all that ran, in a temporary folder. gdb could ask for them through the pipe, but makes
 * a system call for each byte that comes that way. */
#ifndef CT_FORMAT_REPLAY_LIBRARIES_H
#define CT_FORMAT_REPLAY_LIBRARIES_H

#include "analysis/calls/tape.h"

#include <limits.h>

struct ct_library {
    struct ct_binary *binary;
    char *path;       /* relative, or gdb would look under its sysroot */
    uint64_t address; /* of its first segment */
};

/* A zeroed one has not been written. */
struct ct_libraries {
    char folder[PATH_MAX];
    struct ct_table list;
};

/* Remove them even if this fails. */
bool ct_libraries_write(struct ct_libraries *libraries, const struct ct_tape *tape, struct ct_error *error);
void ct_libraries_remove(struct ct_libraries *libraries);

#endif
