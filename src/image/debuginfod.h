/* Files from the servers in DEBUGINFOD_URLS. Without that variable nothing is loaded or sent. */
#ifndef CT_IMAGE_DEBUGINFOD_H
#define CT_IMAGE_DEBUGINFOD_H

#include "image/state.h"

/* Whether a search of this machine fails to find the binary's file. It leaves the binary as it is. */
typedef bool ct_lack_test(const struct ct_binary_state *state);

/* The path of the downloaded file, which lives as long as the binary, or NULL. Meanwhile, other threads start
 * on the files of that kind that other binaries lack. */
const char *ct_debuginfod_find(struct ct_binary_state *state, enum ct_download_kind kind,
                               ct_lack_test *lacks);

/* The path of a file that its debug file shares with others, which the caller frees, or NULL. */
char *ct_debuginfod_find_supplement(struct ct_binary_state *state, const struct ct_build_id *id);

/* Abandons the downloads that nothing has asked for. */
void ct_debuginfod_stop(struct ct_binaries *binaries);

#endif
