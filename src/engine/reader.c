/* Where tracing was off between two timestamps, what ran before the pause keeps the first, and what ran after
 * it takes the second, so that neither moves past anything that happened during the pause. */
#include "engine/reader.h"

/* Timestamps come at least at each sync, so one that is further away than this is not coming. */
enum { MAX_INSTRUCTIONS_BETWEEN = 1 << 20 };

static bool keeps(const struct ct_readers *reading, enum ct_meter meter)
{
    return reading->feeds.decoding.settings.logs[meter];
}

static const struct ct_log_position *position_of(const struct ct_batch *batch, uint32_t event)
{
    return event < batch->end_event ? &batch->load->log.events.items[event].at : &batch->end;
}

/* Goes through batches, with what turns their counts into the lane's. */
struct search {
    const struct ct_batch *batch;
    uint32_t event, tick;
    uint64_t instructions, lift;
    bool passes_pauses;
};

enum finding { FOUND, NONE, NOT_IN_BATCH };

static enum finding search_batch(struct search *search, enum ct_meter meter, struct ct_tick *found)
{
    const struct ct_batch *batch = search->batch;
    const struct ct_log *log = &batch->load->log;
    for (; position_of(batch, search->event)->ticks[meter] == search->tick; search->event++) {
        if (search->event == batch->end_event)
            return NOT_IN_BATCH;
        enum ct_event_kind kind = log->events.items[search->event].kind;
        if (kind == CT_EVENT_BUFFER_END || (kind == CT_EVENT_TRACE_ON && !search->passes_pauses))
            return NONE;
    }
    const struct ct_tick *tick = &log->ticks[meter].items[search->tick];
    *found = (struct ct_tick){tick->instructions + search->instructions, tick->value + search->lift};
    return FOUND;
}

/* Finds the first tick from the reader's next event on, whose index in the batch would be TICK. It may have
 * to advance the lane's feed. */
static bool look_ahead(struct ct_readers *reading, struct ct_reader *reader, enum ct_meter which,
                       uint32_t tick, struct ct_error *error)
{
    struct ct_lane_meter *meter = &reader->meters[which];
    const struct ct_batch *first = reader->lane->first;
    struct ct_feed *feed = reader->lane->feed;
    struct search search = {first,       reader->event,
                            tick,        reader->instructions,
                            meter->lift, meter->is_paused || which == CT_METER_CYCLES};
    uint64_t limit =
        reader->instructions + position_of(first, reader->event)->instructions + MAX_INSTRUCTIONS_BETWEEN;
    meter->has_looked = true;
    meter->after = meter->before;
    for (struct ct_tick found;;) {
        const struct ct_batch *batch = search.batch;
        enum finding finding = search_batch(&search, which, &found);
        if (finding == FOUND && found.instructions <= limit)
            meter->after = found;
        if (finding != NOT_IN_BATCH || search.instructions + batch->end.instructions > limit)
            return true;
        while (!batch->next) {
            if (ct_feed_is_done(feed) ||
                feed->bytes_delivered - first->position > reading->lookahead + reading->feeds.chunk_size)
                return true;
            if (!ct_feed_advance(&reading->feeds, feed, error))
                return false;
        }
        search.batch = batch->next;
        search.event = batch->next->first_event;
        search.tick = batch->next->first.ticks[which];
        search.instructions += batch->end.instructions - batch->next->first.instructions;
        if (which == CT_METER_CYCLES)
            search.lift += batch->cycles_before + batch->cycles - batch->next->cycles_before;
    }
}

