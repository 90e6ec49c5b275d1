/* Where binaries and their debug files are looked for. docs/binaries.md gives the order. */
#ifndef CT_IMAGE_LOCATE_H
#define CT_IMAGE_LOCATE_H

#include "image/state.h"

#include <limits.h>

/* Sets the status, and either the file or what was refused. */
void ct_locate_binary(struct ct_binary_state *state);

/* Opens the file at the recorded path of an APK, which has no build ID. */
bool ct_open_apk(const struct ct_binary_state *state, struct ct_file *file);

/* Opens debug_file if the binary's own file lacks DWARF or symbols and a separate one has them. */
void ct_locate_debug_file(struct ct_binary_state *state);

/* Writes the path of the INDEXth build-id cache's entry for ID, followed by SUFFIX. It is empty if that
 * cache is not in use. False past the last. */
bool ct_cache_entry(const struct ct_binaries *binaries, size_t index, const struct ct_build_id *id,
                    const char *suffix, char path[PATH_MAX]);

#endif
