/* The one pass over all records when a perf.data is opened. */
#include "capture/perf/trace.h"

#include <inttypes.h>
#include <zstd.h>

enum {
    MAX_RUNS = 1 << 23,
    SIDE_BAND_GAP = 1024, /* other records that a side-band run may span, in bytes */
    FREE_EXPANSION = 64 << 20,
    MAX_EXPANSION_RATIO = 1000,
    EXPANSION_CHUNK = 1 << 17,
};

struct run_builder {
    ct_runs *runs;
    uint64_t moment; /* of the latest run's last record */
    uint64_t gap;
};

struct scan {
    struct ct_container_state *container;
    struct ct_perf_trace trace;
    struct ct_record_reader *reader;
    struct run_builder all, side_band;
    uint64_t moment;
    uint64_t lost_records, lost_samples, unreadable;

    /* `perf record -z` makes one zstd stream of each file's records, and cuts it anywhere. */
    ZSTD_DStream *stream;
    uint8_t *chunk;
    struct ct_span spool;
    uint64_t spool_scanned, compressed_size;
};

static bool add_to_runs(struct scan *scan, struct run_builder *builder, uint64_t location,
                        struct ct_error *error)
{
    ct_runs *runs = builder->runs;
    struct ct_record_series *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    /* A run must not span records that are left out of the index, as compressed ones are. */
    const struct ct_record_series *last_of_all =
        runs->count ? &scan->all.runs->items[scan->all.runs->count - 1] : NULL;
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

static void note_time_conversion(struct ct_container_state *self, struct ct_cursor body)
{
    struct ct_time_conversion *clock = &self->perf.time_conversion;
    clock->shift = ct_take_u64(&body);
    clock->multiplier = ct_take_u64(&body);
    clock->zero = ct_take_u64(&body);
    self->capture.has_time_conversion = !body.overrun && clock->shift < 64 && clock->multiplier;
    uint64_t cycles = ct_take_u64(&body), mask = ct_take_u64(&body);
    bool counter_wraps = ct_take_u16(&body) >> 8;
    clock->cycles = counter_wraps ? cycles : 0;
    clock->mask = counter_wraps ? mask : UINT64_MAX;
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

static bool note_record(struct scan *scan, const struct ct_record *record, struct ct_error *error)
{
    struct ct_container_state *self = scan->container;
    struct ct_cursor body = ct_record_body(record);
    switch (record->type) {
    case CT_PERF_RECORD_SAMPLE:
        self->capture.has_samples = true;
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
        scan->trace.may_lack_records = true;
        return true;
    case CT_PERF_RECORD_LOST_SAMPLES:
        scan->lost_samples += ct_take_u64(&body);
        return true;
    case CT_PERF_RECORD_AUX:
    case CT_PERF_RECORD_AUXTRACE:
        return ct_note_aux_or_auxtrace(&scan->trace, record, error);
    case CT_PERF_RECORD_AUX_OUTPUT_HW_ID:
        return ct_note_hw_id(&scan->trace, record, error);
    case CT_PERF_RECORD_AUXTRACE_INFO:
        return ct_note_auxtrace_info(&scan->trace, record, error);
    case CT_PERF_RECORD_TIME_CONV:
        note_time_conversion(self, body);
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

static bool take_record(struct scan *scan, uint64_t location, struct ct_error *error)
{
    const struct ct_record *record = &scan->reader->record;
    scan->moment = record->moment;
    scan->container->perf.record_count++;
    return add_to_runs(scan, &scan->all, location, error) &&
           (!ct_is_side_band(record->type) || add_to_runs(scan, &scan->side_band, location, error)) &&
           note_record(scan, record, error);
}

/* Appends to the spool. *DAMAGED says that the stream cannot be followed any further. */
static bool expand(struct scan *scan, ZSTD_inBuffer input, bool *damaged, struct ct_error *error)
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

static enum ct_record_outcome take_compressed(struct scan *scan, struct ct_error *error)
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

static void report_early_end(struct scan *scan, enum ct_record_outcome outcome, uint64_t location,
                             uint64_t end)
{
    struct ct_container_state *self = scan->container;
    if (outcome == CT_RECORD_DAMAGED)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s has a damaged record at offset 0x%" PRIx64 "; the %" PRIu64
                  " bytes from there on were skipped",
                  self->capture.path, ct_location_offset(location), end - location);
    else if (!self->perf.is_incomplete)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s is truncated inside a record; what came before it was read", self->capture.path);
    scan->trace.may_lack_records = true;
}

static bool scan_file(struct scan *scan, struct ct_span data, struct ct_error *error)
{
    struct ct_record_reader *reader = scan->reader;
    uint64_t location = data.location, end = location + data.size;
    enum ct_record_outcome outcome = CT_RECORD_READ;
    while (location < end &&
           (outcome = ct_record_read(reader, location, end, scan->moment, error)) == CT_RECORD_READ) {
        uint64_t next = reader->next;
        uint32_t type = reader->record.type;
        if (type == CT_PERF_RECORD_COMPRESSED || type == CT_PERF_RECORD_COMPRESSED2)
            outcome = take_compressed(scan, error);
        else if (!take_record(scan, location, error))
            outcome = CT_RECORD_FAILED;
        else if (reader->payload_is_cut)
            outcome = CT_RECORD_CUT_SHORT;
        if (outcome != CT_RECORD_READ)
            break;
        location = next;
    }
    if (outcome == CT_RECORD_READ && scan->spool_scanned < scan->spool.size)
        outcome = CT_RECORD_CUT_SHORT;
    if (outcome == CT_RECORD_FAILED)
        return false;
    if (outcome != CT_RECORD_READ)
        report_early_end(scan, outcome, location, end);
    scan->spool_scanned = scan->spool.size;
    if (scan->stream)
        ZSTD_initDStream(scan->stream);
    return true;
}

static void report_losses(const struct scan *scan)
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

static bool lay_out_trace(struct ct_perf_trace *trace, struct ct_error *error)
{
    struct ct_container_state *self = trace->container;
    if (self->capture.layout.units.count > 0)
        return ct_link_units(trace, error) && ct_prepare_sample_streams(trace, error) &&
               (self->capture.has_aux_samples || ct_cut_buffers(trace, error));
    CT_EACH (stretch, trace->stretches)
        if (stretch->is_saved && !self->capture.other_trace)
            ct_notice(self->notices, CT_NOTICE_LOSS,
                      "%s holds trace but not the AUXTRACE_INFO record that describes it; it is damaged",
                      self->capture.path);
    return true;
}

bool ct_perf_scan(struct ct_container_state *self, const ct_spans *data, struct ct_error *error)
{
    struct scan scan = {self, CT_PERF_TRACE(self), ct_record_reader_create(&self->capture, 2),
                        .all = {.runs = &self->perf.runs},
                        .side_band = {.runs = &self->perf.side_band_runs, .gap = SIDE_BAND_GAP}};
    scan.trace.may_lack_records = self->perf.is_incomplete;
    bool done = scan.reader || ct_fail_memory(error);
    CT_EACH (file, *data)
        done = done && scan_file(&scan, *file, error);
    report_losses(&scan);
    done = done && lay_out_trace(&scan.trace, error);
    ct_record_reader_destroy(scan.reader);
    ZSTD_freeDStream(scan.stream);
    free(scan.chunk);
    free(scan.trace.stretches.items);
    ct_table_clear(&scan.trace.links);
    return done;
}