/* Moves a meter past the ticks before the next event, and makes CLOCK cover the way there. */
static bool pass_ticks(struct ct_readers *reading, struct ct_reader *reader, enum ct_meter which,
                       struct ct_clock *clock, struct ct_error *error)
{
    struct ct_lane_meter *meter = &reader->meters[which];
    const struct ct_batch *batch = reader->lane->first;
    uint32_t first = reader->at.ticks[which], end = position_of(batch, reader->event)->ticks[which];
    bool was_paused = meter->is_paused;
    *clock = (struct ct_clock){first != end ? batch->load->log.ticks[which].items + first : NULL, end - first,
                               meter->lift, .before = meter->before};
    reader->at.ticks[which] = end;
    if (first != end) {
        meter->before = ct_clock_tick(clock, clock->count - 1);
        meter->before.instructions += reader->instructions;
        meter->has_looked = meter->is_paused = false;
        meter->has_tick = true;
    }
    bool looks = !meter->has_looked;
    if (looks && !look_ahead(reading, reader, which, end, error))
        return false;
    if (looks && meter->is_paused) {
        bool is_blind = !meter->has_tick && !memcmp(&meter->after, &meter->before, sizeof meter->after);
        meter->before.value = CT_MAX(meter->before.value, is_blind ? batch->time : meter->after.value);
        meter->after = meter->before;
    }
    clock->after = (struct ct_tick){meter->after.instructions - reader->instructions,
                                    CT_MAX(meter->after.value, meter->before.value)};
    clock->before.instructions -= reader->instructions;
    if (was_paused)
        clock->before.value = ct_clock_tick(clock, 0).value;
    return true;
}

static void pause_meters(struct ct_reader *reader, bool new_buffer)
{
    struct ct_lane_meter *time = &reader->meters[CT_METER_TIME], *cycles = &reader->meters[CT_METER_CYCLES];
    time->has_looked &= time->is_paused && !new_buffer;
    time->is_paused = true;
    if (!new_buffer)
        return;
    time->has_tick = cycles->has_looked = false;
    cycles->before.instructions = reader->instructions + reader->at.instructions;
}

static void stamp(const struct ct_readers *reading, struct ct_reader *reader, enum ct_slice_kind kind,
                  const struct ct_clock *clock)
{
    struct ct_slice *slice = &reader->slice;
    slice->kind = kind;
    slice->moment = reader->lane->first->moment;
    slice->time = keeps(reading, CT_METER_TIME) ? ct_clock_read(clock, reader->at.instructions)
                                                : reader->lane->first->time;
    if (keeps(reading, CT_METER_TIME) && reading->feeds.decoding.settings.times_are_moments)
        slice->moment = slice->time;
    reader->has_slice = true;
}

/* Makes the slice the ranges of the reader's step from its next one up to END. */
static bool take_part(struct ct_readers *reading, struct ct_reader *reader, uint32_t end)
{
    struct ct_slice *slice = &reader->slice;
    const struct ct_step *step = &slice->load->log.steps.items[reader->at.steps];
    const struct ct_path *part =
        ct_path_part(&reading->feeds.decoding.workers->walker, step->path, reader->range, end);
    if (!part)
        return false;
    slice->steps = (struct ct_steps){.one = {part, step->bias, slice->first}, .count = 1};
    slice->end = slice->first + part->instructions;
    return true;
}

static bool read_steps(struct ct_readers *reading, struct ct_reader *reader, struct ct_error *error)
{
    struct ct_slice *slice = &reader->slice;
    const struct ct_log_position *end = position_of(reader->lane->first, reader->event);
    const struct ct_step *step = &slice->load->log.steps.items[reader->at.steps];
    slice->summary = NULL;
    if (!reader->is_in_steps && reading->feeds.decoding.summarize) {
        slice->summary_size = slice->load->summaries.items[reader->summary];
        slice->summary = slice->load->summaries.items + reader->summary + 1;
        reader->summary += slice->summary_size + 1;
    }
    for (enum ct_meter meter = 0; meter < CT_METERS && !reader->is_in_steps; meter++)
        if (keeps(reading, meter) && !pass_ticks(reading, reader, meter, &slice->clocks[meter], error))
            return false;
    reader->is_in_steps = true;
    reader->open_gaps = 0;
    slice->steps.many = step;
    slice->steps.count = end->steps - reader->at.steps;
    slice->first = reader->at.instructions;
    slice->end = end->instructions;
    stamp(reading, reader, CT_SLICE_STEPS, &slice->clocks[CT_METER_TIME]);
    return !reader->range || take_part(reading, reader, step->path->range_count) || ct_fail_memory(error);
}

