#ifndef CT_CAPTURE_SNAPSHOT_SNAPSHOT_H
#define CT_CAPTURE_SNAPSHOT_SNAPSHOT_H

#include "capture/container.h"

/* Reads the Arm trace snapshot in the capture's folder. */
bool ct_read_snapshot(struct ct_container_state *self, struct ct_error *error);

#endif
