#include "engine/reader.h"

static bool stamp(struct ct_reading *reading, struct ct_reader *reader, enum ct_slice_kind kind,
                  struct ct_error *error)
{
    const struct ct_buffer *buffer = reader->lane->first->buffer;
    struct ct_slice *slice = &reader->slice;
    slice->kind = kind;
    slice->buffer = reading->pipeline.decoding.payload
                        ? 0
                        : (uint32_t)(buffer - reading->trace->capture->layout.buffers.items);
    slice->time = buffer->time;
    slice->moment = buffer->moment;
    reader->has_slice = true;
    if (!reading->tokens_per_time)
        return true;
    if (kind != CT_SLICE_STEPS || !reader->tokens_left) {
        if (!ct_clock_update(&reader->clock, &reading->pipeline, reader->lane, &reader->at,
                             reading->lookahead, error))
            return false;
        reader->tokens_left = reading->tokens_per_time;
    }
    slice->time = reader->clock.time;
    if (reading->trace->capture->moments_are_times)
        slice->moment = slice->time;
    return true;
}

/* The tokens up to END, before which there are INSTRUCTIONS in the chunk. */
static bool read_steps(struct ct_reading *reading, struct ct_reader *reader, uint32_t end,
                       uint64_t instructions, struct ct_error *error)
{
    if (!stamp(reading, reader, CT_SLICE_STEPS, error))
        return false;
    struct ct_slice *slice = &reader->slice;
    slice->tokens = reader->lane->first->track.tokens.items + reader->at.token;
    slice->token_count = end - reader->at.token;
    slice->instructions = instructions - reader->at.instructions;
    slice->graph = reader->graph;
    slice->steps = reader->graph->steps;
    slice->paths = reader->graph->paths;
    slice->ranges = reader->graph->ranges;
    if (reading->tokens_per_time) {
        if (slice->token_count > reader->tokens_left) {
            slice->token_count = reader->tokens_left;
            slice->instructions = 0;
            for (uint32_t i = 0; i < slice->token_count; i++)
                slice->instructions += slice->steps[slice->tokens[i]].instructions;
        }
        reader->tokens_left -= slice->token_count;
        reader->clock.elapsed += slice->instructions;
    }
    reader->at.token += slice->token_count;
    reader->at.instructions += slice->instructions;
    reader->open_gaps = 0;
    return true;
}

void ct_reader_cut(struct ct_reader *reader, uint64_t time)
{
    struct ct_slice *slice = &reader->slice;
    if (slice->kind != CT_SLICE_STEPS || ct_clock_time_at(&reader->clock, reader->clock.elapsed) < time)
        return;
    /* Even if nothing is cut off: where a chunk happens to end must not decide what comes before TIME. */
    reader->tokens_left = 0;
    while (slice->token_count > 1) {
        uint32_t instructions = slice->steps[slice->tokens[slice->token_count - 1]].instructions;
        if (ct_clock_time_at(&reader->clock, reader->clock.elapsed - instructions) < time)
            break;
        slice->token_count--;
        slice->instructions -= instructions;
        reader->at.token--;
        reader->at.instructions -= instructions;
        reader->clock.elapsed -= instructions;
    }
}

static bool read_gap(struct ct_reading *reading, struct ct_reader *reader, const struct ct_mark *mark,
                     struct ct_error *error)
{
    struct ct_slice *slice = &reader->slice;
    slice->gap.cause = mark->detail;
    slice->gap.address = mark->value;
    bool continues = reader->open_gaps >> mark->detail & 1;
    slice->gap.continues = continues;
    reader->open_gaps = (uint8_t)(reader->open_gaps | 1U << mark->detail);
    if (!ct_losses_add(&reading->losses, reading->trace, slice))
        return ct_fail_memory(error);
    /* An exception has a branch of its own, which a later gap must end. */
    return (continues && slice->kind == CT_SLICE_GAP) || stamp(reading, reader, CT_SLICE_GAP, error);
}

