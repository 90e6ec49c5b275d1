/* Merges the lanes' slices into one order. */
#include "engine/session.h"

#include "engine/reader.h"
#include "flow/patches.h"

/* Sources that share a sink reach it slightly out of time order, so their feed is kept ahead of its readers.
 */
enum { LOOKAHEAD = 1 << 20, ALL_FEEDS_LOOKAHEAD = 8 << 20 };

struct turn {
    uint64_t order, tie;
    struct ct_reader *reader;
};

struct ct_session {
    struct ct_readers reading;
    struct ct_session_options options;
    CT_VEC(struct ct_reader *) readers; /* by lane */
    CT_VEC(struct turn) turns;          /* a heap of the readers that have a slice */
    struct ct_reduction reduction;
    bool is_filled; /* the feeds have the present round */
    size_t feeds_started;
    struct ct_feed *hungry; /* the feed of a lane that has just run out */
    bool gave_slice, has_skipped;
    uint64_t whole_from; /* the time from which no lane has been skipped */
    uint64_t moment, bytes_reported;
    struct ct_buffer sample;
};

bool ct_session_is_timed(const struct ct_session *session)
{
    return session->reading.feeds.by_stream;
}

bool ct_session_times_are_moments(const struct ct_session *session)
{
    return ct_session_is_timed(session) && session->reading.feeds.decoding.settings.times_are_moments;
}

bool ct_session_has_skipped(const struct ct_session *session)
{
    return session->has_skipped;
}

/* With CLUES, it only lists those. */
static struct ct_session *open_session(struct ct_trace *trace, const struct ct_session_options *options,
                                       struct ct_clues *clues, struct ct_error *error)
{
    if (!ct_trace_may_decode(trace, error))
        return NULL;
    if (trace->capture->round) {
        ct_fail(error, CT_ERROR_USAGE, "a pipe can be read only once; save it as a file");
        return NULL;
    }
    struct ct_session *session = calloc(1, sizeof *session);
    if (!session) {
        ct_fail_memory(error);
        return NULL;
    }
    bool has_timestamps = ct_trace_has_times(trace);
    bool is_perf_time = has_timestamps && (!ct_trace_why_timeless(trace) || options->time_from_trace);
    bool timed = (is_perf_time || (has_timestamps && options->any_clock)) && !options->timeless &&
                 !options->need.shard_count;
    bool times_are_moments = is_perf_time && !clues && trace->capture->moments_are_times &&
                             (trace->clock_fit != CT_CLOCK_MISFITS || options->time_from_trace);
    struct ct_decoding decoding = {
        .settings = {.capture = trace->capture,
                     .machine = trace->machine,
                     .clues = clues,
                     .has_clock = timed || times_are_moments,
                     .times_are_moments = times_are_moments,
                     .times_fit_records = times_are_moments && trace->clock_fit == CT_CLOCK_FITS,
                     .logs = {[CT_METER_TIME] = timed, [CT_METER_CYCLES] = options->cycles},
                     .logs_every_timestamp = timed && !options->only_order,
                     .tells_targets = options->tells_targets,
                     .cuts_at_syncs = options->in_small_slices}};
    session->options = *options;
    session->reading.trace = trace;
    trace->totals = (struct ct_totals){0};
    trace->missing.count = 0;
    if (ct_feeds_open(&session->reading.feeds, &decoding, trace->options.jobs, timed, error))
        return session;
    ct_session_close(session);
    return NULL;
}

void ct_session_close(struct ct_session *session)
{
    if (!session)
        return;
    ct_pool_destroy(session->reading.feeds.pool);
    session->reading.feeds.pool = NULL;
    ct_reduction_close(&session->reduction);
    ct_feeds_close(&session->reading.feeds);
    CT_EACH (reader, session->readers)
        free(*reader);
    free(session->reading.losses.named.items);
    free(session->reading.losses.suspects.items);
    free(session->readers.items);
    free(session->turns.items);
    free(session);
}

void ct_session_summarize(struct ct_session *session, ct_summarizer *summarize, void *context)
{
    session->reading.feeds.decoding.summarize = summarize;
    session->reading.feeds.decoding.summary_context = context;
}

struct ct_reduction *ct_session_reduce(struct ct_session *session, const struct ct_reducer *reducer,
                                       struct ct_error *error)
{
    if (ct_reduction_open(&session->reduction, reducer, &session->reading.feeds))
        return &session->reduction;
    ct_fail_memory(error);
    return NULL;
}

const struct ct_machine *ct_session_machine(const struct ct_session *session)
{
    return session->reading.trace->machine;
}

struct ct_walker *ct_session_walker(struct ct_session *session)
{
    return &session->reading.feeds.decoding.workers->walker;
}

