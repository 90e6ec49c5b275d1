/* Whether the machine that runs this program is the one that was traced. */
#ifndef CT_IMAGE_HOST_H
#define CT_IMAGE_HOST_H

#include "image/state.h"

/* By its name, its kernel's release and its architecture. */
bool ct_is_this_host(const struct ct_capture *capture);

enum ct_kernel_match { CT_KERNEL_UNKNOWN, CT_KERNEL_SAME, CT_KERNEL_OTHER };

enum ct_kernel_match ct_running_kernel(struct ct_binaries *binaries, const struct ct_build_id *id);

#endif
