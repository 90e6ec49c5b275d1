/* The memory images of a snapshot or a bare buffer, as an address space for each core and view. */
#ifndef CT_MACHINE_MEMORY_H
#define CT_MACHINE_MEMORY_H

#include "image/binaries.h"
#include "machine/space.h"

enum { CT_MEMORY_VIEWS = 16 };

/* CT_MEMORY_VIEWS spaces for each of the capture's units, in an array that the caller frees. */
const struct ct_space **ct_memory_spaces(const struct ct_capture *capture, struct ct_binaries *binaries,
                                         struct ct_spaces *spaces, struct ct_notices *notices,
                                         struct ct_error *error);

#endif
