#include "coresight/phrase_parser.h"

/* A comparison gives -1 in each lane where it holds. */
typedef int8_t lanes __attribute__((vector_size(16)));

static lanes load(const void *bytes)
{
    lanes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static lanes are_atoms(const uint8_t *bytes)
{
    return (load(bytes) & (int8_t)CT_FIRST_ATOM_HEADER) == (int8_t)CT_FIRST_ATOM_HEADER;
}

/* Those of ct_address_forms, or 0 for any other packet. All but the exact matches come in pairs. */
static lanes address_sizes(const uint8_t *bytes)
{
    lanes form = load(bytes) ^ (int8_t)0x90, odd_pair = (form - 1) & ~1;
    return (((form & ~3) == 0) & (form != 3) & 1) | ((odd_pair == 0x4) & (2 - (load(bytes + 1) < 0))) |
           (((form & ~1) == 0xa) & 5) | ((odd_pair == 0xc) & 9);
}

static void fill_window(struct ct_phrase_parser *parser, size_t start)
{
    parser->start = start;
    parser->end = CT_MIN(start + CT_PHRASE_WINDOW, parser->stop);
    const uint8_t *bytes = parser->bytes + start;
    size_t count = parser->end - start;
    int8_t sizes[CT_PHRASE_WINDOW + sizeof(lanes)];
    for (size_t i = 0; i < count + sizeof(lanes); i += sizeof(lanes)) {
        lanes found = address_sizes(bytes + i);
        memcpy(sizes + i, &found, sizeof found);
    }
    for (size_t i = 0; i < count; i += sizeof(lanes)) {
        lanes shapes = {0}, all_atoms = ~shapes;
        /* An atom has no address size, so of those added only the one after the last atom can count. */
#pragma GCC unroll 4
        for (size_t packet = 0; packet < CT_PHRASE_PACKETS; packet++) {
            all_atoms &= are_atoms(bytes + i + packet);
            shapes += all_atoms & (load(sizes + i + packet + 1) + 0x11);
        }
        memcpy(parser->shapes + i, &shapes, sizeof shapes);
    }
}

struct ct_phrase_cursor ct_phrases_open(struct ct_phrase_parser *parser, size_t at)
{
    if (at >= parser->end)
        fill_window(parser, at);
    for (int age = 0; age < 3; age++)
        parser->addresses[2 - age] = parser->history->addresses[age];
    return (struct ct_phrase_cursor){parser->bytes + at, parser->bytes + parser->end,
                                     parser->shapes + (at - parser->start), parser->addresses + 2};
}