static struct turn turn_of(const struct ct_session *session, struct ct_reader *reader)
{
    return (struct turn){ct_session_is_timed(session) ? reader->slice.time : reader->lane->first->number,
                         reader->lane->rank, reader};
}

static bool comes_before(const struct turn *a, const struct turn *b)
{
    return a->order != b->order ? a->order < b->order : a->tie < b->tie;
}

static void replace_first_turn(struct ct_session *session, struct turn turn)
{
    struct turn *turns = session->turns.items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < session->turns.count; at = child) {
        child += child + 1 < session->turns.count && comes_before(&turns[child + 1], &turns[child]);
        if (!comes_before(&turns[child], &turn))
            break;
        turns[at] = turns[child];
    }
    turns[at] = turn;
}

static bool add_turn(struct ct_session *session, struct turn turn)
{
    if (!CT_RESERVE(session->turns, 1))
        return false;
    struct turn *turns = session->turns.items;
    size_t at = session->turns.count++;
    for (; at && comes_before(&turn, &turns[(at - 1) / 2]); at = (at - 1) / 2)
        turns[at] = turns[(at - 1) / 2];
    turns[at] = turn;
    return true;
}

static struct ct_reader *reader_of(struct ct_session *session, struct ct_lane *lane)
{
    if (!CT_REACH(session->readers, lane->number))
        return NULL;
    struct ct_reader **reader = &session->readers.items[lane->number];
    if (!*reader && (*reader = malloc(sizeof **reader)))
        **reader = (struct ct_reader){.lane = lane, .slice = {.lane = lane->number, .rank = lane->rank}};
    return *reader;
}

static bool start_woken_lanes(struct ct_session *session, struct ct_error *error)
{
    struct ct_feeds *feeds = &session->reading.feeds;
    while (feeds->woken.count) {
        struct ct_reader *reader = reader_of(session, feeds->woken.items[--feeds->woken.count]);
        if (!reader)
            return ct_fail_memory(error);
        if (!ct_reader_next(&session->reading, reader, error))
            return false;
        if (reader->has_slice && !add_turn(session, turn_of(session, reader)))
            return ct_fail_memory(error);
        reader->lane->feed->busy_lanes += reader->has_slice;
    }
    return true;
}

/* A feed that may still hold a slice that comes before the first turn's, or NULL. */
static struct ct_feed *feed_behind(struct ct_session *session)
{
    struct ct_feeds *feeds = &session->reading.feeds;
    for (;;) {
        struct ct_feed *feed = session->hungry;
        if (feed && !feed->busy_lanes && !ct_feed_is_done(feed))
            return feed;
        session->hungry = NULL;
        if (session->feeds_started == feeds->all.count)
            break;
        session->hungry = feeds->all.items[session->feeds_started++];
    }
    if (!session->turns.count || !ct_session_is_timed(session))
        return NULL;
    const struct ct_lane *lane = session->turns.items->reader->lane;
    const struct ct_stream *streams = session->reading.trace->capture->layout.streams.items;
    bool is_near = lane->feed->bytes_delivered - lane->first->position <= session->reading.lookahead;
    return is_near && streams[lane->first->stream].framing != CT_FRAMING_RAW && !ct_feed_is_done(lane->feed)
               ? lane->feed
               : NULL;
}

static bool end_turn(struct ct_session *session, struct ct_error *error)
{
    struct ct_reader *reader = session->turns.items->reader;
    if (!ct_reader_next(&session->reading, reader, error))
        return false;
    if (reader->has_slice) {
        replace_first_turn(session, turn_of(session, reader));
        return true;
    }
    session->turns.count--;
    replace_first_turn(session, session->turns.items[session->turns.count]);
    session->hungry = reader->lane->feed;
    session->hungry->busy_lanes--;
    return true;
}

/* The total is unknown in a pipe. */
static bool report_progress(struct ct_session *session, struct ct_error *error)
{
    const struct ct_trace *trace = session->reading.trace;
    const struct ct_feeds *feeds = &session->reading.feeds;
    if (!trace->options.progress || feeds->bytes_delivered == session->bytes_reported ||
        feeds->bytes_delivered > feeds->bytes_wanted)
        return true;
    session->bytes_reported = feeds->bytes_delivered;
    return trace->options.progress(trace->options.progress_context, feeds->bytes_delivered,
                                   trace->capture->layout.horizon == UINT64_MAX ? feeds->bytes_wanted : 0) ||
           ct_fail(error, CT_ERROR_CANCELLED, "cancelled");
}

