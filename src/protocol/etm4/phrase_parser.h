/* Nearly all trace is phrases: some atoms, and the address of the indirect branch that they end in. Among
 * them come asides, such as timestamps, which do not end a phrase. This reads a window of them at a time,
 * without a jump that depends on the trace and so cannot be predicted. */
#ifndef CT_PROTOCOL_ETM4_PHRASE_PARSER_H
#define CT_PROTOCOL_ETM4_PHRASE_PARSER_H

#include "protocol/etm4/packet.h"
#include "protocol/phrases.h"

enum {
    CT_LONGEST_HOP = 16,
    CT_ASIDE_TIME_BITS = 14, /* the most that a timestamp among asides can change */
};

/* It goes by hops: an atom packet, an aside and an address, of which any two may be missing. Finding the size
 * of a hop at every byte with vectors is faster than having each packet wait for the one before. */
struct ct_phrase_parser {
    const struct ct_packet_format *format;
    const uint8_t *bytes;
    size_t stop;       /* no hop goes past it */
    size_t start, end; /* the window */
    uint8_t sizes[CT_PHRASE_WINDOW + 4 * CT_LONGEST_HOP], shapes[CT_PHRASE_WINDOW + 4 * CT_LONGEST_HOP];

    /* What was read last. */
    uint32_t atom_count, target_count, aside_count;
    uint8_t bits[CT_WINDOW_ATOMS / 8 + 16];
    struct ct_hop phrases[CT_PHRASE_WINDOW + 1], asides[CT_PHRASE_WINDOW + 1];
    uint64_t addresses[3 + CT_PHRASE_WINDOW]; /* the history, oldest first, and then the targets */
};

static inline void ct_phrases_start(struct ct_phrase_parser *parser, const struct ct_packet_format *format,
                                    const uint8_t *bytes, size_t stop)
{
    parser->format = format;
    parser->bytes = bytes;
    parser->stop = stop;
    parser->start = parser->end = 0;
}

/* Reads the hops from AT, and returns where it stopped: AT itself if the packet there needs care. */
size_t ct_phrases_read(struct ct_phrase_parser *parser, size_t at);

/* Keeps only what lies before an aside's hop, and returns where that is. */
size_t ct_phrases_stop_at(struct ct_phrase_parser *parser, const struct ct_hop *aside);

/* Works out the targets, and brings HISTORY's addresses up to date. */
const uint64_t *ct_phrases_targets(struct ct_phrase_parser *parser, struct ct_packet_history *history);

static inline const uint8_t *ct_aside_bytes(const struct ct_phrase_parser *parser, const struct ct_hop *aside)
{
    const uint8_t *hop = parser->bytes + parser->start + aside->offset;
    return hop + (*hop >= CT_FIRST_ATOM_HEADER);
}

#endif
