/* Nearly all trace is phrases: a few atom packets, and perhaps the address of the indirect branch that they
 * end in. This reads them in batches, without a jump that depends on the trace and so cannot be predicted. */
#ifndef CT_PROTOCOL_ETM4_PHRASE_PARSER_H
#define CT_PROTOCOL_ETM4_PHRASE_PARSER_H

#include "protocol/etm4/packet.h"

enum { CT_PHRASE_PACKETS = 4, CT_PHRASE_MAX_SIZE = 16, CT_PHRASE_WINDOW = 1024 };

/* The top two bits of a header are set, so one of them is free to say that an address follows. */
#define CT_PHRASE_ENDS_IN_ATOM (1U << 30)

/* A batch goes on past the common forms of commits, cancels and cycle counts, which are left to the caller as
 * asides. */
struct ct_phrase {
    uint64_t address; /* or 0 */
    uint32_t headers; /* of its atom packets, oldest lowest, at the top of the word; 0 for an aside */
    uint16_t offset;  /* in the window */
    uint16_t earlier; /* how many addresses the batch has before it */
};

struct ct_phrase_parser {
    const struct ct_packet_format *format;
    const uint8_t *bytes;
    size_t stop; /* phrases start before it; 2 * CT_PHRASE_MAX_SIZE more bytes must be readable */
    struct ct_packet_history *history;
    /* The shape of the phrase that would start at each byte of a window: its atom packets times 16, plus the
     * size of its address. Finding them all with vectors is faster than having each wait for the one before.
     */
    size_t start, end;
    uint8_t shapes[CT_PHRASE_WINDOW + CT_PHRASE_MAX_SIZE], sizes[CT_PHRASE_WINDOW + CT_PHRASE_MAX_SIZE];
    /* The batch. The phrase at `last` only says where it ends. */
    struct ct_phrase *next, *last;
    struct ct_phrase phrases[CT_PHRASE_WINDOW + 1];
    uint64_t addresses[3 + CT_PHRASE_WINDOW / 2 + 1]; /* the history, oldest first, and then the batch's */
};

void ct_phrases_start(struct ct_phrase_parser *parser, const struct ct_packet_format *format,
                      const uint8_t *bytes, size_t stop, struct ct_packet_history *history);

/* Makes the phrases from `next` up to `last` those that start at AT. False if there are none. */
bool ct_phrases_find(struct ct_phrase_parser *parser, size_t at);

/* How many elements an entry that is no phrase commits, if that is all that it does; or else 0. */
static inline uint32_t ct_phrase_commits(const struct ct_phrase_parser *parser, const struct ct_phrase *entry)
{
    const uint8_t *bytes = parser->bytes + parser->start + entry->offset;
    return entry < parser->last && bytes[0] == CT_COMMIT_HEADER ? bytes[1] : 0;
}

/* Takes the phrases before END, and returns where that starts. */
static inline size_t ct_phrases_take(struct ct_phrase_parser *parser, const struct ct_phrase *end)
{
    parser->next += end - parser->next;
    for (int age = 0; age < 3; age++)
        parser->history->addresses[age] = parser->addresses[end->earlier + 2 - age];
    return parser->start + end->offset;
}

#endif