static bool fill_feeds(struct ct_session *session, struct ct_error *error)
{
    struct ct_readers *reading = &session->reading;
    struct ct_need *need = &session->options.need;
    /* Readers cannot be told of a jump between rounds. */
    if (reading->trace->capture->layout.horizon != UINT64_MAX)
        need->from = need->until = need->last_bytes = 0;
    if (!ct_feeds_fill(&reading->feeds, need, error))
        return false;
    CT_EACH (feed, reading->feeds.all) {
        session->has_skipped |= (*feed)->itinerary.has_skipped && !need->shard_count;
        session->whole_from = CT_MAX(session->whole_from, (*feed)->itinerary.whole_from);
    }
    uint64_t bare_losses = need->shard ? 0 : reading->trace->capture->layout.bare_losses;
    reading->trace->totals.gaps += bare_losses;
    reading->trace->totals.gaps_by_cause[CT_GAP_LOST] += bare_losses;
    session->is_filled = true;
    session->feeds_started = 0;
    reading->lookahead = CT_MIN(LOOKAHEAD, ALL_FEEDS_LOOKAHEAD / reading->feeds.all.count);
    return true;
}

/* Whether a later round may bring something that comes before the first turn. */
static bool must_wait(const struct ct_session *session)
{
    const struct ct_capture *capture = session->reading.trace->capture;
    return ct_session_times_are_moments(session) && capture->layout.horizon != UINT64_MAX &&
           session->turns.items->order >= capture->layout.horizon;
}

static struct ct_slice *next_slice(struct ct_session *session, struct ct_error *error)
{
    if ((!session->is_filled && !fill_feeds(session, error)) ||
        (session->gave_slice && !end_turn(session, error)))
        return NULL;
    session->gave_slice = false;
    for (;;) {
        if (!start_woken_lanes(session, error) || !report_progress(session, error))
            return NULL;
        struct ct_feed *feed = feed_behind(session);
        if (!feed)
            break;
        if (!ct_feed_advance(&session->reading.feeds, feed, error))
            return NULL;
    }
    if (!session->turns.count || must_wait(session)) {
        error->status = CT_OK;
        return NULL;
    }
    struct ct_slice *slice = &session->turns.items->reader->slice;
    if (!session->reading.feeds.decoding.payload)
        slice->moment = session->moment = CT_MAX(session->moment, slice->moment);
    session->gave_slice = true;
    return slice;
}

const struct ct_slice *ct_session_next(struct ct_session *session, struct ct_error *error)
{
    struct ct_slice *slice;
    /* What ran just before a CPU fell idle shares the time until it wakes, so early bytes can be needed. */
    while ((slice = next_slice(session, error)) && session->has_skipped &&
           (ct_session_is_timed(session) ? slice->time < session->whole_from : slice->is_foreign))
        if (!ct_session_cut_at(session, session->whole_from, error))
            return NULL;
    if (slice && session->has_skipped)
        slice->is_foreign = false;
    return slice;
}

void ct_session_hold(struct ct_session *session, struct ct_load **held, struct ct_load *load)
{
    if (load)
        load->holders++;
    if (*held)
        ct_load_release(&session->reading.feeds, *held);
    *held = load;
}

bool ct_session_cut(struct ct_session *session, uint64_t instruction, struct ct_error *error)
{
    struct ct_reader *reader = session->turns.items->reader;
    return instruction >= reader->slice.end || ct_reader_cut(&session->reading, reader, instruction) ||
           ct_fail_memory(error);
}

bool ct_session_cut_at(struct ct_session *session, uint64_t time, struct ct_error *error)
{
    const struct ct_slice *slice = &session->turns.items->reader->slice;
    return !ct_session_is_timed(session) || slice->kind != CT_SLICE_STEPS || time == UINT64_MAX ||
           ct_session_cut(
               session, ct_clock_reach(&slice->clocks[CT_METER_TIME], time, slice->first, slice->end), error);
}

bool ct_session_advance(struct ct_session *session, bool *more, struct ct_error *error)
{
    struct ct_trace *trace = session->reading.trace;
    struct ct_feeds *feeds = &session->reading.feeds;
    CT_EACH (feed, feeds->all)
        while (!ct_feed_is_done(*feed))
            if (!ct_feed_advance(feeds, *feed, error))
                return false;
    if (!ct_reduction_drain(&session->reduction, error) || !ct_trace_advance(trace, more, error))
        return false;
    session->reduction.round++;
    session->is_filled &= !*more;
    return true;
}

bool ct_session_load_sample(struct ct_session *session, const struct ct_sample *sample,
                            struct ct_error *error)
{
    size_t skipped;
    int32_t stream = ct_capture_sample_stream(session->reading.trace->capture, sample, &skipped);
    if (stream < 0)
        return ct_fail(
            error, CT_ERROR_FORMAT,
            "an AUX sample is from CPU %d, whose trace unit the capture does not describe; record with "
            "--sample-cpu",
            sample->cpu);
    if (sample->aux_size == skipped)
        return true;
    if (!session->is_filled && !fill_feeds(session, error))
        return false;
    session->sample = (struct ct_buffer){
        .size = sample->aux_size - skipped,
        .moment = sample->moment,
        .since = sample->moment,
        .time = sample->time,
        .stream = (uint32_t)stream,
        .cpu = sample->cpu,
        .pid = sample->pid,
        .tid = sample->tid,
    };
    session->feeds_started = 0;
    return ct_feeds_fill_with(&session->reading.feeds, &session->sample, sample->aux + skipped, error);
}

