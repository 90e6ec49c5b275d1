#include "capture/perf/rounds.h"

#include "capture/buffer_list.h"
#include "capture/perf/horizon.h"
#include "capture/perf/scan.h"

/* Rounds start small, so that output starts soon, and grow until they keep many threads busy. */
enum {
    FIRST_ROUND_BYTES = 256 << 10,
    ROUND_BYTES = 4 << 20,
    PATIENCE_BYTES = 32 << 20,
    HUGE_BUFFER_COUNT = 1 << 16
};
#define ROUND_TIME UINT64_C(500000000)
#define PATIENCE_TIME UINT64_C(10000000000)

struct arrival {
    uint64_t moment, position;
};

struct ct_perf_rounds {
    struct ct_perf_scan scan;
    struct ct_horizon horizon;
    CT_VEC(struct arrival) newest; /* the latest buffer of each stream */
    struct arrival attempt;        /* the latest at ending a round */
    uint64_t round_bytes, most_round_bytes;
    uint64_t last_horizon;
    enum ct_pacing pacing;
    size_t least_buffers; /* for a round to end */
};

static bool is_older(const struct ct_perf_scan *scan, struct arrival arrival, uint64_t bytes, uint64_t time)
{
    return scan->position - CT_MIN(arrival.position, scan->position) >= bytes ||
           (scan->container->capture.moments_are_times && arrival.moment &&
            scan->watermark - CT_MIN(arrival.moment, scan->watermark) >= time);
}

/* A file has no need to give up waiting. */
static bool is_overdue(const struct ct_perf_rounds *rounds, struct arrival arrival)
{
    return rounds->pacing == CT_AS_IT_ARRIVES &&
           is_older(&rounds->scan, arrival, PATIENCE_BYTES, PATIENCE_TIME);
}

static bool cut_buffers(struct ct_perf_rounds *rounds, struct ct_error *error)
{
    struct ct_perf_scan *scan = &rounds->scan;
    const struct ct_trace_layout *layout = &scan->container->capture.layout;
    size_t first = layout->buffers.count;
    if (!ct_rings_cut(&scan->rings, scan->watermark, error))
        return false;
    for (size_t i = first; rounds->pacing != CT_IN_ONE_ROUND && i < layout->buffers.count; i++) {
        const struct ct_buffer *buffer = &layout->buffers.items[i];
        if (!CT_REACH(rounds->newest, buffer->stream))
            return ct_fail_memory(error);
        struct arrival *newest = &rounds->newest.items[buffer->stream];
        *newest = (struct arrival){CT_MAX(newest->moment, buffer->moment), scan->position};
    }
    return true;
}

/* For a while, a round waits for the bytes of an AUX record, and to learn whether a buffer is its stream's
 * last. *LEAVES_TRACE says that it has given up on some bytes, which may then come in any later round. */
static uint64_t choose_cut(struct ct_perf_rounds *rounds, bool *leaves_trace)
{
    struct ct_perf_scan *scan = &rounds->scan;
    uint64_t cut = scan->watermark;
    *leaves_trace = false;
    for (size_t i = 0; i < scan->rings.busy.count; i++) {
        const struct ct_aux_stretch *aux = ct_rings_waiting(&scan->rings, i);
        if (!is_overdue(rounds, (struct arrival){aux->moment, aux->location}))
            cut = CT_MIN(cut, aux->moment);
        else
            *leaves_trace |= aux->moment < scan->watermark;
    }
    CT_EACH (newest, rounds->newest)
        if (newest->position && !is_overdue(rounds, *newest))
            cut = CT_MIN(cut, newest->moment);
    return cut;
}

/* Callers tell from the first round whether there is any trace. */
static bool is_worth_a_round(const struct ct_perf_scan *scan, uint64_t cut)
{
    const struct ct_capture *capture = &scan->container->capture;
    if (!scan->events_are_final && capture->layout.units.count > 0 && !capture->has_aux_samples) {
        CT_EACH (buffer, capture->layout.buffers)
            if (buffer->moment < cut)
                return true;
        return false;
    }
    CT_EACH (run, scan->all.runs)
        if (run->moment < cut)
            return true;
    return false;
}

