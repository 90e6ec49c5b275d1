#include "capture/perf/scan.h"

#include "capture/perf/metadata.h"

#include <inttypes.h>

enum {
    SAMPLES_HASHED = 1024,
    MAX_RUNS = 1 << 23,
    SIDE_BAND_GAP = 1024, /* other records that a side-band run may span, in bytes */
    FREE_EXPANSION = 64 << 20,
    MAX_EXPANSION_RATIO = 1000,
    EXPANSION_CHUNK = 1 << 17,
};

static bool add_to_runs(struct ct_perf_scan *scan, struct ct_run_builder *builder, uint64_t location,
                        struct ct_error *error)
{
    ct_runs *runs = &builder->runs;
    struct ct_record_series *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    /* A run must not span records that are left out of the index, as compressed ones are. */
    const struct ct_record_series *last_of_all =
        runs->count ? &scan->all.runs.items[scan->all.runs.count - 1] : NULL;
    bool continues = last && location - last->end <= builder->gap && scan->moment >= builder->moment &&
                     last_of_all->start < last->end;
    builder->moment = scan->moment;
    if (continues) {
        last->end = scan->reader->next;
        return true;
    }
    if (runs->count == MAX_RUNS)
        return ct_fail(error, CT_ERROR_LIMIT,
                       "the records of %s go back in time over %d times; record in shorter pieces",
                       scan->container->capture.path, MAX_RUNS);
    return CT_PUSH(*runs, (struct ct_record_series){location, scan->reader->next, scan->moment}) ||
           ct_fail_memory(error);
}

static bool note_simpleperf_ids(struct ct_container_state *self, struct ct_cursor body,
                                struct ct_error *error)
{
    ct_take_u64(&body);
    for (;;) {
        uint64_t event = ct_take_u64(&body), id = ct_take_u64(&body);
        if (body.overrun)
            return true;
        if (!ct_perf_add_event_id(self, id, event, error))
            return false;
    }
}

static bool note_late_header(struct ct_perf_scan *scan, const struct ct_record *record,
                             struct ct_error *error)
{
    struct ct_container_state *self = scan->container;
    if (!self->perf.is_pipe || scan->position < self->perf.header_end)
        return true;
    if (record->type == CT_PERF_RECORD_HEADER_ATTR && scan->events_are_final)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s declares an event long after its start; save it as a file and name that with `path`",
            self->capture.path);
    return ct_perf_read_header_record(self, record, error);
}

/* perf copies the kernel's buffers in passes. Whatever is older than a record of one pass has come by the end
 * of the next. Until a FINISHED_ROUND record marks where one ends, a ring that is copied again shows it. */
static void follow_passes(struct ct_perf_scan *scan, const struct ct_record *record)
{
    bool is_marked = record->type == CT_PERF_RECORD_FINISHED_ROUND;
    scan->marks_passes |= is_marked;
    scan->latest = CT_MAX(scan->latest, record->moment);
    if (!is_marked && (scan->marks_passes || !scan->rings.has_come_round))
        return;
    scan->watermark = scan->latest_before;
    scan->latest_before = scan->latest;
    scan->latest = 0;
    scan->has_passed = true;
    ct_rings_start_pass(&scan->rings);
}

