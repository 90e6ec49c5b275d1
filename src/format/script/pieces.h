/* Pieces of text that are formatted once and then copied. A program runs the same few thousand branches
 * millions of times, so this is where script gets its speed. When the cache is full it starts afresh. */
#ifndef CT_FORMAT_SCRIPT_PIECES_H
#define CT_FORMAT_SCRIPT_PIECES_H

#include "base/table.h"
#include "base/vec.h"
#include "base/writer.h"

enum ct_piece_kind {
    CT_PIECE_SAMPLE,
    CT_PIECE_FRAME,
    CT_PIECE_BRANCH_ENTRY,
    CT_PIECE_INSTRUCTION,
};

/* Everything that a piece's text depends on. */
struct ct_piece_key {
    uint64_t first, second;
    uint64_t space;   /* from ct_script_space_key(), or 0 where the text is the same in every process */
    uint64_t details; /* from ct_piece_details */
};

static inline uint64_t ct_piece_details(enum ct_piece_kind kind, uint32_t fields, uint32_t flags)
{
    return (uint64_t)kind << 62 | (uint64_t)fields << 32 | flags;
}

enum { CT_PIECE_MARKS = 5 };

/* A kept one is valid until the cache starts afresh, which keeping another may cause. */
struct ct_text_piece {
    struct ct_piece_key key;
    uint32_t next; /* in its bucket */
    uint32_t length;
    uint32_t marks[CT_PIECE_MARKS]; /* what its kind needs to know, such as where its parts end */
    char text[];
};

enum {
    CT_PIECE_BUCKET_BITS = 18,
    CT_COPY_STRIDE = 64,   /* ct_copy reads and writes up to this much past the end */
    CT_PIECE_SLACK = 256,  /* this much of any kept piece's text can be read */
    CT_COPY_LIMIT = 16384, /* longer text goes through ct_write */
};

struct ct_pieces {
    uint32_t *buckets; /* offsets into the arena, or 0 */
    char *arena;
    size_t used, size;
    unsigned restarts;
    CT_VEC(char) draft; /* the piece being formatted, header included */
    bool failed;        /* memory ran out, and some text is missing */
};

/* For one of JOBS threads. */
bool ct_pieces_init(struct ct_pieces *pieces, unsigned jobs);
void ct_pieces_free(struct ct_pieces *pieces);

static inline uint32_t *ct_piece_bucket(const struct ct_pieces *pieces, struct ct_piece_key key)
{
    uint64_t hash = (key.first + key.space + key.details * 5) * 0x9e3779b97f4a7c15ULL +
                    key.second * 0xc2b2ae3d27d4eb4fULL;
    return &pieces->buckets[hash >> (64 - CT_PIECE_BUCKET_BITS)];
}

static inline bool ct_piece_is(const struct ct_text_piece *piece, struct ct_piece_key key)
{
    return !((piece->key.first ^ key.first) | (piece->key.second ^ key.second) |
             (piece->key.space ^ key.space) | (piece->key.details ^ key.details));
}

/* The piece that KEY most likely has, without looking at it. It may be a blank one, with a key of zeros. */
static inline const struct ct_text_piece *ct_piece_guess(const struct ct_pieces *pieces,
                                                         struct ct_piece_key key)
{
    return (const void *)(pieces->arena + *ct_piece_bucket(pieces, key));
}

static inline const struct ct_text_piece *ct_piece_find(const struct ct_pieces *pieces,
                                                        struct ct_piece_key key)
{
    for (uint32_t offset = *ct_piece_bucket(pieces, key); offset;) {
        const struct ct_text_piece *piece = (const void *)(pieces->arena + offset);
        if (ct_piece_is(piece, key))
            return piece;
        offset = piece->next;
    }
    return NULL;
}

/* Making a piece: begin, add text, and keep it or only look at it. */
void ct_piece_begin(struct ct_pieces *pieces);
void ct_piece_add(struct ct_pieces *pieces, const char *text);
/* For numbers and short words: it adds at most 255 bytes. */
CT_PRINTF(2, 3) void ct_piece_addf(struct ct_pieces *pieces, const char *format, ...);
void ct_piece_add_hex(struct ct_pieces *pieces, const char *prefix, uint64_t value, size_t width);
/* For text from a file, which may hold control characters. */
void ct_piece_add_untrusted(struct ct_pieces *pieces, const char *text);
/* Adds spaces until the text is LENGTH long. */
void ct_piece_pad(struct ct_pieces *pieces, size_t length);
struct ct_text_piece *ct_piece_draft(const struct ct_pieces *pieces);
const struct ct_text_piece *ct_piece_keep(struct ct_pieces *pieces, struct ct_piece_key key);

/* Whole strides cost no more than exact lengths, and need no branches on the remainder. */
static inline char *ct_copy(char *out, const char *text, size_t length)
{
    /* Unlike memcpy(), this takes the widest registers that the caller was compiled for. */
    typedef char half __attribute__((vector_size(CT_COPY_STRIDE / 2), aligned(1), may_alias));
    size_t done = 0;
    do {
        ((half *)(out + done))[0] = ((const half *)(text + done))[0];
        ((half *)(out + done))[1] = ((const half *)(text + done))[1];
    } while ((done += CT_COPY_STRIDE) < length);
    return out + length;
}

/* Writes the text from offset START up to END. */
static inline __attribute__((always_inline)) void
ct_piece_write(struct ct_writer *writer, const struct ct_text_piece *piece, size_t start, size_t end)
{
    size_t length = end - start;
    if (length > CT_COPY_LIMIT)
        ct_write(writer, piece->text + start, length);
    else
        writer->at = ct_copy(ct_writer_reserve(writer, length + CT_COPY_STRIDE), piece->text + start, length);
}

#endif
