/* An arm64 kernel rewrites its own code and that of modules, so their files are not quite what ran. Each
 * lists the places: static keys, alternatives for the CPU's features, and ftrace's calls. */
#ifndef CT_IMAGE_PATCH_SITES_H
#define CT_IMAGE_PATCH_SITES_H

#include "image/binary.h"
#include "image/state.h"

/* The sites at which the flow of control may change. There are none in other binaries, or with a kcore. They
 * are listed on first use, from any thread. */
const ct_patch_sites *ct_binary_patch_sites(struct ct_binary *binary);

/* Adds a site for each of ftrace's calls that would return to one of COUNT ordered run-time ADDRESSES. The
 * other calls are off: they would have left such a return in the trace. No other thread may be using the
 * binary. */
void ct_add_ftrace_sites(struct ct_binary *binary, const uint64_t *addresses, size_t count);

/* Makes the binary's code what `form` says at each site. No other thread may be using the binary. */
void ct_apply_patches(struct ct_binary *binary);

/* The first site at or after a run-time ADDRESS, or NULL. *DISTANCE is how far on it is, or UINT64_MAX. */
const struct ct_patch_site *ct_next_patch_site(const struct ct_mapping *mapping, uint64_t address,
                                               uint64_t *distance);

#endif
