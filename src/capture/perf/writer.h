/* Writing a perf.data that is derived from a capture. An output that cannot seek gets the format for pipes.
 */
#ifndef CT_CAPTURE_PERF_WRITER_H
#define CT_CAPTURE_PERF_WRITER_H

#include "base/writer.h"
#include "capture/capture.h"

/* Fill in the first four fields and zero the rest. Append records to `out` between the two calls. */
struct ct_perf_writer {
    struct ct_writer *out;
    const struct ct_capture *source; /* whose feature sections are carried over */
    CT_VEC(struct ct_perf_event) events;
    ct_recorded_binaries binaries;

    uint64_t first_sample_time, last_sample_time; /* set them before finishing; 0 if samples have no times */
    struct ct_perf_file_header header;
    CT_VEC(struct ct_perf_section) trace_index;
};

bool ct_perf_writer_start(struct ct_perf_writer *writer, struct ct_error *error);
bool ct_perf_writer_finish(struct ct_perf_writer *writer, struct ct_error *error);

/* Copies an AUXTRACE record of the source with its trace. */
bool ct_perf_writer_copy_trace(struct ct_perf_writer *writer, const struct ct_record *record,
                               struct ct_error *error);

/* Frees the lists; `out` is the caller's. */
void ct_perf_writer_clear(struct ct_perf_writer *writer);

#endif
