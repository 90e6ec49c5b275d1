#include "format/script/pieces.h"

#include "base/pages.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    ALL_ARENAS_SIZE = 96 << 20,
    LEAST_ARENA_SIZE = 3 << 20,
    MOST_ARENA_SIZE = 32 << 20,
    SMALL_ARENA = 256 << 10,
    CACHE_LINE = 64,
    FIRST_OFFSET = CACHE_LINE,
    BUCKETS = 1 << CT_PIECE_BUCKET_BITS,
    HEADER_SIZE = offsetof(struct ct_text_piece, text),
    LONGEST = 1 << 20, /* text past this is dropped */
};

bool ct_pieces_init(struct ct_pieces *pieces, unsigned jobs)
{
    size_t size = CT_MAX(CT_MIN(ALL_ARENAS_SIZE / jobs, MOST_ARENA_SIZE), LEAST_ARENA_SIZE);
    *pieces = (struct ct_pieces){.buckets = calloc(BUCKETS, sizeof *pieces->buckets),
                                 .arena = ct_pages_reserve(size, SMALL_ARENA),
                                 .used = FIRST_OFFSET,
                                 .size = size};
    return pieces->buckets && pieces->arena && CT_RESERVE(pieces->draft, 4096);
}

void ct_pieces_free(struct ct_pieces *pieces)
{
    free(pieces->buckets);
    ct_pages_free(pieces->arena, pieces->size);
    free(pieces->draft.items);
}

struct ct_text_piece *ct_piece_draft(const struct ct_pieces *pieces)
{
    return (void *)pieces->draft.items;
}

void ct_piece_begin(struct ct_pieces *pieces)
{
    *ct_piece_draft(pieces) = (struct ct_text_piece){0};
    pieces->draft.count = HEADER_SIZE;
}

/* Lengthens the draft and returns the new part, which has room for a stride more; or NULL. */
static char *extend(struct ct_pieces *pieces, size_t length)
{
    if (pieces->draft.count + length > LONGEST)
        return NULL;
    if (!CT_RESERVE(pieces->draft, length + CT_COPY_STRIDE)) {
        pieces->failed = true;
        return NULL;
    }
    ct_piece_draft(pieces)->length += (uint32_t)length;
    pieces->draft.count += length;
    return pieces->draft.items + pieces->draft.count - length;
}

static char *add(struct ct_pieces *pieces, const char *text)
{
    size_t length = strlen(text);
    char *out = extend(pieces, length);
    return out ? memcpy(out, text, length + 1) : NULL;
}

void ct_piece_add(struct ct_pieces *pieces, const char *text)
{
    add(pieces, text);
}

void ct_piece_add_untrusted(struct ct_pieces *pieces, const char *text)
{
    char *copy = add(pieces, text);
    if (copy)
        ct_make_printable(copy);
}

void ct_piece_addf(struct ct_pieces *pieces, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add(pieces, text);
}

void ct_piece_pad(struct ct_pieces *pieces, size_t length)
{
    size_t missing = length - CT_MIN(length, ct_piece_draft(pieces)->length);
    char *out = extend(pieces, missing);
    if (out)
        memset(out, ' ', missing);
}

void ct_piece_add_hex(struct ct_pieces *pieces, const char *prefix, uint64_t value, size_t width)
{
    size_t digits = ct_hex_digits(value);
    add(pieces, prefix);
    if (width > digits)
        ct_piece_pad(pieces, ct_piece_draft(pieces)->length + width - digits);
    char *out = extend(pieces, digits);
    if (out)
        ct_put_hex(out, value);
}

const struct ct_text_piece *ct_piece_keep(struct ct_pieces *pieces, struct ct_piece_key key)
{
    size_t size = (pieces->draft.count + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (pieces->used + size + CT_PIECE_SLACK > pieces->size) {
        memset(pieces->buckets, 0, BUCKETS * sizeof *pieces->buckets);
        pieces->used = FIRST_OFFSET;
        pieces->restarts++;
    }
    struct ct_text_piece *piece =
        memcpy(pieces->arena + pieces->used, pieces->draft.items, pieces->draft.count);
    uint32_t *bucket = ct_piece_bucket(pieces, key);
    piece->key = key;
    piece->next = *bucket;
    *bucket = (uint32_t)pieces->used;
    pieces->used += size;
    return piece;
}
