/* Reads one lane's batches as slices. */
#ifndef CT_ENGINE_READER_H
#define CT_ENGINE_READER_H

#include "engine/feed.h"
#include "engine/losses.h"

/* What all of a session's readers share. */
struct ct_readers {
    struct ct_trace *trace;
    struct ct_feeds feeds;
    struct ct_losses losses;
    uint64_t lookahead; /* how many bytes a feed may be advanced to find a tick */
};

/* What is known of a meter at the reader's point. Instructions and cycles count from the lane's start. */
struct ct_lane_meter {
    struct ct_tick before, after;
    bool has_looked; /* for `after`, which is `before` if there is none */
    bool is_paused;  /* tracing has been off since `before` */
    bool has_tick;   /* in this buffer */
    uint64_t lift;   /* what turns a value in the present batch into the lane's */
};

struct ct_reader {
    struct ct_lane *lane;
    bool has_batch;
    struct ct_log_position at; /* in the lane's first batch; its ticks lag while the steps are being read */
    uint32_t event;            /* the next one */
    uint32_t range;            /* the next one of a step that was cut */
    size_t summary;
    bool is_in_steps;      /* some of those before the next event have been read */
    uint64_t instructions; /* what turns a count in the present batch into the lane's */
    struct ct_lane_meter meters[CT_METERS];
    uint32_t open_gaps; /* a bit for each cause of a gap since the last instruction */
    bool is_off;        /* the slice is a CT_SLICE_TRACE_OFF */
    bool has_slice;
    struct ct_slice slice;
};

/* Replaces the reader's slice with the lane's next, or with none if the lane's batches have run out. */
bool ct_reader_next(struct ct_readers *reading, struct ct_reader *reader, struct ct_error *error);

/* See ct_session_cut(). False when memory runs out. */
bool ct_reader_cut(struct ct_readers *reading, struct ct_reader *reader, uint64_t instruction);

#endif
