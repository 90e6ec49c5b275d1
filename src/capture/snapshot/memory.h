/* The memory dumps of a snapshot's devices. */
#ifndef CT_CAPTURE_SNAPSHOT_MEMORY_H
#define CT_CAPTURE_SNAPSHOT_MEMORY_H

#include "capture/snapshot/ini.h"

struct ct_snapshot_device {
    struct ct_ini ini;
    const char *name, *type;
    int32_t cpu;  /* for a core, its place among the cores; else -1 */
    int32_t unit; /* for a trace source whose unit has been made; else CT_NO_UNIT */
};

typedef CT_VEC(struct ct_snapshot_device) ct_snapshot_devices;

/* Makes the capture's images of the devices' memory dumps. Call it when all units have been made. */
bool ct_snapshot_add_images(struct ct_container_state *self, const ct_snapshot_devices *devices,
                            struct ct_error *error);

#endif