bool ct_reader_cut(struct ct_readers *reading, struct ct_reader *reader, uint64_t instruction)
{
    struct ct_slice *slice = &reader->slice;
    const struct ct_step *first = ct_first_step(&slice->steps);
    const struct ct_step *step = ct_step_holding(first, slice->steps.count, instruction);
    slice->summary = NULL;
    if (step > first) {
        slice->steps.count = (size_t)(step - first);
        slice->end = step->before;
        return true;
    }
    uint32_t ranges = 1;
    while (ranges < step->path->range_count && step->before + step->path->ranges[ranges].before < instruction)
        ranges++;
    return take_part(reading, reader, reader->range + ranges);
}

/* Moves past the steps that were given last, which may have been cut. */
static void pass_steps(struct ct_reader *reader)
{
    struct ct_slice *slice = &reader->slice;
    const struct ct_steps *steps = &slice->steps;
    slice->follows_gap = false;
    reader->at.instructions = slice->end;
    reader->range += steps->many ? 0 : steps->one.path->range_count;
    if (!steps->many && reader->range < slice->load->log.steps.items[reader->at.steps].path->range_count)
        return;
    reader->range = 0;
    reader->at.steps += (uint32_t)steps->count;
}

static bool stamp_event(struct ct_readers *reading, struct ct_reader *reader, enum ct_slice_kind kind,
                        const struct ct_clock *clock, struct ct_error *error)
{
    struct ct_clock resumed;
    if (kind == CT_SLICE_BUFFER_START || kind == CT_SLICE_TRACE_ON) {
        /* The ticks after it are looked at, but left for the steps that they are among. */
        struct ct_lane_meter *time = &reader->meters[CT_METER_TIME];
        uint32_t tick = reader->at.ticks[CT_METER_TIME];
        pause_meters(reader, kind == CT_SLICE_BUFFER_START);
        struct ct_lane_meter paused = *time;
        if (keeps(reading, CT_METER_TIME) && !pass_ticks(reading, reader, CT_METER_TIME, &resumed, error))
            return false;
        if (tick != reader->at.ticks[CT_METER_TIME])
            *time = paused;
        reader->at.ticks[CT_METER_TIME] = tick;
        resumed.count = 0;
        resumed.after = resumed.before;
        clock = &resumed;
    }
    stamp(reading, reader, kind, clock);
    return true;
}

static bool read_gap(struct ct_readers *reading, struct ct_reader *reader, const struct ct_event *event,
                     const struct ct_clock *clock, struct ct_error *error)
{
    struct ct_slice *slice = &reader->slice;
    bool continues = reader->open_gaps >> event->detail & 1;
    slice->gap.cause = event->detail;
    slice->gap.address = event->value;
    slice->gap.continues = continues;
    slice->follows_gap = true;
    reader->open_gaps |= 1U << event->detail;
    if (!slice->is_foreign && !ct_losses_add(&reading->losses, reading->trace, slice))
        return ct_fail_memory(error);
    /* An exception has a branch of its own, which a later gap must end. */
    return (continues && slice->kind == CT_SLICE_GAP) ||
           stamp_event(reading, reader, CT_SLICE_GAP, clock, error);
}

