#include "protocol/etm4/phrase_parser.h"

#include "base/cursor.h"
#include "base/lanes.h"

#ifndef CT_PHRASE_READER
#define CT_PHRASE_READER ct_portable_phrase_reader
#endif

/* Of the packets that would start at each byte of a strip. */
struct headers {
    struct ct_strip kinds;
    uint64_t over_1, over_2, over_3, over_4, over_5; /* bytes long; the last all have 9 */
};

/* The common forms of cycle counts, of timestamps that have one, and of commits and cancels. */
static inline ct_lanes rarer_aside_sizes(const struct ct_packet_format *format, const uint8_t *bytes)
{
    enum {
        COUNTED_TIMESTAMP = 0x03,
        SHORT_COUNT = 0x0c,
        LONG_COUNT = 0x0e,
        TINY_COUNT = 0x10,
        CANCEL = 0x30
    };
    ct_lanes header = ct_lanes_at(bytes), one_byte = {0}, two_bytes = {0}, sizes = {0};
    ct_lanes first_ends = ct_lanes_at(bytes + 1) >= 0, second_ends = ct_lanes_at(bytes + 2) >= 0;
    if (format->has_cycle_counts) {
        one_byte = (header & ~0xf) == TINY_COUNT;
        two_bytes = (header & ~1) == SHORT_COUNT;
        if (!format->cycle_counts_commit)
            two_bytes |= (header == LONG_COUNT) & first_ends;
        sizes = (header == COUNTED_TIMESTAMP) &
                ((first_ends & second_ends & 3) |
                 ((first_ends ^ second_ends) & (ct_lanes_at(bytes + 3) >= 0) & 4));
    }
    if (format->max_speculation) {
        one_byte |= (header & ~0xf) == CANCEL;
        two_bytes |= (header >= (int8_t)CT_COMMIT_HEADER) & (header < CANCEL) & first_ends;
    }
    return sizes | (one_byte & 1) | (two_bytes & 2);
}

/* Getting bits out of vectors is the dear part, so four say it all:
 *
 *                atoms   addresses of 1, 2, 3, 5 and 9 bytes   asides of 1, 2, 3 and 4
 *     address                         x  x  x  x     x
 *     has_payload                        x  x  x     x                    x  x     x
 *     odd          x                        x        x                       x
 *     wide                                     x     x                 x           x
 */
static inline __attribute__((always_inline)) struct headers
read_headers(const struct ct_packet_format *format, const uint8_t *bytes, bool has_rarer)
{
    enum { TIMESTAMP = 0x02, MARKER = 0x88, PARTS = CT_STRIP / CT_LANES };
    ct_lanes address[PARTS], has_payload[PARTS], odd[PARTS], wide[PARTS];
    int8_t has_markers = (int8_t) - (format->kinds[MARKER] == CT_PACKET_TIMESTAMP_MARKER);
#pragma GCC unroll 4
    for (int i = 0; i < PARTS; i++, bytes += CT_LANES) {
        ct_lanes header = ct_lanes_at(bytes), goes_on = ct_lanes_at(bytes + 1);
        ct_lanes is_short = ct_lanes_within(header, 0x95, 0x96),
                 is_longest = ct_lanes_within(header, 0x9d, 0x9e);
        ct_lanes is_long = is_longest | ct_lanes_within(header, 0x9a, 0x9b);
        ct_lanes varies = is_short | ((header == TIMESTAMP) & ~(goes_on & ct_lanes_at(bytes + 2)));
        address[i] = is_short | is_long | ct_lanes_within(header, 0x90, 0x92);
        has_payload[i] = varies | is_long;
        odd[i] = (varies & goes_on) | is_longest | (header & (header > (int8_t)(CT_FIRST_ATOM_HEADER - 1)));
        wide[i] = is_long | ((header == (int8_t)MARKER) & has_markers);
        if (has_rarer) {
            ct_lanes sizes = rarer_aside_sizes(format, bytes);
            has_payload[i] |= sizes > 1;
            odd[i] |= sizes == 3;
            wide[i] |= (sizes == 1) | (sizes == 4);
        }
    }
    uint64_t addresses = ct_lane_signs(address), payloads = ct_lane_signs(has_payload),
             odds = ct_lane_signs(odd), wides = ct_lane_signs(wide);
    return (struct headers){{odds & ~payloads, addresses, (payloads | wides) & ~addresses},
                            payloads,
                            payloads & (odds | wides),
                            payloads & wides,
                            addresses & wides,
                            addresses & wides & odds};
}

