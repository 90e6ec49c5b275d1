/* Nearly all trace is phrases: a few atom packets, and perhaps the address of the indirect branch that they
 * end in. This reads them without a jump that depends on the trace, which could not be predicted. */
#ifndef CT_CORESIGHT_PHRASE_PARSER_H
#define CT_CORESIGHT_PHRASE_PARSER_H

#include "coresight/packet.h"

enum { CT_PHRASE_PACKETS = 4, CT_PHRASE_MAX_SIZE = 16, CT_PHRASE_WINDOW = 1024 };

/* Set the first three fields, and zero `end`. */
struct ct_phrase_parser {
    const uint8_t *bytes;
    size_t stop; /* phrases start before it; 2 * CT_PHRASE_MAX_SIZE more bytes must be readable */
    struct ct_packet_history *history;
    /* The shape of the phrase that would start at each byte of a window: its atom packets times 16, plus its
     * size. Working them all out with vectors is faster than having each phrase wait for the one before. */
    size_t start, end;
    uint8_t shapes[CT_PHRASE_WINDOW];
    uint64_t addresses[3 + CT_PHRASE_WINDOW / 2 + 1]; /* the history, oldest first, and then the window's */
};

/* A place in the window, for a compiler to keep in registers. */
struct ct_phrase_cursor {
    const uint8_t *at, *end, *shape;
    uint64_t *newest; /* address */
};

/* AT is before the parser's stop. */
struct ct_phrase_cursor ct_phrases_open(struct ct_phrase_parser *parser, size_t at);

/* Brings the history up to the cursor, and returns its offset. */
static inline size_t ct_phrases_close(struct ct_phrase_parser *parser, struct ct_phrase_cursor cursor)
{
    for (int age = 0; age < 3; age++)
        parser->history->addresses[age] = cursor.newest[-age];
    return (size_t)(cursor.at - parser->bytes);
}

struct ct_phrase {
    uint32_t headers; /* of its atom packets, oldest lowest, at the top of the word; 0 if this is no phrase */
    uint32_t size, has_address;
    uint64_t address; /* or 0 */
};

static inline struct ct_phrase ct_phrase_peek(struct ct_phrase_cursor cursor)
{
    unsigned packets = *cursor.shape >> 4, size = *cursor.shape & 15, has_address = size != packets;
    uint64_t payload = ct_load(cursor.at + packets + 1, 8);
    const struct ct_address_form *form = &ct_address_forms[cursor.at[packets] & 15][payload >> 7 & 1];
    return (struct ct_phrase){
        .headers = (uint32_t)(ct_load(cursor.at, 4) << (32 - 8 * packets)),
        .size = size,
        .has_address = has_address,
        .address =
            ct_address_unpack(form, payload, *(cursor.newest - form->recalled)) & -(uint64_t)has_address,
    };
}

static inline void ct_phrase_pass(struct ct_phrase_cursor *cursor, struct ct_phrase phrase)
{
    cursor->newest[1] = phrase.address;
    cursor->newest += phrase.has_address;
    cursor->at += phrase.size;
    cursor->shape += phrase.size;
}

#endif
