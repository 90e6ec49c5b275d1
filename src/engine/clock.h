/* Gives a lane's execution times. Between two timestamps they are interpolated by instruction count. Where
 * tracing was off in between, what ran before the pause keeps the first, and what ran after it takes the
 * second, so that neither moves past anything that happened during the pause. */
#ifndef CT_ENGINE_CLOCK_H
#define CT_ENGINE_CLOCK_H

#include "engine/pipeline.h"

/* A point in a lane's first chunk. */
struct ct_lane_cursor {
    size_t mark; /* the next one */
    uint32_t token;
    uint64_t instructions; /* before that token */
};

/* It starts zeroed. */
struct ct_clock {
    uint64_t time; /* it never goes backwards */
    uint64_t from, until;
    uint64_t instructions, elapsed; /* from `from` to `until`, and so far */
    bool is_set;                    /* those hold, up to the next timestamp or pause */
    bool paused;                    /* since the last timestamp */
    bool has_timestamp;             /* in this buffer */
};

void ct_clock_timestamp(struct ct_clock *clock, uint64_t time);
void ct_clock_pause(struct ct_clock *clock, bool new_buffer);

/* Trace stops here, so what comes later says nothing about the time. */
void ct_clock_hold(struct ct_clock *clock);

/* The time ELAPSED instructions after `from`, in a clock that is set. */
uint64_t ct_clock_time_at(const struct ct_clock *clock, uint64_t elapsed);

/* Brings `time` up to AT. It may advance the lane's feed, to look LOOKAHEAD bytes on for a timestamp. */
bool ct_clock_update(struct ct_clock *clock, struct ct_pipeline *pipeline, struct ct_lane *lane,
                     const struct ct_lane_cursor *at, uint64_t lookahead, struct ct_error *error);

#endif