static bool note_record(struct ct_perf_scan *scan, const struct ct_record *record, struct ct_error *error)
{
    struct ct_container_state *self = scan->container;
    struct ct_cursor body = ct_record_body(record);
    switch (record->type) {
    case CT_PERF_RECORD_SAMPLE:
        self->capture.has_samples = true;
        if (!self->buffers_released && scan->samples++ < SAMPLES_HASHED)
            self->capture.identity =
                ct_hash_mix(self->capture.identity, ct_hash_bytes(record->bytes, record->size));
        scan->unreadable += !ct_record_sample(record, &(struct ct_sample){0});
        return true;
    case CT_PERF_RECORD_MMAP:
    case CT_PERF_RECORD_MMAP2:
    case CT_PERF_RECORD_COMM:
        scan->unreadable += !ct_record_side_band(record, &(struct ct_side_band){0});
        return true;
    case CT_PERF_RECORD_LOST:
        ct_take_u64(&body);
        scan->lost_records += ct_take_u64(&body);
        scan->rings.cutter.may_lack_records = true;
        return true;
    case CT_PERF_RECORD_LOST_SAMPLES:
        scan->lost_samples += ct_take_u64(&body);
        return true;
    case CT_PERF_RECORD_AUX:
    case CT_PERF_RECORD_AUXTRACE:
        return ct_rings_note(&scan->rings, record, scan->position, error);
    case CT_PERF_RECORD_AUX_OUTPUT_HW_ID:
    case CT_PERF_RECORD_ITRACE_START:
        return ct_streams_note(&scan->streams, record, error);
    case CT_PERF_RECORD_AUXTRACE_INFO:
        return ct_note_auxtrace_info(self, record, error) && ct_streams_link_units(&scan->streams, error);
    case CT_PERF_RECORD_HEADER_ATTR:
    case CT_PERF_RECORD_HEADER_FEATURE:
    case CT_PERF_RECORD_HEADER_TRACING_DATA:
    case CT_PERF_RECORD_EVENT_UPDATE:
        return note_late_header(scan, record, error);
    case CT_PERF_RECORD_ID_INDEX:
        ct_perf_note_id_index(self, body);
        return true;
    case CT_PERF_RECORD_THREAD_MAP:
        self->capture.layout.is_cpu_wide = ct_take_u64(&body) == 1 && ct_take_u32(&body) == UINT32_MAX;
        return true;
    case CT_PERF_RECORD_TIME_CONV:
        ct_note_time_conversion(self, body);
        return true;
    case CT_PERF_RECORD_HEADER_BUILD_ID:
        return ct_perf_add_build_id(self, record->misc, body, error);
    case CT_SIMPLEPERF_RECORD_EVENT_ID:
        return note_simpleperf_ids(self, body, error);
    default:
        scan->unreadable +=
            record->type > 2 * CT_PERF_RECORD_USER_TYPE_START && record->type < CT_SIMPLEPERF_RECORD_FIRST;
        return true;
    }
}

static bool take_record(struct ct_perf_scan *scan, uint64_t location, struct ct_error *error)
{
    const struct ct_record *record = &scan->reader->record;
    scan->moment = record->moment;
    scan->container->perf.record_count++;
    if (!add_to_runs(scan, &scan->all, location, error) ||
        (ct_is_side_band(record->type) && !add_to_runs(scan, &scan->side_band, location, error)) ||
        !note_record(scan, record, error))
        return false;
    follow_passes(scan, record);
    return true;
}

/* Appends to the spool. *DAMAGED says that the stream cannot be followed any further. */
static bool expand(struct ct_perf_scan *scan, ZSTD_inBuffer input, bool *damaged, struct ct_error *error)
{
    struct ct_container_state *self = scan->container;
    if (!scan->stream && (!(scan->stream = ZSTD_createDStream()) || !(scan->chunk = malloc(EXPANSION_CHUNK))))
        return ct_fail_memory(error);
    if (!scan->spool.location && !ct_store_add_spool(&self->store, &scan->spool, error))
        return false;
    scan->compressed_size += input.size;
    for (bool more = true; more;) {
        ZSTD_outBuffer output = {scan->chunk, EXPANSION_CHUNK, 0};
        *damaged = ZSTD_isError(ZSTD_decompressStream(scan->stream, &output, &input));
        if (scan->spool.size > FREE_EXPANSION + scan->compressed_size * MAX_EXPANSION_RATIO)
            return ct_fail(error, CT_ERROR_LIMIT,
                           "the compressed records of %s grow over %d times; it is probably damaged",
                           self->capture.path, MAX_EXPANSION_RATIO);
        if (!ct_store_append(&self->store, &scan->spool, output.dst, output.pos, error))
            return false;
        more = !*damaged && (input.pos < input.size || output.pos == output.size);
    }
    return true;
}

static enum ct_record_outcome take_compressed(struct ct_perf_scan *scan, struct ct_error *error)
{
    struct ct_record_reader *reader = scan->reader;
    struct ct_cursor body = ct_record_body(&reader->record);
    uint64_t size =
        reader->record.type == CT_PERF_RECORD_COMPRESSED2 ? ct_take_u64(&body) : ct_cursor_left(&body);
    const uint8_t *bytes = ct_take(&body, size);
    bool damaged = !bytes;
    if (bytes && !expand(scan, (ZSTD_inBuffer){bytes, size, 0}, &damaged, error))
        return CT_RECORD_FAILED;
    while (!damaged) {
        uint64_t location = scan->spool.location + scan->spool_scanned;
        enum ct_record_outcome outcome =
            ct_record_read(reader, location, scan->spool.location + scan->spool.size, scan->moment, error);
        if (outcome != CT_RECORD_READ)
            return outcome == CT_RECORD_CUT_SHORT ? CT_RECORD_READ : outcome;
        /* The rest of a payload may be in the next piece. */
        if (reader->payload_is_cut)
            return CT_RECORD_READ;
        scan->spool_scanned = ct_location_offset(reader->next);
        if (!take_record(scan, location, error))
            return CT_RECORD_FAILED;
    }
    return CT_RECORD_DAMAGED;
}

