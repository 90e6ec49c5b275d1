/* Writes a perf.data through a callback. Calls on one file must not overlap. After a failure the file writes
 * no more, and ct_perf_file_end returns the cause. */
#ifndef CT_PMU_PERF_FILE_H
#define CT_PMU_PERF_FILE_H

#include "pmu/pmu.h"

enum { CT_PERF_FILE_EVENTS_MAX = 8, CT_PERF_FILE_NAME_MAX = 255 };

/* Each write follows the one before, except the last: that is the header, at offset 0. */
typedef bool ct_perf_file_callback(void *context, uint64_t offset, const void *bytes, size_t size);

struct ct_perf_file {
    ct_perf_file_callback *write;
    void *context;
    const struct ct_pmu_config *configs;
    size_t event_count;
    struct ct_perf_attr attrs[CT_PERF_FILE_EVENTS_MAX];
    struct ct_perf_file_header header;
    uint64_t size;
    enum ct_pmu_status status;
};

/* Events whose samples go to this file, on any hart, must point into CONFIGS. */
enum ct_pmu_status ct_perf_file_begin(struct ct_perf_file *file, ct_perf_file_callback *write, void *context,
                                      const struct ct_pmu_config *configs, size_t event_count);

/* These apply from TIME on, by the clock of the samples. */
void ct_perf_file_name_task(struct ct_perf_file *file, const struct ct_pmu_task *task, uint64_t time,
                            const char *name);
void ct_perf_file_map(struct ct_perf_file *file, const struct ct_pmu_task *task, uint64_t time,
                      const struct ct_perf_mapping *mapping);

/* Appends whole, encoded records. */
void ct_perf_file_append(struct ct_perf_file *file, const void *bytes, size_t size);

/* Keeps the first cause. */
void ct_perf_file_fail(struct ct_perf_file *file, enum ct_pmu_status status);

/* Until this succeeds the file has no magic number, so no reader takes part of one for the whole. */
enum ct_pmu_status ct_perf_file_end(struct ct_perf_file *file, uint32_t hart_count);

/* The ID that the records of event number INDEX carry. */
static inline uint64_t ct_perf_file_event_id(size_t index)
{
    return index + 1;
}

#endif
