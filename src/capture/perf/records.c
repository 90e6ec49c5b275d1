/* Reading records one at a time, and putting them in order by merging the runs that the scan found. */
#include "capture/container.h"

enum { MAX_WINDOWS = 512, GROUP_RUNS = 32, SHORT_RUN = 512 };

struct ct_record_reader *ct_record_reader_create(const struct ct_capture *capture, size_t windows)
{
    struct ct_record_reader *reader = malloc(sizeof *reader + windows * sizeof *reader->windows);
    if (!reader)
        return NULL;
    reader->capture = capture;
    reader->window = reader->windows;
    reader->window->held = (struct ct_span){0};
    return reader;
}

static uint64_t moment_of(const struct ct_capture *capture, const struct ct_record *record, uint64_t previous)
{
    if (!capture->moments_are_times)
        return previous + 1;
    bool is_made_up = ct_is_side_band(record->type) && record->event &&
                      record->event->attr.sample_type & CT_PERF_SAMPLE_TIME;
    return record->time || is_made_up ? record->time : previous;
}

/* How many bytes follow RECORD that its size leaves out. */
static uint64_t payload_of(const struct ct_record *record)
{
    enum { BARE_TRACING_DATA = 16 };
    struct ct_cursor body = ct_record_body(record);
    if (record->type == CT_PERF_RECORD_AUXTRACE)
        return ct_take_u64(&body);
    /* Old simpleperfs put the data inside the record. */
    if (record->type == CT_PERF_RECORD_HEADER_TRACING_DATA && record->size <= BARE_TRACING_DATA)
        return ct_take_u32(&body);
    /* simpleperf's own records have the upper half of their size in place of flags. */
    return record->type >= CT_SIMPLEPERF_RECORD_FIRST ? (uint64_t)record->misc << 16 : 0;
}

enum ct_record_outcome ct_record_read(struct ct_record_reader *reader, uint64_t location, uint64_t end,
                                      uint64_t previous_moment, struct ct_error *error)
{
    struct ct_perf_record_header header;
    uint8_t *bytes = (uint8_t *)reader->buffer;
    const struct ct_store *store = &ct_container_of(reader->capture)->store;
    if (end - location < sizeof header)
        return CT_RECORD_CUT_SHORT;
    if (!ct_window_read(reader->window, store, location, end, bytes, sizeof header, error))
        return CT_RECORD_FAILED;
    memcpy(&header, bytes, sizeof header);
    if (header.size < sizeof header || header.type == 0 || header.type > UINT16_MAX)
        return CT_RECORD_DAMAGED;
    if (header.size > end - location)
        return CT_RECORD_CUT_SHORT;
    if (!ct_window_read(reader->window, store, location + sizeof header, end, bytes + sizeof header,
                        header.size - sizeof header, error))
        return CT_RECORD_FAILED;
    bytes[header.size] = 0;

    struct ct_record *record = &reader->record;
    *record = (struct ct_record){header.type,
                                 header.misc,
                                 header.size,
                                 bytes,
                                 .file_offset = ct_location_offset(location),
                                 .payload_location = location + header.size};
    uint64_t payload = payload_of(record);
    record->payload_size = CT_MIN(payload, end - record->payload_location);
    reader->payload_is_cut = record->payload_size < payload;
    reader->next = record->payload_location + record->payload_size;
    ct_record_identify(reader->capture, record);
    record->moment = moment_of(reader->capture, record, previous_moment);
    return CT_RECORD_READ;
}

enum ct_record_outcome ct_record_await(struct ct_record_reader *reader, struct ct_store *store,
                                       struct ct_span *data, uint64_t location, uint64_t previous_moment,
                                       struct ct_error *error)
{
    for (;;) {
        enum ct_record_outcome outcome =
            ct_record_read(reader, location, data->location + data->size, previous_moment, error);
        bool is_cut = outcome == CT_RECORD_CUT_SHORT || (outcome == CT_RECORD_READ && reader->payload_is_cut);
        if (!is_cut || !ct_store_may_grow(store, *data))
            return outcome;
        if (!ct_store_await(store, data, data->size + 1, error))
            return CT_RECORD_FAILED;
    }
}

/* The next record of a run. */
struct place {
    uint64_t moment, location;
    uint32_t run;
    uint32_t window; /* from 1; 0 until the run is first read */
};

struct ct_records {
    struct ct_record_reader *reader;
    enum ct_record_selection selection;
    const struct ct_record_series *runs;
    CT_VEC(struct place) heap;    /* the runs that are waiting, earliest first */
    size_t run_count, runs_added; /* they join the heap a group at a time, so that it stays small */
    uint64_t *floors;             /* for each group, the earliest moment in it or any later one */
    struct place current;
    bool has_current;
    /* A run has a window until it ends. Those that find none share the first. */
    uint32_t window_count, windows_used, spare_count, spare_windows[MAX_WINDOWS];
};

static bool comes_before(const struct ct_records *records, const struct place *a, const struct place *b)
{
    if (a->moment != b->moment && records->selection != CT_RECORDS_IN_FILE_ORDER)
        return a->moment < b->moment;
    return a->run < b->run;
}

/* Puts PLACE into the heap's hole at INDEX, or below it. */
static void sift_down(struct ct_records *records, size_t index, struct place place)
{
    struct place *heap = records->heap.items;
    for (size_t child; (child = 2 * index + 1) < records->heap.count; index = child) {
        child += child + 1 < records->heap.count && comes_before(records, &heap[child + 1], &heap[child]);
        if (!comes_before(records, &heap[child], &place))
            break;
        heap[index] = heap[child];
    }
    heap[index] = place;
}

