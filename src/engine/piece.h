/* A piece of a buffer: the unit of work. A thread can decode one ahead of its turn, from the first point
 * after a sync where the decoder's state no longer depends on what came before. */
#ifndef CT_ENGINE_PIECE_H
#define CT_ENGINE_PIECE_H

#include "engine/pool.h"
#include "protocol/etm4/etm4.h"
#include "protocol/frames/frames.h"

/* A track on its way from a decoder to the reader of its lane. */
struct ct_chunk {
    struct ct_chunk *next;
    const struct ct_buffer *buffer;
    uint64_t number;   /* in the order that chunks were delivered */
    uint64_t position; /* how many bytes its feed had delivered before its piece */
    struct ct_track track;
};

/* What was decoded ahead of one source's bytes. */
struct ct_lead {
    struct ct_chunk *chunk;
    size_t start, end;
    struct ct_etm4_state before, after;
    uint8_t id;
};

struct ct_piece {
    struct ct_task task;
    struct ct_piece *next;
    const struct ct_buffer *buffer;
    uint64_t offset;
    size_t size;
    struct ct_sources sources; /* raw trace is source 0 */
    bool is_split;             /* `sources` holds all of it, if `first_id` is right */
    uint8_t first_id, last_id;
    CT_VEC(struct ct_lead) leads; /* its items keep their memory; the first `lead_count` are in use */
    size_t lead_count;
};

/* What one thread decodes with. */
struct ct_worker {
    struct ct_graph *graph;
    CT_VEC(uint8_t) frames;
};

/* What all threads share, and none changes. */
struct ct_decoding {
    struct ct_decode_settings settings;
    struct ct_etm4_config *configs; /* by unit */
    const uint8_t *payload;         /* the bytes of an AUX sample, in place of the capture's */
};

static inline bool ct_piece_is_last(const struct ct_piece *piece)
{
    return piece->offset + piece->size == piece->buffer->size;
}

/* The unit that source ID of a buffer's stream comes from, or NULL. */
const struct ct_trace_unit *ct_unit_of_source(const struct ct_decoding *decoding,
                                              const struct ct_buffer *buffer, unsigned id);

/* Reads raw trace into the piece's sources, and frames into the worker's buffer, after room for one more. */
bool ct_piece_read(const struct ct_decoding *decoding, struct ct_worker *worker, struct ct_piece *piece,
                   struct ct_error *error);

/* Sets up RECORDER, and returns a decoder of source ID's bytes that uses it. */
struct ct_etm4 ct_piece_decoder(const struct ct_decoding *decoding, struct ct_worker *worker,
                                const struct ct_piece *piece, unsigned id, struct ct_etm4_state *state,
                                struct ct_track *track, struct ct_recorder *recorder);

/* Does what it can without the pieces before. Whatever fails is left for the piece's turn. */
void ct_piece_decode_ahead(const struct ct_decoding *decoding, struct ct_worker *worker,
                           struct ct_piece *piece);

void ct_chunk_free(struct ct_chunk *chunk);
void ct_piece_free(struct ct_piece *piece);

#endif
