/* The set of binaries, for those who fill it or need a binary's state. */
#ifndef CT_IMAGE_BINARIES_H
#define CT_IMAGE_BINARIES_H

#include "image/binary.h"
#include "image/layout.h"

/* Before any binary is added. CAPTURE outlives them. */
void ct_binaries_use_capture(struct ct_binaries *binaries, const struct ct_capture *capture);

/* ct_binaries_add for a caller that knows the kind. */
struct ct_binary_state *ct_binaries_add_kind(struct ct_binaries *binaries, const char *path,
                                             const struct ct_build_id *build_id, enum ct_binary_kind kind,
                                             bool is_guest);

/* Makes a MAPPING of part of an APK one of the library that is stored there, named as simpleperf names it.
 * Any other stays as it is. False when memory runs out. */
bool ct_resolve_apk_mapping(struct ct_mapping *mapping);

/* Whether PATH ends in .ko, or in that and a compressor's suffix. */
bool ct_is_module_path(const char *path);

#endif
