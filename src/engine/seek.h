/* Narrows a feed to the trace that a job needs, by decoding a little at a few places. */
#ifndef CT_ENGINE_SEEK_H
#define CT_ENGINE_SEEK_H

#include "engine/chunk.h"

/* What a job needs of the trace; it may get more. Zeros need it all. */
struct ct_need {
    unsigned shard, shard_count; /* the chunks that start in that share of the bytes */
    uint64_t from, until;        /* times */
    uint64_t last_bytes;         /* of each feed */
};

/* Some buffers that are decoded one after another, less a part of the first and of the last. */
struct ct_itinerary {
    CT_VEC(const struct ct_buffer *) buffers;
    uint64_t first_offset; /* decoding starts here, to know the state at the next */
    uint64_t own_offset;
    uint64_t end_offset; /* or 0 */
    uint64_t size;       /* from `own_offset` to the end */
    bool has_skipped;    /* some at the start */
    uint64_t whole_from; /* a time after all of that, or 0 */
};

/* ITINERARY has whole buffers. It runs on the caller's thread, and returns false when memory runs out. */
bool ct_seek(struct ct_itinerary *itinerary, const struct ct_need *need, const struct ct_decoding *decoding,
             size_t chunk_size);

#endif
