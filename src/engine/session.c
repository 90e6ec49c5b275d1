/* Merges the lanes' slices into one order. */
#include "engine/reader.h"

/* Sources that share a sink reach it slightly out of time order, so their feed is kept ahead of its readers.
 */
enum { LOOKAHEAD = 1 << 20, ALL_FEEDS_LOOKAHEAD = 8 << 20, TOKENS_PER_TIME = 64 };

struct turn {
    uint64_t order, tie;
    struct ct_reader *reader;
};

struct ct_session {
    struct ct_reading reading;
    struct ct_session_options options;
    CT_VEC(struct ct_reader *) readers; /* by lane */
    CT_VEC(struct turn) turns;          /* a heap of the readers that have a slice */
    CT_VEC(uint32_t) busy_lanes;        /* how many of them each feed has */
    size_t feeds_started;
    struct ct_feed *hungry; /* the feed of a lane that has just run out */
    bool gave_slice, finished;
    uint64_t moment, bytes_wanted, bytes_reported;
    struct ct_buffer sample;
    CT_VEC(uint8_t) payload;
};

bool ct_session_is_timed(const struct ct_session *session)
{
    return session->reading.tokens_per_time;
}

/* A shard has the buffers that start in its share of the bytes. */
static bool fill_feeds(struct ct_session *session)
{
    const struct ct_trace_layout *layout = &session->reading.trace->capture->layout;
    unsigned shard_count = CT_MAX(session->options.shard_count, 1);
    uint64_t share = layout->trace_bytes / shard_count + 1, bytes_before = 0;
    CT_EACH (buffer, layout->buffers) {
        struct ct_feed *feed =
            &session->reading.pipeline.feeds.items[ct_session_is_timed(session) ? buffer->stream : 0];
        if (bytes_before / share == session->options.shard) {
            if (!CT_PUSH(feed->buffers, buffer))
                return false;
            session->bytes_wanted += buffer->size;
        }
        bytes_before += buffer->size;
    }
    return CT_REACH(session->busy_lanes, session->reading.pipeline.feeds.count - 1);
}

struct ct_session *ct_session_open(struct ct_trace *trace, const struct ct_session_options *options,
                                   struct ct_error *error)
{
    struct ct_session *session = calloc(1, sizeof *session);
    if (!session) {
        ct_fail_memory(error);
        return NULL;
    }
    bool has_clock =
        !trace->capture->has_aux_samples &&
        (!ct_trace_why_timeless(trace) || (options->time_from_trace && ct_trace_has_timestamps(trace)));
    bool timed = has_clock && !options->timeless;
    struct ct_decode_settings settings = {
        .capture = trace->capture,
        .machine = trace->machine,
        .graph = {.lenient = options->lenient, .keeps_runs = options->keeps_runs},
        .has_clock = timed || (has_clock && trace->capture->moments_are_times),
        .marks_times = timed,
        .marks_cycles = options->cycles,
    };
    struct ct_reading *reading = &session->reading;
    session->options = *options;
    reading->trace = trace;
    reading->tokens_per_time = timed ? TOKENS_PER_TIME : 0;
    trace->totals = (struct ct_totals){0};
    trace->missing.count = 0;
    if (!ct_pipeline_open(&reading->pipeline, &settings, trace->options.jobs, timed, error) ||
        !(fill_feeds(session) || ct_fail_memory(error))) {
        ct_session_close(session);
        return NULL;
    }
    reading->lookahead = CT_MIN(LOOKAHEAD, ALL_FEEDS_LOOKAHEAD / reading->pipeline.feeds.count);
    return session;
}

void ct_session_close(struct ct_session *session)
{
    if (!session)
        return;
    ct_pipeline_close(&session->reading.pipeline);
    CT_EACH (reader, session->readers)
        free(*reader);
    free(session->reading.losses.named.items);
    free(session->readers.items);
    free(session->turns.items);
    free(session->busy_lanes.items);
    free(session->payload.items);
    free(session);
}

