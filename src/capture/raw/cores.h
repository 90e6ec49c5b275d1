/* Where a bare buffer's registers come from, other than a list: the core's name, and a file. */
#ifndef CT_CAPTURE_RAW_CORES_H
#define CT_CAPTURE_RAW_CORES_H

#include "base/error.h"
#include "capture/registers.h"

/* The registers are those of a trace unit that traces branches and no more. */
struct ct_known_core {
    const char *name, *protocol, *profile, *registers;
};

/* NULL, with the error filled in, if there is none of that name. */
const struct ct_known_core *ct_find_core(const char *name, struct ct_error *error);

/* Takes each line that has a register's name and then a number, and passes over the others. */
bool ct_read_register_file(struct ct_unit_builder *builder, const char *path, struct ct_error *error);

#endif
