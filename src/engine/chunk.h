/* Buffers are cut into chunks, and some chunks make a load, which one thread decodes into one log. The first
 * chunk of a buffer needs nothing else. A later one is decoded from the first point after a sync where the
 * decoder's state no longer depends on what came before, and that guess is checked at the seam. */
#ifndef CT_ENGINE_CHUNK_H
#define CT_ENGINE_CHUNK_H

#include "engine/pool.h"
#include "protocol/frames/frames.h"
#include "protocol/protocols.h"

/* What a thread may work out about some steps as soon as they are decoded, so that the caller can pass over
 * them quickly. It appends whole words to SUMMARY, and returns false when memory runs out. */
typedef CT_VEC(uint64_t) ct_words;
typedef bool ct_summarizer(void *context, unsigned thread, const struct ct_step *steps, size_t count,
                           ct_words *summary);

/* What one thread decodes with. */
struct ct_worker {
    struct ct_walker walker;
    void *scratch;
    struct ct_sources sources;
    CT_VEC(uint8_t) frames;
    char apart[64]; /* from the next thread's, in the cache */
};

struct ct_unit_decoder {
    const struct ct_decoder_methods *methods;
    void *config;
};

/* What all threads share. */
struct ct_decoding {
    struct ct_decode_settings settings;
    struct ct_unit_decoder *units;
    size_t scratch_size;
    struct ct_worker *workers;
    const uint8_t *payload; /* the bytes of an AUX sample, in place of the capture's */
    ct_summarizer *summarize;
    void *summary_context;
};

struct ct_chunk {
    const struct ct_buffer *buffer;
    uint64_t offset;
    size_t size;
    bool starts_afresh; /* it is the buffer's first, or the first that this shard decodes */
    bool is_foreign;    /* it is another shard's, and is decoded only to learn the state after it */
};

static inline bool ct_chunk_is_last(const struct ct_chunk *chunk)
{
    return chunk->offset + chunk->size == chunk->buffer->size;
}

/* A decoder's state for one source of a buffer. */
struct ct_source_state {
    const struct ct_trace_unit *unit;
    const struct ct_unit_decoder *decoder;
    void *own; /* the protocol's */
    struct ct_core_state core;
    uint16_t left_over_size;
    uint8_t id, left_over[CT_TRIAL_LOOKAHEAD];
};

/* All that crosses from one chunk of a buffer to the next. A zeroed one is empty. */
struct ct_buffer_state {
    uint8_t id; /* the current source of frames */
    struct ct_port port;
    CT_VEC(struct ct_source_state) sources;
};

void ct_buffer_state_clear(struct ct_buffer_state *state);

/* A stretch of a log, all from one source. */
struct ct_batch {
    struct ct_log_position first, end;
    uint32_t first_event, end_event;
    uint32_t first_summary;
    uint32_t stream;
    int32_t cpu;                                      /* its unit's */
    uint64_t cycles_before;                           /* in the log */
    uint64_t taken_branches, cycles, undecoded_bytes; /* its own */
    uint64_t time, moment;                            /* its buffer's */
    uint8_t id;
    bool is_foreign, is_last_of_stream;
    /* Set when it is delivered. */
    struct ct_load *load;
    struct ct_batch *next;
    uint64_t number;   /* in the order of delivery */
    uint64_t position; /* how many bytes its feed had delivered before its load */
};

/* What was decoded of one source ahead of its turn. */
struct ct_guess {
    struct ct_batch batch;
    size_t start;
    struct ct_source_state before, after;
};

/* Only the first chunk can need the load before, and only the last can be needed by the next. */
struct ct_load {
    struct ct_task task;
    const struct ct_decoding *decoding;
    struct ct_load *next;
    CT_VEC(struct ct_chunk) chunks;
    uint64_t own_size; /* the bytes of those that are not foreign */
    unsigned holders;  /* batches that have not been read, and work that refers to them */

    struct ct_log log;
    ct_words summaries; /* for each run of steps, how many words it has, and then those */
    CT_VEC(struct ct_batch) batches;
    size_t first_batch;                        /* of the first chunk; those of the others come before it */
    uint64_t undecoded_bytes, ownerless_bytes; /* the second have an ID that no unit has */
    struct ct_buffer_state after;              /* the last chunk */
    bool failed;
    struct ct_error error;

    /* Of the first chunk, unless it starts afresh. */
    struct ct_sources sources; /* raw trace is source 0 */
    bool is_split;             /* `sources` holds all of it, if `first_id` is right */
    uint8_t first_id, last_id;
    CT_VEC(struct ct_guess) guesses;
};

/* Empties it, and keeps the memory. */
void ct_load_empty(struct ct_load *load);
void ct_load_free(struct ct_load *load);

/* A ct_task's `run`: does all that it can without the loads before. */
void ct_load_decode(struct ct_task *task, unsigned thread);

/* On the caller's thread: does the rest, from STATE, which it then moves past the load. */
bool ct_load_join(struct ct_load *load, struct ct_buffer_state *state, struct ct_error *error);

/* The unit that source ID of a buffer comes from, or NULL. */
const struct ct_trace_unit *ct_unit_of_source(const struct ct_decoding *decoding,
                                              const struct ct_buffer *buffer, unsigned id);

/* Whether its stream has several sources. */
bool ct_shares_sink(const struct ct_decoding *decoding, const struct ct_buffer *buffer);

#endif
