/* Nearly all trace is phrases: some atoms, and the address of the indirect branch that they end in. Among
 * them come asides, such as timestamps, which do not end a phrase. This reads a window of them at a time. */
#ifndef CT_PROTOCOL_ETM4_PHRASE_PARSER_H
#define CT_PROTOCOL_ETM4_PHRASE_PARSER_H

#include "protocol/etm4/packet.h"
#include "protocol/phrases.h"

enum {
    CT_ASIDE_TIME_BITS = 14, /* the most that a timestamp among asides can change */
    CT_BITS_MARGIN = 6,      /* bytes that are written before the first atom */
    CT_STRIP = 64,           /* bytes */
};

/* A bit for each byte at which such a packet starts. */
struct ct_strip {
    uint64_t atoms, addresses, asides;
};

struct ct_phrase_parser {
    const struct ct_phrase_reader *reader;
    const struct ct_packet_format *format;
    const uint8_t *bytes;
    size_t stop;  /* no packet that is found goes past it, but a strip and 3 bytes more are read */
    size_t start; /* of the window */

    /* What was read last. */
    uint32_t strip_count, atom_count, target_count, aside_count;
    struct ct_strip strips[CT_PHRASE_WINDOW / CT_STRIP];
    uint8_t bit_room[CT_BITS_MARGIN + CT_WINDOW_ATOMS / 8 + 16];
    struct ct_hop phrases[CT_PHRASE_WINDOW + 1], asides[CT_PHRASE_WINDOW + 1];
    uint64_t addresses[3 + CT_PHRASE_WINDOW]; /* the history, oldest first, and then the targets */
};

struct ct_phrase_reader {
    /* Finds the packets from AT on, and returns where they end: AT itself if the packet there needs care. */
    size_t (*find)(struct ct_phrase_parser *parser, size_t at);
    /* Reads their atoms, and returns the targets of the phrases. It brings HISTORY's addresses up to date. */
    const uint64_t *(*read)(struct ct_phrase_parser *parser, struct ct_packet_history *history,
                            bool lists_asides);
};

/* The same code, compiled twice. */
extern const struct ct_phrase_reader ct_portable_phrase_reader, ct_avx2_phrase_reader;

static inline void ct_phrases_start(struct ct_phrase_parser *parser, const struct ct_packet_format *format,
                                    const uint8_t *bytes, size_t stop)
{
    parser->reader = &ct_portable_phrase_reader;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        parser->reader = &ct_avx2_phrase_reader;
#endif
    parser->format = format;
    parser->bytes = bytes;
    parser->stop = stop;
}

/* Keeps only the packets that were found before an OFFSET in the window, and returns where that is. */
static inline size_t ct_phrases_stop_at(struct ct_phrase_parser *parser, size_t offset)
{
    struct ct_strip *last = &parser->strips[offset / CT_STRIP];
    uint64_t kept = (1ULL << offset % CT_STRIP) - 1;
    *last = (struct ct_strip){last->atoms & kept, last->addresses & kept, last->asides & kept};
    parser->strip_count = (uint32_t)(offset / CT_STRIP + 1);
    return parser->start + offset;
}

static inline const uint8_t *ct_phrases_bits(const struct ct_phrase_parser *parser)
{
    return parser->bit_room + CT_BITS_MARGIN;
}

static inline const uint8_t *ct_hop_packet(const struct ct_phrase_parser *parser, const struct ct_hop *hop)
{
    const uint8_t *bytes = parser->bytes + parser->start + hop->offset;
    return bytes + (*bytes >= CT_FIRST_ATOM_HEADER);
}

#endif