/* The bytes of the payloads of the packets at STARTS >> SHIFT. A bit depends only on earlier ones. */
static inline uint64_t payloads_of(const struct headers *headers, uint64_t starts, unsigned shift,
                                   bool has_rarer)
{
    uint64_t fourth =
        has_rarer ? ((starts & headers->over_3) >> shift) * 8 + ((starts & headers->over_4) >> shift) * 16
                  : ((starts & headers->over_4) >> shift) * 24;
    return ((starts & headers->over_1) >> shift) * 2 + ((starts & headers->over_2) >> shift) * 4 + fourth +
           ((starts & headers->over_5) >> shift) * 0x1e0;
}

/* A byte starts a packet unless it is in the payload of one. Few payloads look like headers, so taking every
 * byte for a start is nearly right, and each round mends at least the first mistake. No packet then waits for
 * the one before it. *CARRIED has the bytes that the last strip's packets cover, and gets this one's. */
static inline uint64_t find_starts(const struct headers *headers, uint64_t *carried, bool has_rarer)
{
    uint64_t open = ~*carried, starts = open & ~payloads_of(headers, open, 0, has_rarer), guess;
    starts = open & ~payloads_of(headers, starts, 0, has_rarer);
    do
        starts = open & ~payloads_of(headers, guess = starts, 0, has_rarer);
    while (__builtin_expect(((starts ^ guess) & headers->over_1) != 0, false));
    *carried = payloads_of(headers, starts, CT_STRIP / 2, has_rarer) >> CT_STRIP / 2;
    return starts;
}

/* Returns the offset at which the window ends. */
static inline __attribute__((always_inline)) size_t find_packets(struct ct_phrase_parser *parser,
                                                                 bool has_rarer)
{
    const struct ct_packet_format *format = parser->format;
    const uint8_t *bytes = parser->bytes + parser->start;
    size_t limit = CT_MIN(parser->stop - parser->start, CT_PHRASE_WINDOW - 1);
    uint64_t carried = 0, starts = 0;
    for (size_t offset = 0;; offset += CT_STRIP) {
        struct headers headers = read_headers(format, bytes + offset, has_rarer);
        uint64_t earlier = starts;
        starts = find_starts(&headers, &carried, has_rarer);
        struct ct_strip strip = {headers.kinds.atoms & starts, headers.kinds.addresses & starts,
                                 headers.kinds.asides & starts};
        parser->strips[offset / CT_STRIP] = strip;
        uint64_t others = starts ^ (strip.atoms | strip.addresses | strip.asides);
        if (__builtin_expect(!others && limit - offset >= CT_STRIP, true))
            continue;
        uint64_t reach = limit - offset < CT_STRIP ? (2ULL << (limit - offset)) - 1 : UINT64_MAX;
        if (others & reach)
            return offset + (size_t)__builtin_ctzll(others);
        if (!(starts & reach))
            return offset - CT_STRIP + ct_highest_bit(earlier);
        /* Half a phrase would make two paths that never come again, so it is left to the next window. */
        uint64_t after = limit == CT_PHRASE_WINDOW - 1 && strip.addresses
                             ? starts & ~1ULL << ct_highest_bit(strip.addresses)
                             : 0;
        return offset + (after ? (size_t)__builtin_ctzll(after) : ct_highest_bit(starts & reach));
    }
}

static size_t find(struct ct_phrase_parser *parser, size_t at)
{
    parser->start = at;
    return ct_phrases_stop_at(parser, parser->format->has_cycle_counts || parser->format->max_speculation
                                          ? find_packets(parser, true)
                                          : find_packets(parser, false));
}

struct reading {
    uint64_t newest; /* atoms, as ct_header_atoms has them; their counts spoil the lowest byte */
    uint32_t atoms;
    size_t phrases, asides;
};