static struct turn turn_of(const struct ct_session *session, struct ct_reader *reader)
{
    const struct ct_chunk *chunk = reader->lane->first;
    return (struct turn){ct_session_is_timed(session) ? reader->slice.time : chunk->number,
                         (uint64_t)chunk->buffer->stream << 8 | reader->lane->id, reader};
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

static uint32_t *busy_lanes(const struct ct_session *session, const struct ct_feed *feed)
{
    return &session->busy_lanes.items[feed - session->reading.pipeline.feeds.items];
}

static struct ct_reader *reader_of(struct ct_session *session, struct ct_lane *lane)
{
    if (!CT_REACH(session->readers, lane->number))
        return NULL;
    struct ct_reader **reader = &session->readers.items[lane->number];
    if (!*reader && (*reader = malloc(sizeof **reader)))
        **reader =
            (struct ct_reader){.lane = lane, .slice = {.lane = lane->number, .place = &(*reader)->place}};
    return *reader;
}

static bool start_woken_lanes(struct ct_session *session, struct ct_error *error)
{
    struct ct_pipeline *pipeline = &session->reading.pipeline;
    while (pipeline->woken.count) {
        struct ct_reader *reader = reader_of(session, pipeline->woken.items[--pipeline->woken.count]);
        if (!reader)
            return ct_fail_memory(error);
        if (!ct_reader_next(&session->reading, reader, error))
            return false;
        if (reader->has_slice && !add_turn(session, turn_of(session, reader)))
            return ct_fail_memory(error);
        *busy_lanes(session, reader->lane->feed) += reader->has_slice;
    }
    return true;
}

/* A feed that may still hold a slice that comes before the first turn's, or NULL. */
static struct ct_feed *feed_behind(struct ct_session *session)
{
    struct ct_pipeline *pipeline = &session->reading.pipeline;
    for (;;) {
        struct ct_feed *feed = session->hungry;
        if (feed && !*busy_lanes(session, feed) && !ct_feed_is_done(feed))
            return feed;
        session->hungry = NULL;
        if (session->feeds_started == pipeline->feeds.count)
            break;
        session->hungry = &pipeline->feeds.items[session->feeds_started++];
    }
    if (!session->turns.count || !ct_session_is_timed(session))
        return NULL;
    const struct ct_lane *lane = session->turns.items->reader->lane;
    const struct ct_stream *streams = session->reading.trace->capture->layout.streams.items;
    bool is_near = lane->feed->bytes_delivered - lane->first->position <= session->reading.lookahead;
    return is_near && streams[lane->first->buffer->stream].framing != CT_FRAMING_RAW &&
                   !ct_feed_is_done(lane->feed)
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
    --*busy_lanes(session, session->hungry);
    return true;
}

static bool report_progress(struct ct_session *session, struct ct_error *error)
{
    const struct ct_open_options *options = &session->reading.trace->options;
    uint64_t done = session->reading.pipeline.bytes_delivered;
    if (!options->progress || done == session->bytes_reported || done > session->bytes_wanted)
        return true;
    session->bytes_reported = done;
    return options->progress(options->progress_context, done, session->bytes_wanted) ||
           ct_fail(error, CT_ERROR_CANCELLED, "cancelled");
}

/* The first slice needs a piece of every feed. The caller decodes the first feed's. */
static bool start_other_feeds(struct ct_pipeline *pipeline, struct ct_error *error)
{
    for (size_t i = 1; i < pipeline->feeds.count; i++)
        if (!ct_feed_run_ahead(pipeline, &pipeline->feeds.items[i], error))
            return false;
    return true;
}

const struct ct_slice *ct_session_next(struct ct_session *session, struct ct_error *error)
{
    if (!session->feeds_started && !start_other_feeds(&session->reading.pipeline, error))
        return NULL;
    if (session->gave_slice && !end_turn(session, error))
        return NULL;
    session->gave_slice = false;
    for (;;) {
        if (!start_woken_lanes(session, error) || !report_progress(session, error))
            return NULL;
        struct ct_feed *feed = feed_behind(session);
        if (!feed)
            break;
        if (!ct_feed_advance(&session->reading.pipeline, feed, error))
            return NULL;
    }
    if (!session->turns.count) {
        error->status = CT_OK;
        if (!session->reading.trace->capture->has_aux_samples)
            ct_session_finish(session, error);
        return NULL;
    }
    struct ct_slice *slice = &session->turns.items->reader->slice;
    if (!session->reading.pipeline.decoding.payload)
        slice->moment = session->moment = CT_MAX(session->moment, slice->moment);
    session->gave_slice = true;
    return slice;
}

void ct_session_cut(struct ct_session *session, uint64_t time)
{
    if (ct_session_is_timed(session))
        ct_reader_cut(session->turns.items->reader, time);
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
    struct ct_feed *feed = session->reading.pipeline.feeds.items;
    feed->buffers.count = feed->next_buffer = 0;
    if (sample->aux_size == skipped)
        return true;
    if (!CT_RESERVE(session->payload, sample->aux_size) || !CT_PUSH(feed->buffers, &session->sample))
        return ct_fail_memory(error);
    session->sample = (struct ct_buffer){
        .size = sample->aux_size - skipped,
        .moment = sample->moment,
        .time = sample->time,
        .stream = (uint32_t)stream,
        .cpu = sample->cpu,
        .pid = sample->pid,
        .tid = sample->tid,
    };
    session->reading.pipeline.decoding.payload =
        memcpy(session->payload.items, sample->aux + skipped, sample->aux_size - skipped);
    session->hungry = feed;
    return true;
}

bool ct_session_finish(struct ct_session *session, struct ct_error *error)
{
    struct ct_reading *reading = &session->reading;
    if (session->finished)
        return true;
    session->finished = true;
    reading->trace->totals.trace_bytes = reading->pipeline.bytes_delivered;
    reading->trace->totals.undecoded_bytes += reading->pipeline.undecoded_bytes;
    return ct_losses_report(&reading->losses, reading->trace, &session->options, error);
}
