/* Reads one lane's chunks as slices. */
#ifndef CT_ENGINE_READER_H
#define CT_ENGINE_READER_H

#include "engine/clock.h"
#include "engine/losses.h"

/* What all of a session's readers share. */
struct ct_reading {
    struct ct_trace *trace;
    struct ct_pipeline pipeline;
    struct ct_losses losses;
    uint32_t tokens_per_time; /* 0 in timeless order */
    uint64_t lookahead;       /* how many bytes a feed may be advanced to find a time */
};

struct ct_reader {
    struct ct_lane *lane;
    struct ct_lane_cursor at;
    struct ct_clock clock;
    uint32_t tokens_left; /* until the time is next worked out */
    struct ct_graph *graph;
    struct ct_place place;
    uint8_t open_gaps; /* a bit for each cause of a gap since the last instruction */
    bool is_off;       /* the slice is a CT_SLICE_TRACE_OFF */
    bool has_slice;
    struct ct_slice slice;
};

/* Replaces the reader's slice with the lane's next, or with none if the lane's chunks have run out. */
bool ct_reader_next(struct ct_reading *reading, struct ct_reader *reader, struct ct_error *error);

/* See ct_session_cut(). */
void ct_reader_cut(struct ct_reader *reader, uint64_t time);

#endif
