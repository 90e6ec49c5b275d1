/* Runs programs as tasks and samples them into perf.data in the emulator's working folder: the driver's whole
 * life cycle, as a port would go through it. */
#ifndef DEMO_RECORDING_H
#define DEMO_RECORDING_H

#include "pmu/pmu.h"

enum { PROGRAMS_MAX = 4, BUFFER_SIZE_MAX = 1 << 22 };

struct program {
    const char *name;
    void (*entry)(void);
};

struct recording {
    const struct ct_pmu_backend *backend;
    unsigned depth, hart_count;
    uint64_t time_slice; /* in nanoseconds; the buffers are drained after each */
    size_t buffer_size;
    const struct ct_pmu_config *events;
    size_t event_count;
    const struct program *programs; /* their task IDs count from 1 */
    size_t program_count;
};

/* Prints each event's count. Stops the firmware with the driver's message if it refuses anything. */
void record(unsigned long hart_id, const struct recording *recording);

#endif
