/* The host kernel as it ran: its symbols from a copy of /proc/kallsyms, and its memory from one of
 * /proc/kcore. Each is looked for on first use, from any thread. */
#ifndef CT_IMAGE_KALLSYMS_H
#define CT_IMAGE_KALLSYMS_H

#include "symbols/candidates.h"

struct ct_kallsym {
    uint64_t address; /* in the recording */
    const char *name;
    const char *module; /* "[ext4]", or NULL for the kernel's own */
    char type;          /* as nm prints it */
};

/* The copy that applies to the host's kernel, which must have been mapped; NULL if there is none. */
FILE *ct_open_kallsyms(const struct ct_binaries *binaries);

/* In the file's order. There are none if no copy was found. */
const struct ct_kallsym *ct_kallsyms(struct ct_binaries *binaries, size_t *count);
void ct_kallsyms_destroy(struct ct_kallsyms *kallsyms);

/* Adds and settles those of the kernel or of a module. False when memory runs out. */
bool ct_add_kallsyms(struct ct_candidates *candidates, struct ct_binary_state *state);

/* The bytes at a run-time ADDRESS and how many follow, or NULL. */
const uint8_t *ct_kcore_bytes(struct ct_binaries *binaries, uint64_t address, size_t *available);

bool ct_has_kcore(struct ct_binaries *binaries);

#endif