bool ct_session_finish(struct ct_session *session, struct ct_error *error)
{
    struct ct_readers *reading = &session->reading;
    reading->trace->totals.trace_bytes =
        reading->feeds.bytes_delivered / (1 + reading->trace->capture->layout.extra_passes);
    reading->trace->totals.undecoded_bytes += reading->feeds.undecoded_bytes + reading->feeds.ownerless_bytes;
    reading->losses.ownerless_bytes = reading->feeds.ownerless_bytes;
    return (!ct_session_walker(session)->failed || ct_fail_memory(error)) &&
           ct_losses_report(&reading->losses, reading->trace, session->options.may_be_empty, error);
}

struct visitor {
    ct_slice_visitor *visit;
    void *context;
    uint64_t samples; /* with a payload, so far */
};

static bool visit_slices(struct ct_session *session, const struct visitor *visitor, struct ct_error *error)
{
    for (const struct ct_slice *slice; (slice = ct_session_next(session, error));)
        if (!visitor->visit(visitor->context, slice, error))
            return false;
    return error->status == CT_OK;
}

/* A shard takes every Nth. */
static bool visit_samples(struct ct_session *session, struct visitor *visitor, struct ct_error *error)
{
    const struct ct_session_options *options = &session->options;
    struct ct_records *records =
        ct_records_open(session->reading.trace->capture, CT_RECORDS_BY_MOMENT, error);
    bool done = records;
    for (const struct ct_record *record; done && (record = ct_records_next(records, error));) {
        struct ct_sample sample;
        if (ct_record_sample(record, &sample) && sample.aux_size &&
            visitor->samples++ % CT_MAX(options->need.shard_count, 1) == options->need.shard)
            done = ct_session_load_sample(session, &sample, error) && visit_slices(session, visitor, error);
    }
    ct_records_close(records);
    return done && error->status == CT_OK;
}

static bool visit_round(struct ct_session *session, struct visitor *visitor, struct ct_error *error)
{
    return session->reading.trace->capture->has_aux_samples ? visit_samples(session, visitor, error)
                                                            : visit_slices(session, visitor, error);
}

static bool pass_over(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    (void)context, (void)slice, (void)error;
    return true;
}

/* A pass of its own over the present round finds how the kernel had patched its code. Every shard makes the
 * whole pass, so that all have the same code. */
static bool patch_kernel(struct ct_trace *trace, struct ct_error *error)
{
    struct ct_clues *clues = calloc(1, sizeof *clues);
    if (!clues)
        return ct_fail_memory(error);
    struct ct_session *session =
        open_session(trace, &(struct ct_session_options){.timeless = true}, clues, error);
    bool done = session && visit_round(session, &(struct visitor){.visit = pass_over}, error);
    ct_session_close(session);
    trace->has_patched_kernel = done && (ct_patch_kernel(trace->machine, clues) || ct_fail_memory(error));
    ct_clues_clear(clues);
    free(clues);
    return trace->has_patched_kernel;
}

struct ct_session *ct_session_open(struct ct_trace *trace, const struct ct_session_options *options,
                                   struct ct_error *error)
{
    if (!trace->has_patched_kernel && ct_may_need_patching(trace->machine) && !patch_kernel(trace, error))
        return NULL;
    return open_session(trace, options, NULL, error);
}

bool ct_session_visit(struct ct_session *session, ct_slice_visitor *visit, void *context,
                      struct ct_error *error)
{
    struct ct_reduction *reduction = &session->reduction;
    struct visitor visitor = {visit, context, 0};
    for (bool more = true; more;)
        if (!visit_round(session, &visitor, error) ||
            (reduction->open && !ct_reduction_submit(reduction, NULL, error)) ||
            !ct_session_advance(session, &more, error))
            return false;
    return true;
}

bool ct_session_run(struct ct_session *session, ct_slice_visitor *visit, void *context,
                    struct ct_error *error)
{
    return ct_session_visit(session, visit, context, error) &&
           ct_reduction_finish(&session->reduction, error) && ct_session_finish(session, error);
}

bool ct_each_slice(struct ct_trace *trace, const struct ct_session_options *options, ct_slice_visitor *visit,
                   void *context, struct ct_error *error)
{
    struct ct_session *session = ct_session_open(trace, options, error);
    bool done = session && ct_session_run(session, visit, context, error);
    ct_session_close(session);
    return done;
}