/* Moves RUN's start past its records before CUT. HORIZON gets those; without it, RUN is one of side-band. */
static bool walk_run(struct ct_record_reader *reader, struct ct_record_series *run, uint64_t cut,
                     struct ct_horizon *horizon, struct ct_error *error)
{
    for (bool is_first = true; run->start < run->end; run->start = reader->next, is_first = false) {
        if (ct_record_read(reader, run->start, run->end, run->moment, error) != CT_RECORD_READ)
            return false;
        run->moment = reader->record.moment = is_first ? run->moment : reader->record.moment;
        if (run->moment >= cut && (horizon || ct_is_side_band(reader->record.type)))
            break;
        if (horizon && !ct_horizon_note(horizon, &reader->record))
            return ct_fail_memory(error);
    }
    return true;
}

static bool release_runs(struct ct_perf_scan *scan, struct ct_run_builder *builder, ct_runs *round,
                         uint64_t cut, struct ct_horizon *horizon, struct ct_error *error)
{
    if (cut == UINT64_MAX) {
        ct_runs empty = *round;
        *round = builder->runs;
        builder->runs = empty;
        return true;
    }
    size_t held = 0;
    CT_EACH (run, builder->runs) {
        struct ct_record_series rest = *run;
        if (run->moment < cut && !walk_run(scan->reader, &rest, cut, horizon, error))
            return false;
        if (rest.start > run->start &&
            !CT_PUSH(*round, (struct ct_record_series){run->start, rest.start, run->moment}))
            return ct_fail_memory(error);
        if (rest.start < rest.end)
            builder->runs.items[held++] = rest;
    }
    builder->runs.count = held;
    builder->moment = UINT64_MAX;
    return true;
}

/* Whether samples may come, which a pipe's first round may be too short to show. */
static bool has_sampling_event(const struct ct_capture *capture)
{
    enum { DUMMY = 9 };
    CT_EACH (event, capture->events)
        if (!event->is_trace && event->attr.sample_period &&
            !(event->attr.type == CT_PERF_TYPE_SOFTWARE && event->attr.config == DUMMY))
            return true;
    return false;
}

static bool release(struct ct_perf_rounds *rounds, uint64_t cut, struct ct_error *error)
{
    struct ct_perf_scan *scan = &rounds->scan;
    struct ct_container_state *self = scan->container;
    /* Without times, a mapping may be in the file a little after the trace that needs it. */
    uint64_t side_band_cut =
        self->capture.moments_are_times && cut != UINT64_MAX ? scan->watermark : UINT64_MAX;
    bool is_first = !scan->events_are_final;
    scan->events_are_final = true;
    self->capture.has_samples |= cut != UINT64_MAX && has_sampling_event(&self->capture);
    return release_runs(scan, &scan->all, &self->perf.runs, cut, &rounds->horizon, error) &&
           release_runs(scan, &scan->side_band, &self->perf.side_band_runs, side_band_cut, NULL, error) &&
           ct_buffers_release(self, cut, error) && ct_streams_assign_ids(&scan->streams, is_first, error);
}

static bool try_to_end_round(struct ct_perf_rounds *rounds, bool *has_ended, struct ct_error *error)
{
    struct ct_perf_scan *scan = &rounds->scan;
    struct ct_capture *capture = &scan->container->capture;
    rounds->attempt.moment = rounds->attempt.moment ? rounds->attempt.moment : scan->watermark;
    if (capture->layout.buffers.count < rounds->least_buffers ||
        !is_older(scan, rounds->attempt, rounds->round_bytes, ROUND_TIME))
        return true;
    /* Each attempt goes through all that is held, which in a file has no bound. */
    rounds->least_buffers = rounds->least_buffers ? 2 * capture->layout.buffers.count : 0;
    rounds->attempt = (struct arrival){scan->watermark, scan->position};
    bool leaves_trace;
    uint64_t cut = choose_cut(rounds, &leaves_trace);
    if (!(*has_ended = is_worth_a_round(scan, cut)))
        return true;
    rounds->round_bytes = CT_MIN(2 * rounds->round_bytes, rounds->most_round_bytes);
    if (!release(rounds, cut, error))
        return false;
    rounds->least_buffers = rounds->least_buffers ? 2 * scan->container->held_buffers + 1 : 0;
    if (!leaves_trace)
        rounds->last_horizon =
            capture->moments_are_times && capture->layout.units.count && !capture->has_aux_samples
                ? ct_horizon_find(&rounds->horizon, &capture->layout, cut)
                : cut;
    capture->layout.horizon = rounds->last_horizon;
    return true;
}

