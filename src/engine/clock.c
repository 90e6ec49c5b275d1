#include "engine/clock.h"

/* Timestamps come at least at each sync, so one that is further away than this is not coming. */
enum { MAX_INSTRUCTIONS_BETWEEN = 1 << 20 };

void ct_clock_timestamp(struct ct_clock *clock, uint64_t time)
{
    clock->time = CT_MAX(clock->time, time);
    clock->from = clock->time;
    clock->is_set = clock->paused = false;
    clock->has_timestamp = true;
}

void ct_clock_pause(struct ct_clock *clock, bool new_buffer)
{
    clock->is_set &= clock->paused && !new_buffer;
    clock->paused = true;
    clock->has_timestamp &= !new_buffer;
}

void ct_clock_hold(struct ct_clock *clock)
{
    clock->is_set = true;
    clock->from = clock->until = clock->time;
}

uint64_t ct_clock_time_at(const struct ct_clock *clock, uint64_t elapsed)
{
    uint64_t span = clock->until - clock->from;
    if (!span || !clock->instructions)
        return clock->from;
    elapsed = CT_MIN(elapsed, clock->instructions);
    return clock->from + span / clock->instructions * elapsed +
           span % clock->instructions * elapsed / clock->instructions;
}

struct search {
    uint64_t instructions; /* up to the chunk being searched, less those of the first that are past */
    struct ct_mark *marker;
    uint64_t marker_instructions;
    bool over;
};

/* A timestamp after a marker is moved back to it. */
static void search_chunk(struct ct_clock *clock, struct ct_chunk *chunk, size_t first, struct search *search)
{
    for (size_t i = first; i < chunk->track.marks.count && !search->over; i++) {
        struct ct_mark *mark = &chunk->track.marks.items[i];
        uint64_t instructions = search->instructions + mark->instructions;
        search->over = instructions > MAX_INSTRUCTIONS_BETWEEN || mark->kind == CT_MARK_BUFFER_END ||
                       (mark->kind == CT_MARK_TRACE_ON && !clock->paused);
        if (search->over)
            break;
        if (mark->kind == CT_MARK_TIME_MARKER) {
            search->marker = mark;
            search->marker_instructions = instructions;
        } else if (mark->kind == CT_MARK_TIME) {
            clock->until = CT_MAX(mark->value, clock->time);
            clock->instructions = search->marker ? search->marker_instructions : instructions;
            if (clock->paused)
                clock->from = clock->until;
            if (search->marker) {
                search->marker->kind = CT_MARK_TIME;
                search->marker->value = mark->value;
                mark->kind = CT_MARK_CUT;
            }
            search->over = true;
        }
    }
    search->instructions += chunk->track.instructions;
}

static bool set(struct ct_clock *clock, struct ct_pipeline *pipeline, struct ct_lane *lane,
                const struct ct_lane_cursor *at, uint64_t lookahead, struct ct_error *error)
{
    struct ct_chunk *chunk = lane->first;
    clock->from = clock->until =
        clock->has_timestamp ? clock->time : CT_MAX(chunk->buffer->time, clock->time);
    clock->instructions = clock->elapsed = 0;
    clock->is_set = true;
    struct search search = {.instructions = -at->instructions};
    search_chunk(clock, chunk, at->mark, &search);
    while (!search.over && search.instructions <= MAX_INSTRUCTIONS_BETWEEN) {
        if (chunk->next)
            search_chunk(clock, chunk = chunk->next, 0, &search);
        else if (lane->feed->bytes_delivered - lane->first->position > lookahead + pipeline->piece_size)
            break;
        else if (!ct_feed_advance(pipeline, lane->feed, error))
            return false;
    }
    return true;
}

bool ct_clock_update(struct ct_clock *clock, struct ct_pipeline *pipeline, struct ct_lane *lane,
                     const struct ct_lane_cursor *at, uint64_t lookahead, struct ct_error *error)
{
    if (!clock->is_set && !set(clock, pipeline, lane, at, lookahead, error))
        return false;
    clock->time = CT_MAX(clock->time, ct_clock_time_at(clock, clock->elapsed));
    return true;
}
