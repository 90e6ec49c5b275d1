/* The host kernel as it ran: its symbols from a copy of /proc/kallsyms, and its memory from one of
 * /proc/kcore. Each is looked for on first use, from any thread. */
#ifndef CT_IMAGE_KALLSYMS_H
#define CT_IMAGE_KALLSYMS_H

#include "image/state.h"

struct ct_kallsym {
    uint64_t address; /* in the recording */
    const char *name;
    const char *module; /* "[ext4]", or NULL for the kernel's own */
    char type;          /* as nm prints it */
};

/* Reads the copy that applies to the host's kernel, which must have been mapped. False if there is none. */
bool ct_read_kallsyms(struct ct_binaries *binaries, ct_text *text);

/* In the file's order. There are none if no copy was found. */
const struct ct_kallsym *ct_kallsyms(struct ct_binaries *binaries, size_t *count);
void ct_kallsyms_destroy(struct ct_kallsyms *kallsyms);

/* The bytes at a run-time ADDRESS and how many follow, or NULL. */
const uint8_t *ct_kcore_bytes(struct ct_binaries *binaries, uint64_t address, size_t *available);

bool ct_has_kcore(struct ct_binaries *binaries);

#endif