static bool end_last_round(struct ct_perf_rounds *rounds, struct ct_error *error)
{
    struct ct_container_state *self = rounds->scan.container;
    ct_scan_report_losses(&rounds->scan);
    if (!ct_rings_cut(&rounds->scan.rings, UINT64_MAX, error) || !release(rounds, UINT64_MAX, error))
        return false;
    ct_rings_report_losses(&rounds->scan.rings);
    self->capture.layout.horizon = UINT64_MAX;
    self->perf.rounds = NULL;
    ct_perf_rounds_destroy(rounds);
    return true;
}

static bool read_round(struct ct_perf_rounds *rounds, struct ct_error *error)
{
    for (bool has_ended = false; !has_ended;) {
        if (!ct_scan_pass(&rounds->scan, &has_ended, error))
            return false;
        if (has_ended)
            return end_last_round(rounds, error);
        if (!cut_buffers(rounds, error) ||
            (rounds->pacing != CT_IN_ONE_ROUND && !try_to_end_round(rounds, &has_ended, error)))
            return false;
    }
    return true;
}

/* Which of them to count depends on whether each has any sample at all. */
static bool has_rival_branch_stacks(const struct ct_capture *capture)
{
    size_t count = 0;
    CT_EACH (event, capture->events)
        count += (event->attr.sample_type & CT_PERF_SAMPLE_BRANCH_STACK) != 0;
    return count > 1;
}

bool ct_perf_first_round(struct ct_container_state *self, const ct_spans *data, enum ct_pacing pacing,
                         struct ct_error *error)
{
    struct ct_perf_rounds *rounds = self->perf.rounds = calloc(1, sizeof *rounds);
    if (!rounds || !ct_scan_start(&rounds->scan, self))
        return ct_fail_memory(error);
    rounds->pacing = has_rival_branch_stacks(&self->capture) ? CT_IN_ONE_ROUND : pacing;
    /* The tests set it to show that it changes no result. */
    const char *setting = getenv("CORETRAIL_ROUND_BYTES");
    rounds->most_round_bytes = setting ? CT_MIN(strtoul(setting, NULL, 10), ROUND_BYTES) : ROUND_BYTES;
    rounds->round_bytes = CT_MIN(FIRST_ROUND_BYTES, rounds->most_round_bytes);
    if (pacing == CT_IN_ROUNDS_IF_HUGE)
        rounds->least_buffers = setting ? 1 : HUGE_BUFFER_COUNT;
    CT_EACH (file, *data) {
        rounds->scan.data = *file;
        rounds->scan.position = file->location;
        if (data->count == 1)
            return read_round(rounds, error);
        /* The passes of one file say nothing about the others. */
        for (bool has_ended = false; !has_ended;)
            if (!ct_scan_pass(&rounds->scan, &has_ended, error))
                return false;
    }
    return end_last_round(rounds, error);
}

bool ct_perf_next_round(struct ct_container_state *self, struct ct_error *error)
{
    self->perf.runs.count = self->perf.side_band_runs.count = 0;
    self->capture.round++;
    if (!ct_buffers_forget(self, error))
        return false;
    ct_scan_keep(&self->perf.rounds->scan);
    ct_store_sweep(&self->store);
    return read_round(self->perf.rounds, error);
}

void ct_perf_rounds_destroy(struct ct_perf_rounds *rounds)
{
    if (!rounds)
        return;
    ct_scan_clear(&rounds->scan);
    ct_table_clear(&rounds->horizon.tracers);
    free(rounds->newest.items);
    free(rounds);
}
