/* Turns buffers into each lane's chunks, in order. Feeds cut pieces and offer them to threads; when a
 * piece's turn comes, the caller's thread joins it to the one before. */
#ifndef CT_ENGINE_PIPELINE_H
#define CT_ENGINE_PIPELINE_H

#include "engine/piece.h"
#include "protocol/etm3/legacy.h"

/* One unit's trace in one stream. */
struct ct_lane {
    uint32_t number;
    uint8_t id;
    bool in_buffer;
    struct ct_feed *feed;
    struct ct_etm4_state etm4; /* a legacy decoder uses only its core state */
    struct ct_legacy *legacy;
    uint8_t left_over[CT_ETM4_LOOKAHEAD], left_over_size;
    struct ct_chunk *first, *last; /* delivered, and not yet released */
};

/* Fragments that are delivered one after another. */
struct ct_feed {
    CT_VEC(const struct ct_buffer *) buffers;
    size_t next_buffer; /* with `next_offset`, where the next piece will be cut */
    uint64_t next_offset;
    struct ct_piece *first, *last; /* cut, and not yet delivered */
    size_t bytes_ahead;
    uint64_t bytes_delivered;
    uint8_t id; /* the current source */
    struct ct_port port;
    CT_VEC(struct ct_lane *) open_lanes; /* those of the present buffer */
};

struct ct_pipeline {
    struct ct_decoding decoding;
    struct ct_worker *workers;
    unsigned jobs;
    struct ct_pool *pool;
    size_t piece_size, bytes_ahead; /* how far each feed runs ahead */
    CT_VEC(struct ct_feed) feeds;
    CT_VEC(struct ct_lane *) lanes;
    struct ct_table lane_by_source;
    CT_VEC(struct ct_lane *) woken; /* lanes that got a chunk while they had none; the reader empties it */
    struct ct_piece *spare_pieces;
    struct ct_chunk *spare_chunks;
    uint64_t chunk_count, bytes_delivered, undecoded_bytes;
};

/* With BY_STREAM each stream has a feed; otherwise there is one. They start without buffers. Close the
 * pipeline even if this fails. */
bool ct_pipeline_open(struct ct_pipeline *pipeline, const struct ct_decode_settings *settings, unsigned jobs,
                      bool by_stream, struct ct_error *error);
void ct_pipeline_close(struct ct_pipeline *pipeline);

static inline bool ct_feed_is_done(const struct ct_feed *feed)
{
    return !feed->first && feed->next_buffer == feed->buffers.count;
}

/* Offers a feed's next pieces to other threads. Advancing it does so too. */
bool ct_feed_run_ahead(struct ct_pipeline *pipeline, struct ct_feed *feed, struct ct_error *error);

/* Delivers one more piece of a feed that is not done. */
bool ct_feed_advance(struct ct_pipeline *pipeline, struct ct_feed *feed, struct ct_error *error);

/* Drops a lane's first chunk. */
void ct_lane_release(struct ct_pipeline *pipeline, struct ct_lane *lane);

/* For ct_feed_advance: decodes what was not decoded ahead, and appends it all to the lanes. */
bool ct_piece_deliver(struct ct_pipeline *pipeline, struct ct_feed *feed, struct ct_piece *piece,
                      struct ct_error *error);

#endif
