#include "protocol/etm4/phrase_parser.h"

/* A comparison gives -1 in each lane where it holds. */
typedef int8_t lanes __attribute__((vector_size(16)));

static lanes load(const void *bytes)
{
    lanes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static void store(void *bytes, lanes stored)
{
    memcpy(bytes, &stored, sizeof stored);
}

static lanes are_atoms(const uint8_t *bytes)
{
    return (load(bytes) & (int8_t)CT_FIRST_ATOM_HEADER) == (int8_t)CT_FIRST_ATOM_HEADER;
}

/* Of target address packets, and 0 for any other. All but the exact matches come in pairs. */
static lanes address_sizes(const uint8_t *bytes)
{
    lanes form = load(bytes) ^ (int8_t)0x90;
    lanes odd_pair = (((form & INT8_MAX) - 1) | (form & INT8_MIN)) & ~1; /* form - 1 could overflow */
    return (((form & ~3) == 0) & (form != 3) & 1) | ((odd_pair == 0x4) & (2 - (load(bytes + 1) < 0))) |
           (((form & ~1) == 0xa) & 5) | ((odd_pair == 0xc) & 9);
}

/* An aside's shape is that of no atoms and an address size that no form has. */
static void mark_asides(struct ct_phrase_parser *parser, const uint8_t *bytes, size_t count)
{
    enum { LONG_CYCLE_COUNT = 0x0e };
    int8_t one_number = parser->format->cycle_counts_commit ? CT_COMMIT_HEADER : LONG_CYCLE_COUNT;
    for (size_t i = 0; i < count; i += sizeof(lanes)) {
        lanes header = load(bytes + i), has_one_byte = (header & ~0x2f) == 0x10;
        lanes has_number = (header == one_number) | ((header >= (int8_t)CT_COMMIT_HEADER) & (header <= 0x2f));
        lanes has_two_bytes = ((header & ~1) == 0x0c) | (has_number & (load(bytes + i + 1) >= 0));
        store(parser->shapes + i, load(parser->shapes + i) | ((has_one_byte | has_two_bytes) & 4));
        store(parser->sizes + i, load(parser->sizes + i) | (has_one_byte & 1) | (has_two_bytes & 2));
    }
}

static void fill_window(struct ct_phrase_parser *parser, size_t start)
{
    parser->start = start;
    parser->end = CT_MIN(start + CT_PHRASE_WINDOW, parser->stop);
    const uint8_t *bytes = parser->bytes + start;
    size_t count = parser->end - start;
    int8_t sizes[CT_PHRASE_WINDOW + sizeof(lanes)];
    for (size_t i = 0; i < count + sizeof(lanes); i += sizeof(lanes))
        store(sizes + i, address_sizes(bytes + i));
    for (size_t i = 0; i < count; i += sizeof(lanes)) {
        lanes packets = {0}, address_size = {0}, all_atoms = ~packets;
        /* An atom has no address size, so of those added only the one after the last atom can count. */
#pragma GCC unroll 4
        for (size_t packet = 0; packet < CT_PHRASE_PACKETS; packet++) {
            all_atoms &= are_atoms(bytes + i + packet);
            packets -= all_atoms;
            address_size |= all_atoms & load(sizes + i + packet + 1);
        }
        store(parser->shapes + i, packets << 4 | address_size);
        store(parser->sizes + i, packets + address_size);
    }
    if (parser->format->max_speculation || parser->history->cycle_threshold)
        mark_asides(parser, bytes, count);
    store(parser->shapes + count, (lanes){0});
}

static void read_batch(struct ct_phrase_parser *parser, size_t offset)
{
    static const uint32_t to_top[CT_PHRASE_PACKETS + 1] = {0, 1 << 24, 1 << 16, 1 << 8, 1};
    const uint8_t *bytes = parser->bytes + parser->start;
    for (int age = 0; age < 3; age++)
        parser->addresses[2 - age] = parser->history->addresses[age];
    struct ct_phrase *phrase = parser->next = parser->phrases;
    size_t earlier = 0;
    for (size_t shape; (shape = parser->shapes[offset]); offset += parser->sizes[offset], phrase++) {
        const uint8_t *header = bytes + offset + (shape >> 4);
        const struct ct_address_form *form = &ct_address_forms[shape & 15][*header & 3];
        uint64_t address =
            ct_address_unpack(form, ct_load(header + 1, 8), parser->addresses[earlier + 2 - form->recalled]);
        phrase->address = parser->addresses[earlier + 3] = address;
        phrase->headers = (uint32_t)ct_load(bytes + offset, 4) * to_top[shape >> 4] ^
                          form->is_address * CT_PHRASE_ENDS_IN_ATOM;
        phrase->offset = (uint16_t)offset;
        phrase->earlier = (uint16_t)earlier;
        earlier += form->is_address;
    }
    *phrase = (struct ct_phrase){.offset = (uint16_t)offset, .earlier = (uint16_t)earlier};
    parser->last = phrase;
}

void ct_phrases_start(struct ct_phrase_parser *parser, const struct ct_packet_format *format,
                      const uint8_t *bytes, size_t stop, struct ct_packet_history *history)
{
    parser->format = format;
    parser->bytes = bytes;
    parser->stop = stop;
    parser->history = history;
    parser->start = parser->end = 0;
    parser->next = parser->last = parser->phrases;
}

/* A batch stays good while its packets are taken one at a time, since they change the history alike. */
bool ct_phrases_find(struct ct_phrase_parser *parser, size_t at)
{
    if (at >= parser->stop || parser->bytes[at] < CT_FIRST_ATOM_HEADER)
        return false;
    while (parser->next < parser->last && parser->start + parser->next->offset < at)
        parser->next++;
    if (parser->next < parser->last)
        return parser->start + parser->next->offset == at;
    if (at >= parser->end)
        fill_window(parser, at);
    read_batch(parser, at - parser->start);
    return true;
}
