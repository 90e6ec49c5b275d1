/* The one pass over the records of a perf.data as they lie, which indexes them and notes what they say. */
#ifndef CT_CAPTURE_PERF_SCAN_H
#define CT_CAPTURE_PERF_SCAN_H

#include "capture/perf/rings.h"

#include <zstd.h>

struct ct_run_builder {
    ct_runs runs;    /* those that no round has had yet */
    uint64_t moment; /* of the latest run's last record; UINT64_MAX if it must not go on */
    uint64_t gap;
};

struct ct_perf_scan {
    struct ct_container_state *container;
    struct ct_record_reader *reader;
    struct ct_span data; /* set these two for each file */
    uint64_t position;
    struct ct_perf_streams streams;
    struct ct_rings rings;
    struct ct_run_builder all, side_band;
    uint64_t moment;
    uint64_t samples, lost_records, lost_samples, unreadable;
    bool events_are_final; /* a round has been handed over, so that others point to them */

    uint64_t watermark;             /* all records before this moment have come */
    uint64_t latest, latest_before; /* moments in this pass and in the one before */
    bool marks_passes, has_passed;

    /* `perf record -z` makes one zstd stream of each file's records, and cuts it anywhere. */
    ZSTD_DStream *stream;
    uint8_t *chunk;
    struct ct_span spool;
    uint64_t spool_scanned, compressed_size;
};

/* False when memory runs out. Clear it either way. */
bool ct_scan_start(struct ct_perf_scan *scan, struct ct_container_state *container);
void ct_scan_clear(struct ct_perf_scan *scan);

/* Reads on to the end of one of perf's passes over the kernel's buffers, or of the file. */
bool ct_scan_pass(struct ct_perf_scan *scan, bool *ended, struct ct_error *error);

/* Keeps in the store all that later rounds need, apart from buffers. */
void ct_scan_keep(struct ct_perf_scan *scan);

void ct_scan_report_losses(const struct ct_perf_scan *scan);

#endif