static bool read_event(struct ct_readers *reading, struct ct_reader *reader, const struct ct_clock *clock,
                       struct ct_error *error)
{
    struct ct_slice *slice = &reader->slice;
    const struct ct_event *event = &slice->load->log.events.items[reader->event++];
    switch ((enum ct_event_kind)event->kind) {
    case CT_EVENT_CUT:
        break;
    case CT_EVENT_PLACE:
        slice->place = slice->load->log.places.items[event->value];
        break;
    case CT_EVENT_BUFFER_START:
        reader->open_gaps = 0;
        return stamp_event(reading, reader, CT_SLICE_BUFFER_START, clock, error);
    case CT_EVENT_TRACE_ON: /* in time order it is read twice, because other lanes run during the pause */
        reader->is_off = keeps(reading, CT_METER_TIME) && !reader->is_off;
        reader->event -= reader->is_off;
        return stamp_event(reading, reader, reader->is_off ? CT_SLICE_TRACE_OFF : CT_SLICE_TRACE_ON, clock,
                           error);
    case CT_EVENT_BUFFER_END:
        return stamp_event(reading, reader, CT_SLICE_BUFFER_END, clock, error);
    case CT_EVENT_GAP:
        return read_gap(reading, reader, event, clock, error);
    case CT_EVENT_EXCEPTION:
        reading->trace->totals.exceptions += !slice->is_foreign;
        slice->exception.kind = event->detail;
        slice->exception.number = event->number;
        slice->exception.isa = event->isa;
        slice->exception.has_return_address = event->has_return_address;
        slice->exception.return_address = event->value;
        return stamp_event(reading, reader, CT_SLICE_EXCEPTION, clock, error);
    case CT_EVENT_EXCEPTION_RETURN:
        return stamp_event(reading, reader, CT_SLICE_EXCEPTION_RETURN, clock, error);
    }
    return true;
}

static void start_batch(struct ct_reader *reader)
{
    const struct ct_batch *batch = reader->lane->first;
    reader->has_batch = true;
    reader->at = batch->first;
    reader->event = batch->first_event;
    reader->summary = batch->first_summary;
    reader->instructions -= batch->first.instructions;
    reader->meters[CT_METER_CYCLES].lift -= batch->cycles_before;
    reader->slice.load = batch->load;
    reader->slice.is_last_of_stream = batch->is_last_of_stream;
    reader->slice.is_foreign = batch->is_foreign;
}

static void finish_batch(struct ct_readers *reading, struct ct_reader *reader)
{
    const struct ct_batch *batch = reader->lane->first;
    struct ct_totals *totals = &reading->trace->totals;
    if (!batch->is_foreign) {
        totals->instructions += batch->end.instructions - batch->first.instructions;
        ct_suspects_watch(&reading->losses.suspects, batch->load->log.steps.items, batch->first.steps,
                          batch->end.steps);
        totals->taken_branches += batch->taken_branches;
        totals->cycles += batch->cycles;
        totals->undecoded_bytes += batch->undecoded_bytes;
    }
    reader->has_batch = false;
    reader->instructions += batch->end.instructions;
    reader->meters[CT_METER_CYCLES].lift += batch->cycles_before + batch->cycles;
    ct_lane_release(&reading->feeds, reader->lane);
}

bool ct_reader_next(struct ct_readers *reading, struct ct_reader *reader, struct ct_error *error)
{
    if (reader->has_slice && reader->slice.kind == CT_SLICE_STEPS)
        pass_steps(reader);
    for (reader->has_slice = false; !reader->has_slice && reader->lane->first;) {
        if (!reader->has_batch)
            start_batch(reader);
        const struct ct_batch *batch = reader->lane->first;
        if (reader->at.steps < position_of(batch, reader->event)->steps)
            return read_steps(reading, reader, error);
        reader->is_in_steps = false;
        struct ct_clock clocks[CT_METERS];
        for (enum ct_meter meter = 0; meter < CT_METERS; meter++)
            if (keeps(reading, meter) && !pass_ticks(reading, reader, meter, &clocks[meter], error))
                return false;
        if (reader->event == batch->end_event)
            finish_batch(reading, reader);
        else if (!read_event(reading, reader, &clocks[CT_METER_TIME], error))
            return false;
    }
    return true;
}
