/* Turns buffers into each lane's batches, in order. A feed cuts loads and offers them to threads. When a
 * load's turn comes, the caller's thread joins it to the one before. */
#ifndef CT_ENGINE_FEED_H
#define CT_ENGINE_FEED_H

#include "base/table.h"
#include "engine/seek.h"

/* One unit's trace in one stream. */
struct ct_lane {
    uint32_t number;
    uint64_t rank; /* orders lanes that have the same time; never 0 */
    struct ct_feed *feed;
    struct ct_batch *first, *last; /* delivered, and not yet released */
};

/* Buffers that are delivered one after another. */
struct ct_feed {
    struct ct_itinerary itinerary;
    size_t next_buffer; /* with `next_offset`, where the next chunk will be cut */
    uint64_t next_offset;
    struct ct_load *first, *last; /* cut, and not yet delivered */
    size_t loads_ahead;
    uint64_t bytes_delivered;
    struct ct_buffer_state state;
    uint32_t busy_lanes; /* for the session */
};

struct ct_feeds {
    struct ct_decoding decoding;
    struct ct_code code;
    unsigned jobs;
    struct ct_pool *pool;
    bool by_stream; /* each stream has a feed; otherwise there is one */
    size_t chunk_size;
    CT_VEC(struct ct_feed *) all;
    CT_VEC(struct ct_lane *) lanes;
    struct ct_table lane_by_rank;
    CT_VEC(struct ct_lane *) woken; /* lanes that got a batch while they had none; the reader empties it */
    CT_VEC(struct ct_load *) loads; /* every one */
    struct ct_load *spare_loads;
    uint64_t batch_count, bytes_wanted, bytes_delivered, undecoded_bytes, ownerless_bytes;
};

/* DECODING has its settings and its summarizer. Close the feeds even if this fails. */
bool ct_feeds_open(struct ct_feeds *feeds, const struct ct_decoding *decoding, unsigned jobs, bool by_stream,
                   struct ct_error *error);
void ct_feeds_close(struct ct_feeds *feeds);

/* Gives feeds that are done the buffers of the capture's present round, and starts on them. */
bool ct_feeds_fill(struct ct_feeds *feeds, const struct ct_need *need, struct ct_error *error);

/* Gives the one feed a BUFFER whose bytes are PAYLOAD. Both last until it is done. */
bool ct_feeds_fill_with(struct ct_feeds *feeds, const struct ct_buffer *buffer, const uint8_t *payload,
                        struct ct_error *error);

/* Gives it the bytes of one of the capture's buffers from FIRST up to END. */
bool ct_feeds_fill_with_part(struct ct_feeds *feeds, const struct ct_buffer *buffer, uint64_t first,
                             uint64_t end, struct ct_error *error);

static inline bool ct_feed_is_done(const struct ct_feed *feed)
{
    return !feed->first && feed->next_buffer == feed->itinerary.buffers.count;
}

/* Delivers one more load of a feed that is not done. */
bool ct_feed_advance(struct ct_feeds *feeds, struct ct_feed *feed, struct ct_error *error);

/* Drops a lane's first batch. */
void ct_lane_release(struct ct_feeds *feeds, struct ct_lane *lane);

/* For whoever has added to a load's holders. */
void ct_load_release(struct ct_feeds *feeds, struct ct_load *load);

#endif