/* Writes the byte that has been begun, and the whole ones that the margin has room for. */
static inline void store_atoms(struct ct_phrase_parser *parser, const struct reading *reading)
{
    uint64_t aligned = reading->newest >> (reading->atoms % 8 ^ 15);
    memcpy(parser->bit_room + (uint16_t)reading->atoms / 8, &aligned, sizeof aligned);
}

/* It goes by hops: an atom packet, any other packet, or one of each. */
static inline __attribute__((always_inline)) struct reading read_strip(struct ct_phrase_parser *parser,
                                                                       const uint8_t *bytes, size_t index,
                                                                       struct reading reading,
                                                                       bool lists_asides, bool stores_each)
{
    const struct ct_strip *strip = &parser->strips[index];
    uint64_t alone = (strip->addresses | (lists_asides ? strip->asides : 0)) & ~(strip->atoms << 1);
    uint64_t ends = (strip->addresses & alone) | (strip->atoms & strip->addresses >> 1);
    uint64_t asides = (strip->asides & alone) | (strip->atoms & strip->asides >> 1);
    uint32_t first_offset = (uint32_t)(index * CT_STRIP) << 16;
    reading.atoms += first_offset;
    uint64_t hops = strip->atoms | alone;
    /* The end of the loop is mispredicted, and a count shows that sooner than the bits running out. */
    for (int left = __builtin_popcountll(hops); left--; hops &= hops - 1) {
        uint32_t offset = (uint32_t)__builtin_ctzll(hops);
        uint64_t packet = ct_header_atoms[bytes[offset]];
        reading.atoms += (uint32_t)packet;
        reading.newest = reading.newest >> packet % 64 | packet;
        if (stores_each)
            store_atoms(parser, &reading);
        uint32_t hop = reading.atoms + (offset << 16);
        memcpy(&parser->phrases[reading.phrases], &hop, sizeof hop);
        reading.phrases += ends >> offset & 1;
        if (lists_asides) {
            memcpy(&parser->asides[reading.asides], &hop, sizeof hop);
            reading.asides += asides >> offset & 1;
        }
    }
    reading.atoms -= first_offset;
    return reading;
}

/* Among timestamps, all of a strip's atoms can nearly always be stored at once. */
static inline __attribute__((always_inline)) void read_atoms(struct ct_phrase_parser *parser,
                                                             bool lists_asides)
{
    enum { MOST_AT_ONCE = 8 * CT_BITS_MARGIN, FEW = 32 };
    const uint8_t *bytes = parser->bytes + parser->start;
    struct reading reading = {0};
    bool were_few = parser->strips->asides;
    for (size_t i = 0, count = parser->strip_count; i < count; i++, bytes += CT_STRIP) {
        struct reading after;
        if (were_few &&
            (after = read_strip(parser, bytes, i, reading, lists_asides, false)).atoms - reading.atoms <=
                MOST_AT_ONCE) {
            store_atoms(parser, &after);
        } else {
            after = read_strip(parser, bytes, i, reading, lists_asides, true);
            were_few = after.atoms - reading.atoms <= FEW;
        }
        reading = after;
    }
    parser->atom_count = reading.atoms;
    parser->target_count = (uint32_t)reading.phrases;
    parser->aside_count = (uint32_t)reading.asides;
}

static const uint64_t *read_targets(struct ct_phrase_parser *parser, struct ct_packet_history *history)
{
    uint64_t *newest = parser->addresses + 2;
    for (int age = 0; age < 3; age++)
        newest[-age] = history->addresses[age];
    for (const struct ct_hop *hop = parser->phrases, *end = hop + parser->target_count; hop < end;
         hop++, newest++) {
        const uint8_t *packet = ct_hop_packet(parser, hop);
        uint64_t payload = ct_load(packet + 1, 8);
        const struct ct_address_form *form = ct_address_form(*packet, payload);
        newest[1] = ct_address_unpack(form, payload, newest[form->recalled]);
    }
    for (int age = 0; age < 3; age++)
        history->addresses[age] = newest[-age];
    return parser->addresses + 3;
}

static const uint64_t *read_phrases(struct ct_phrase_parser *parser, struct ct_packet_history *history,
                                    bool lists_asides)
{
    if (lists_asides)
        read_atoms(parser, true);
    else
        read_atoms(parser, false);
    return read_targets(parser, history);
}

const struct ct_phrase_reader CT_PHRASE_READER = {find, read_phrases};