static void report_early_end(struct ct_perf_scan *scan, enum ct_record_outcome outcome)
{
    struct ct_container_state *self = scan->container;
    if (outcome == CT_RECORD_DAMAGED)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s has a damaged record at offset 0x%" PRIx64 "; everything from there on was skipped",
                  self->capture.path, ct_location_offset(scan->position));
    else if (!self->perf.is_incomplete)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s is truncated inside a record; what came before it was read", self->capture.path);
    scan->rings.cutter.may_lack_records = true;
}

static enum ct_record_outcome take_next(struct ct_perf_scan *scan, struct ct_error *error)
{
    struct ct_record_reader *reader = scan->reader;
    enum ct_record_outcome outcome =
        ct_record_await(reader, &scan->container->store, &scan->data, scan->position, scan->moment, error);
    if (outcome != CT_RECORD_READ)
        return outcome;
    uint64_t next = reader->next;
    uint32_t type = reader->record.type;
    if (type == CT_PERF_RECORD_COMPRESSED || type == CT_PERF_RECORD_COMPRESSED2)
        outcome = take_compressed(scan, error);
    else if (!take_record(scan, scan->position, error))
        outcome = CT_RECORD_FAILED;
    else if (reader->payload_is_cut)
        return CT_RECORD_CUT_SHORT;
    if (outcome == CT_RECORD_READ)
        scan->position = next;
    return outcome;
}

bool ct_scan_pass(struct ct_perf_scan *scan, bool *ended, struct ct_error *error)
{
    enum ct_record_outcome outcome = CT_RECORD_READ;
    for (scan->has_passed = false; outcome == CT_RECORD_READ && !scan->has_passed;)
        outcome = take_next(scan, error);
    *ended = outcome != CT_RECORD_READ;
    if (!*ended || outcome == CT_RECORD_FAILED)
        return !*ended;
    if (scan->position < scan->data.location + scan->data.size || scan->spool_scanned < scan->spool.size)
        report_early_end(scan, outcome);
    scan->spool_scanned = scan->spool.size;
    if (scan->stream)
        ZSTD_initDStream(scan->stream);
    return true;
}

void ct_scan_keep(struct ct_perf_scan *scan)
{
    struct ct_store *store = &scan->container->store;
    CT_EACH (run, scan->all.runs)
        ct_store_keep(store, (struct ct_span){run->start, run->end - run->start});
    ct_store_keep(store,
                  (struct ct_span){scan->position, scan->data.location + scan->data.size - scan->position});
    ct_store_keep(store, (struct ct_span){scan->spool.location + scan->spool_scanned,
                                          scan->spool.size - scan->spool_scanned});
    for (size_t number = 0; number < CT_PERF_FEATURE_BITS; number++)
        ct_store_keep(store, scan->container->perf.features[number]);
    ct_rings_keep(&scan->rings);
}

void ct_scan_report_losses(const struct ct_perf_scan *scan)
{
    const struct ct_container_state *self = scan->container;
    /* perf counts the same losses in both kinds of record. */
    uint64_t lost = CT_MAX(scan->lost_records, scan->lost_samples);
    if (lost)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "the recording lost %" PRIu64
                  " records, so samples or mappings may be missing; record with a "
                  "larger buffer (perf record -m)",
                  lost);
    if (scan->unreadable)
        ct_notice(self->notices, CT_NOTICE_LOSS, "%s has %" PRIu64 " damaged records, which were skipped",
                  self->capture.path, scan->unreadable);
}

bool ct_scan_start(struct ct_perf_scan *scan, struct ct_container_state *container)
{
    *scan = (struct ct_perf_scan){container, ct_record_reader_create(&container->capture, 1),
                                  .side_band = {.gap = SIDE_BAND_GAP}};
    ct_streams_start(&scan->streams, container);
    ct_rings_start(&scan->rings, &scan->streams);
    scan->rings.cutter.may_lack_records = container->perf.is_incomplete;
    return scan->reader;
}

void ct_scan_clear(struct ct_perf_scan *scan)
{
    free(scan->reader);
    free(scan->all.runs.items);
    free(scan->side_band.runs.items);
    ZSTD_freeDStream(scan->stream);
    free(scan->chunk);
    ct_rings_clear(&scan->rings);
    ct_table_clear(&scan->streams.links);
}