struct ct_records *ct_records_open(const struct ct_capture *capture, enum ct_record_selection selection,
                                   struct ct_error *error)
{
    const struct ct_perf_file *perf = &ct_container_of(capture)->perf;
    const ct_runs *runs = selection == CT_RECORDS_SIDE_BAND ? &perf->side_band_runs : &perf->runs;
    uint32_t windows =
        selection == CT_RECORDS_IN_FILE_ORDER ? 1 : (uint32_t)CT_MIN(runs->count + 1, MAX_WINDOWS);
    struct ct_records *records = calloc(1, sizeof *records);
    if (!records || !(records->reader = ct_record_reader_create(capture, windows)) ||
        !(records->floors = calloc(runs->count / GROUP_RUNS + 1, sizeof *records->floors))) {
        ct_records_close(records);
        ct_fail_memory(error);
        return NULL;
    }
    records->selection = selection;
    records->window_count = windows;
    records->windows_used = 1;
    records->runs = runs->items;
    records->run_count = runs->count;
    uint64_t floor = UINT64_MAX;
    for (size_t i = runs->count; i--;)
        records->floors[i / GROUP_RUNS] = floor = CT_MIN(floor, runs->items[i].moment);
    return records;
}

static bool read_at(struct ct_records *records, uint64_t location, struct ct_error *error)
{
    struct place *current = &records->current;
    enum ct_record_outcome outcome =
        ct_record_read(records->reader, location, records->runs[current->run].end, current->moment, error);
    current->location = location;
    return outcome == CT_RECORD_READ ||
           (outcome != CT_RECORD_FAILED &&
            ct_fail(error, CT_ERROR_SYSTEM,
                    "the capture changed while it was being read; run again when nothing writes to it"));
}

/* Steps to the next selected record of the current run, if it has one. */
static bool advance(struct ct_records *records, struct ct_error *error)
{
    struct ct_record_reader *reader = records->reader;
    while ((records->has_current = reader->next < records->runs[records->current.run].end)) {
        if (!read_at(records, reader->next, error))
            return false;
        records->current.moment = reader->record.moment;
        if (records->selection != CT_RECORDS_SIDE_BAND || ct_is_side_band(reader->record.type))
            break;
    }
    return true;
}

/* Whether a run that is not in the heap may hold the next record. Such a run loses ties. */
static bool needs_more_runs(const struct ct_records *records)
{
    if (records->runs_added == records->run_count)
        return false;
    uint64_t floor = records->selection == CT_RECORDS_IN_FILE_ORDER
                         ? UINT64_MAX
                         : records->floors[records->runs_added / GROUP_RUNS];
    return !(records->has_current && records->current.moment <= floor) &&
           !(records->heap.count && records->heap.items->moment <= floor);
}

static bool add_group(struct ct_records *records)
{
    if (!CT_RESERVE(records->heap, GROUP_RUNS))
        return false;
    struct place *heap = records->heap.items;
    for (size_t end = CT_MIN(records->runs_added + GROUP_RUNS, records->run_count);
         records->runs_added < end;) {
        const struct ct_record_series *run = &records->runs[records->runs_added];
        struct place place = {run->moment, run->start, (uint32_t)records->runs_added++, 0};
        size_t at = records->heap.count++;
        for (; at && comes_before(records, &place, &heap[(at - 1) / 2]); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = place;
    }
    return true;
}

/* Short runs start one after another in the file, so they are read through the shared window. */
static bool preload(const struct ct_records *records, struct ct_error *error)
{
    const struct ct_record_series *run = &records->runs[records->current.run];
    struct ct_record_reader *reader = records->reader;
    struct ct_span whole = {run->start, run->end - run->start};
    if (!records->current.window || records->current.location != run->start || whole.size > SHORT_RUN)
        return true;
    reader->window->held = whole;
    return ct_window_read(reader->windows, &ct_container_of(reader->capture)->store, run->start, run->end,
                          reader->window->bytes, whole.size, error);
}

static void switch_to(struct ct_records *records, struct place place)
{
    struct ct_window *windows = records->reader->windows;
    if (!records->has_current && records->current.window)
        records->spare_windows[records->spare_count++] = records->current.window;
    if (!place.window && records->spare_count) {
        place.window = records->spare_windows[--records->spare_count];
    } else if (!place.window && records->windows_used < records->window_count) {
        place.window = records->windows_used++;
        windows[place.window].held = (struct ct_span){0};
    }
    records->reader->window = &windows[place.window];
    records->current = place;
    records->has_current = true;
}

const struct ct_record *ct_records_next(struct ct_records *records, struct ct_error *error)
{
    struct ct_record *record = &records->reader->record;
    if (records->has_current && !advance(records, error))
        return NULL;
    while (needs_more_runs(records)) {
        if (!add_group(records)) {
            ct_fail_memory(error);
            return NULL;
        }
    }
    struct place *heap = records->heap.items;
    if (records->has_current && (records->heap.count == 0 || comes_before(records, &records->current, heap)))
        return record;
    if (records->heap.count == 0) {
        error->status = CT_OK;
        return NULL;
    }
    struct place earliest = heap[0];
    sift_down(records, 0, records->has_current ? records->current : heap[--records->heap.count]);
    switch_to(records, earliest);
    if (!preload(records, error) || !read_at(records, earliest.location, error))
        return NULL;
    record->moment = earliest.moment;
    return record;
}

void ct_records_close(struct ct_records *records)
{
    if (!records)
        return;
    free(records->reader);
    free(records->heap.items);
    free(records->floors);
    free(records);
}
