#include "protocol/etm4/phrase_parser.h"

#include "protocol/bits.h"

/* A shape is the size of the hop's address times 16, and these. */
enum { HAS_ADDRESS = 1, HAS_ASIDE = 2 };

/* A comparison gives -1 in each lane where it holds. */
typedef int8_t lanes __attribute__((vector_size(16)));

static inline lanes load(const void *bytes)
{
    lanes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static inline void store(void *bytes, lanes stored)
{
    memcpy(bytes, &stored, sizeof stored);
}

static inline lanes choose(lanes condition, lanes yes, lanes no)
{
    return (condition & yes) | (~condition & no);
}

/* Of target address packets, and 0 for any other. All but the exact matches come in pairs. */
static inline lanes address_sizes(const uint8_t *bytes)
{
    lanes header = load(bytes);
    lanes exact = (header > (int8_t)0x8f) & (header < (int8_t)0x93);
    lanes is_short = (header == (int8_t)0x95) | (header == (int8_t)0x96);
    lanes is_long = (header == (int8_t)0x9d) | (header == (int8_t)0x9e);
    return (is_short & (2 - (load(bytes + 1) < 0))) | (((header | 1) == (int8_t)0x9b) & 5) | (is_long & 9) |
           (exact & 1);
}

/* Of the common forms of cycle counts, of timestamps that have one, and of commits and cancels. */
static inline lanes rarer_aside_sizes(const struct ct_packet_format *format, const uint8_t *bytes)
{
    enum {
        COUNTED_TIMESTAMP = 0x03,
        SHORT_COUNT = 0x0c,
        LONG_COUNT = 0x0e,
        TINY_COUNT = 0x10,
        CANCEL = 0x30
    };
    lanes header = load(bytes), one_byte = {0}, two_bytes = {0}, sizes = {0};
    lanes first_ends = load(bytes + 1) >= 0, second_ends = load(bytes + 2) >= 0;
    if (format->has_cycle_counts) {
        one_byte = (header & ~0xf) == TINY_COUNT;
        two_bytes = (header & ~1) == SHORT_COUNT;
        if (!format->cycle_counts_commit)
            two_bytes |= (header == LONG_COUNT) & first_ends;
        sizes = (header == COUNTED_TIMESTAMP) &
                ((first_ends & second_ends & 3) | ((first_ends ^ second_ends) & (load(bytes + 3) >= 0) & 4));
    }
    if (format->max_speculation) {
        one_byte |= (header & ~0xf) == CANCEL;
        two_bytes |= (header >= (int8_t)CT_COMMIT_HEADER) & (header < CANCEL) & first_ends;
    }
    return sizes | (one_byte & 1) | (two_bytes & 2);
}

/* Turns the size of an address at each byte into that of an aside and an address, and notes their shape. */
static inline __attribute__((always_inline)) void
find_asides(struct ct_phrase_parser *parser, const uint8_t *bytes, size_t count, bool has_rarer)
{
    enum { TIMESTAMP = 0x02, MARKER = 0x88 };
    uint8_t *sizes = parser->sizes, *shapes = parser->shapes;
    int8_t marker_size = (int8_t)(parser->format->kinds[MARKER] == CT_PACKET_TIMESTAMP_MARKER);
    for (size_t i = 0; i < count; i += sizeof(lanes)) {
        lanes header = load(bytes + i), goes_on = load(bytes + i + 1) < 0;
        lanes aside = ((header == TIMESTAMP) & ~(goes_on & (load(bytes + i + 2) < 0)) & (2 - goes_on)) |
                      ((header == (int8_t)MARKER) & marker_size);
        if (has_rarer)
            aside |= rarer_aside_sizes(parser->format, bytes + i);
        lanes address =
            load(sizes + i) | ((aside == 2) & load(sizes + i + 2)) | ((aside == 3) & load(sizes + i + 3));
        store(shapes + i, (address << 4 | ((aside > 0) & HAS_ASIDE)) - (address > 0));
        store(sizes + i, aside + address);
    }
}

static void fill_window(struct ct_phrase_parser *parser, size_t start)
{
    const struct ct_packet_format *format = parser->format;
    const uint8_t *bytes = parser->bytes + start;
    uint8_t *sizes = parser->sizes, *shapes = parser->shapes;
    size_t count = CT_MIN(CT_PHRASE_WINDOW, parser->stop - start);
    parser->start = start;
    parser->end = start + count;
    for (size_t i = 0; i < count + 2 * sizeof(lanes); i += sizeof(lanes))
        store(sizes + i, address_sizes(bytes + i));
    if (format->has_cycle_counts || format->max_speculation)
        find_asides(parser, bytes, count + 1, true);
    else if (format->has_timestamps)
        find_asides(parser, bytes, count + 1, false);
    else
        for (size_t i = 0; i < count + 1; i += sizeof(lanes))
            store(shapes + i, (load(sizes + i) << 4) - (load(sizes + i) > 0));
    for (size_t i = 0; i < count; i += sizeof(lanes)) {
        lanes is_atom = (load(bytes + i) & (int8_t)CT_FIRST_ATOM_HEADER) == (int8_t)CT_FIRST_ATOM_HEADER;
        store(sizes + i, choose(is_atom, load(sizes + i + 1) + 1, load(sizes + i)));
        store(shapes + i, choose(is_atom, load(shapes + i + 1), load(shapes + i)));
    }
    store(sizes + count, (lanes){0});
    for (size_t i = count - CT_MIN(count, CT_LONGEST_HOP); i < count; i++)
        sizes[i] = start + i + sizes[i] > parser->stop ? 0 : sizes[i];
}

static inline __attribute__((always_inline)) size_t read_hops(struct ct_phrase_parser *parser, size_t offset,
                                                              bool has_asides)
{
    const uint8_t *bytes = parser->bytes + parser->start;
    struct ct_bit_writer writer = {parser->bits, 0, 0};
    size_t phrases = 0, asides = 0;
    uint32_t atoms = 0; /* in the upper half, as a hop has them */
    for (size_t size; (size = parser->sizes[offset]); offset += size) {
        struct ct_atom_bits packet = ct_header_atoms[bytes[offset]];
        size_t shape = parser->shapes[offset];
        ct_put_bits(&writer, packet.bits, packet.count);
        atoms += packet.count << 16;
        uint32_t hop = atoms + (uint32_t)offset;
        memcpy(&parser->phrases[phrases], &hop, sizeof hop);
        phrases += shape & HAS_ADDRESS;
        if (has_asides) {
            memcpy(&parser->asides[asides], &hop, sizeof hop);
            asides += (shape & HAS_ASIDE) / HAS_ASIDE;
        }
    }
    parser->atom_count = atoms >> 16;
    parser->target_count = (uint32_t)phrases;
    parser->aside_count = (uint32_t)asides;
    return offset;
}

/* Drops the hops from OFFSET on, before which there are ATOMS. */
static size_t keep_before(struct ct_phrase_parser *parser, size_t offset, uint32_t atoms)
{
    parser->atom_count = atoms;
    while (parser->target_count && parser->phrases[parser->target_count - 1].offset >= offset)
        parser->target_count--;
    while (parser->aside_count && parser->asides[parser->aside_count - 1].offset >= offset)
        parser->aside_count--;
    return parser->start + offset;
}

size_t ct_phrases_read(struct ct_phrase_parser *parser, size_t at)
{
    enum { WORTH_READING = 64 };
    const struct ct_packet_format *format = parser->format;
    if (at + (parser->end < parser->stop ? WORTH_READING : 0) >= parser->end)
        fill_window(parser, at);
    size_t offset = format->has_timestamps || format->has_cycle_counts || format->max_speculation
                        ? read_hops(parser, at - parser->start, true)
                        : read_hops(parser, at - parser->start, false);
    if (offset < CT_PHRASE_WINDOW || !parser->target_count)
        return parser->start + offset;
    /* Half a phrase would make two paths that never come again, so it is left to the next window. */
    struct ct_hop last = parser->phrases[parser->target_count - 1];
    if (last.offset < CT_PHRASE_WINDOW - WORTH_READING)
        return parser->start + offset;
    return keep_before(parser, last.offset + (size_t)parser->sizes[last.offset], last.atoms);
}

size_t ct_phrases_stop_at(struct ct_phrase_parser *parser, const struct ct_hop *aside)
{
    uint8_t header = parser->bytes[parser->start + aside->offset];
    return keep_before(parser, aside->offset, aside->atoms - ct_header_atoms[header].count);
}

const uint64_t *ct_phrases_targets(struct ct_phrase_parser *parser, struct ct_packet_history *history)
{
    const uint8_t *bytes = parser->bytes + parser->start;
    uint64_t *newest = parser->addresses + 2;
    for (int age = 0; age < 3; age++)
        newest[-age] = history->addresses[age];
    for (const struct ct_hop *hop = parser->phrases, *end = hop + parser->target_count; hop < end;
         hop++, newest++) {
        size_t offset = hop->offset, size = parser->shapes[offset] >> 4;
        const uint8_t *header = bytes + offset + parser->sizes[offset] - size;
        const struct ct_address_form *form = &ct_address_forms[size][*header & 3];
        newest[1] = ct_address_unpack(form, ct_load(header + 1, 8), newest[form->recalled]);
    }
    for (int age = 0; age < 3; age++)
        history->addresses[age] = newest[-age];
    return parser->addresses + 3;
}
