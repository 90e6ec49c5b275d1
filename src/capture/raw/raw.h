/* A bare trace buffer, described by the caller's options. */
#ifndef CT_CAPTURE_RAW_RAW_H
#define CT_CAPTURE_RAW_RAW_H

#include "capture/container.h"

bool ct_read_raw(struct ct_container_state *self, struct ct_span span, const struct ct_raw_options *options,
                 struct ct_error *error);

#endif