/* In time order the mark is read twice, because other lanes run during the pause. */
static bool read_trace_on(struct ct_reading *reading, struct ct_reader *reader, struct ct_error *error)
{
    reader->is_off = reading->tokens_per_time && !reader->is_off;
    if (reader->is_off)
        reader->at.mark--;
    if (!reader->is_off)
        ct_clock_pause(&reader->clock, false);
    else if (!reader->clock.paused)
        ct_clock_hold(&reader->clock);
    return stamp(reading, reader, reader->is_off ? CT_SLICE_TRACE_OFF : CT_SLICE_TRACE_ON, error);
}

static bool read_mark(struct ct_reading *reading, struct ct_reader *reader, const struct ct_mark *mark,
                      struct ct_error *error)
{
    struct ct_slice *slice = &reader->slice;
    switch ((enum ct_mark_kind)mark->kind) {
    case CT_MARK_CUT:
    case CT_MARK_TIME_MARKER:
        break;
    case CT_MARK_GRAPH:
        reader->graph = mark->graph;
        break;
    case CT_MARK_PLACE:
        reader->place = reader->lane->first->track.places.items[mark->value];
        break;
    case CT_MARK_TIME:
        ct_clock_timestamp(&reader->clock, mark->value);
        reader->tokens_left = 0;
        break;
    case CT_MARK_BUFFER_START:
        reader->open_gaps = 0;
        ct_clock_pause(&reader->clock, true);
        return stamp(reading, reader, CT_SLICE_BUFFER_START, error);
    case CT_MARK_TRACE_ON:
        return read_trace_on(reading, reader, error);
    case CT_MARK_BUFFER_END:
        ct_clock_hold(&reader->clock);
        return stamp(reading, reader, CT_SLICE_BUFFER_END, error);
    case CT_MARK_GAP:
        return read_gap(reading, reader, mark, error);
    case CT_MARK_EXCEPTION:
        reading->trace->totals.exceptions++;
        slice->exception.kind = mark->detail;
        slice->exception.isa = mark->isa;
        slice->exception.has_return_address = mark->has_return_address;
        slice->exception.return_address = mark->value;
        return stamp(reading, reader, CT_SLICE_EXCEPTION, error);
    case CT_MARK_EXCEPTION_RETURN:
        return stamp(reading, reader, CT_SLICE_EXCEPTION_RETURN, error);
    case CT_MARK_CYCLES:
        slice->value = mark->value;
        return stamp(reading, reader, CT_SLICE_CYCLES, error);
    }
    return true;
}

static void finish_chunk(struct ct_reading *reading, struct ct_reader *reader)
{
    const struct ct_track *track = &reader->lane->first->track;
    struct ct_totals *totals = &reading->trace->totals;
    totals->instructions += track->instructions;
    totals->taken_branches += track->taken_branches;
    totals->cycles += track->cycles;
    totals->undecoded_bytes += track->undecoded_bytes;
    ct_lane_release(&reading->pipeline, reader->lane);
    reader->at = (struct ct_lane_cursor){0};
}

bool ct_reader_next(struct ct_reading *reading, struct ct_reader *reader, struct ct_error *error)
{
    reader->has_slice = false;
    while (!reader->has_slice && reader->lane->first) {
        const struct ct_track *track = &reader->lane->first->track;
        const struct ct_mark *mark =
            reader->at.mark < track->marks.count ? &track->marks.items[reader->at.mark] : NULL;
        uint32_t end = mark ? mark->tokens : (uint32_t)track->tokens.count;
        if (reader->at.token < end)
            return read_steps(reading, reader, end, mark ? mark->instructions : track->instructions, error);
        if (!mark) {
            finish_chunk(reading, reader);
            continue;
        }
        reader->at.mark++;
        if (!read_mark(reading, reader, mark, error))
            return false;
    }
    return true;
}
