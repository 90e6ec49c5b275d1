/* Where binaries and their debug files are looked for. docs/binaries.md gives the order. */
#ifndef CT_IMAGE_LOCATE_H
#define CT_IMAGE_LOCATE_H

#include "image/state.h"

#include <limits.h>

/* Paths that are tried in turn. It is the first member of a struct that says what is wanted. */
struct ct_path_search {
    struct ct_binaries *binaries;
    /* Returns whether the search is over. It zeroes a file that it keeps. */
    bool (*accept)(void *search, struct ct_file *file);
    bool unpacks;
    char forbidden[PATH_MAX]; /* the first path that this user may not read */
};

CT_PRINTF(2, 3) bool ct_try_path(struct ct_path_search *search, const char *format, ...);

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
