/* With KPTI, an arm64 kernel is entered and left through a second mapping of its trampoline, which no record
 * describes. */
#ifndef CT_IMAGE_TRAMPOLINE_H
#define CT_IMAGE_TRAMPOLINE_H

#include "image/binary.h"

enum { CT_MOST_TRAMPOLINES = 80 };

/* Writes the mappings through which a kernel's trampoline may run, and returns how many there are. */
size_t ct_trampoline_mappings(struct ct_binary *binary, struct ct_mapping mappings[CT_MOST_TRAMPOLINES]);

#endif
