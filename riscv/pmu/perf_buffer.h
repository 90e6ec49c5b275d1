/* A ring of encoded samples between one hart's overflow handler and a perf.data. It needs no lock: draining
 * may be interrupted by the handler, or run on another hart. */
#ifndef CT_PMU_PERF_BUFFER_H
#define CT_PMU_PERF_BUFFER_H

#include "pmu/perf_file.h"

/* The caller sets the first five fields and zeroes the rest. */
struct ct_perf_buffer {
    struct ct_perf_file *file;
    uint8_t *bytes;
    size_t capacity; /* a sample takes up to 72 bytes and 24 a branch; leave room for three */
    int32_t cpu;
    uint64_t (*nanoseconds)(void);

    /* Records never straddle the end. If head < tail, they lie in [tail, end) and [0, head). */
    size_t head, tail, end;
    uint64_t lost[CT_PERF_FILE_EVENTS_MAX]; /* samples of each event, not yet recorded as lost */
    bool saw_foreign_event;
};

/* A ct_pmu_callback whose context is the buffer. A sample that does not fit is dropped whole and counted. */
void ct_perf_buffer_sample(void *context, const struct ct_pmu_sample *sample);

/* Moves the records to the file. */
void ct_perf_buffer_drain(struct ct_perf_buffer *buffer);

/* Drains, and records the remaining losses. The hart's events must be stopped. */
void ct_perf_buffer_finish(struct ct_perf_buffer *buffer);

#endif
