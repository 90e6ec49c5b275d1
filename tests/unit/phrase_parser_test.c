/* Each build of the phrase parser reads what the plain packet reader does, even where payloads look like
 * headers. */
#include "protocol/bits.h"
#include "protocol/etm4/phrase_parser.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { SIZE = 6000, SLACK = 128, ROUNDS = 300 };

static uint32_t chance(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*state >> 33) % limit;
}

/* Any byte may come as a header or in a payload. Only rarely is one a header that ends a window. */
static void make_trace(uint8_t *bytes, const struct ct_packet_format *format, uint64_t seed)
{
    static const uint8_t likely[] = {0x02, 0x02, 0x02, 0x88, 0x90, 0x91, 0x92, 0x95, 0x96, 0x9a, 0x9b,
                                     0x9d, 0x9e, 0xf6, 0xf7, 0xd9, 0x03, 0x0c, 0x0e, 0x15, 0x2d, 0x31};
    uint32_t kinds = format->has_cycle_counts ? CT_LENGTH(likely) : 16, dense = chance(&seed, 4);
    for (size_t i = 0; i < SIZE + SLACK; i++)
        bytes[i] = chance(&seed, 3) ? likely[chance(&seed, kinds)] : (uint8_t)chance(&seed, 256);
    struct ct_packet packet;
    for (size_t at = 0; at < SIZE; at += packet.size) {
        if (chance(&seed, 2000))
            bytes[at] =
                chance(&seed, 4) < dense ? (uint8_t)(0xc0 + chance(&seed, 64)) : likely[chance(&seed, kinds)];
        if (bytes[at] == 0x02 && chance(&seed, 200))
            bytes[at + 2] &= 0x7f;
        ct_packet_read(format, &(struct ct_packet_history){0}, bytes + at, SLACK, &packet);
    }
}

static void check_hop(const struct ct_phrase_parser *parser, const struct ct_hop *hop, size_t at,
                      uint32_t atoms)
{
    assert_ptr_equal(ct_hop_packet(parser, hop), parser->bytes + at);
    assert_int_equal(hop->atoms, atoms);
}

/* Returns where the window ends. */
static size_t check_window(struct ct_phrase_parser *parser, struct ct_packet_history *history, size_t at,
                           bool lists_asides)
{
    struct ct_packet_history expected = *history;
    size_t end = parser->reader->find(parser, at);
    const uint64_t *targets = parser->reader->read(parser, history, lists_asides);
    uint32_t atoms = 0, phrases = 0, asides = 0;
    for (struct ct_packet packet; at < end; at += packet.size) {
        ct_packet_read(parser->format, &expected, parser->bytes + at, SLACK, &packet);
        if (packet.kind == CT_PACKET_ATOMS) {
            unsigned count = ct_atom_count(packet.atoms);
            assert_int_equal(ct_bits_at(ct_phrases_bits(parser), atoms, count) | 1U << count, packet.atoms);
            atoms += count;
        } else if (packet.kind == CT_PACKET_ADDRESS) {
            assert_int_equal(targets[phrases], packet.value);
            check_hop(parser, &parser->phrases[phrases++], at, atoms);
        } else if (lists_asides) {
            check_hop(parser, &parser->asides[asides++], at, atoms);
        }
    }
    assert_true(at == end && end <= parser->stop);
    assert_true(atoms == parser->atom_count && phrases == parser->target_count &&
                asides == parser->aside_count);
    assert_memory_equal(history->addresses, expected.addresses, sizeof expected.addresses);
    return end;
}

static void windows_hold_the_same_packets(void **state)
{
    (void)state;
    static uint8_t bytes[SIZE + SLACK];
    static struct ct_phrase_parser parser;
    size_t found = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct ct_packet_format format;
        ct_packet_format_init(&format, &(struct ct_trace_unit){.protocol = CT_PROTOCOL_ETE});
        format.has_cycle_counts = round % 5 == 0;
        format.max_speculation = round % 10 == 0 ? 32 : 0;
        make_trace(bytes, &format, round);
        ct_phrases_start(&parser, &format, bytes, SIZE - round);
        parser.reader = round % 3 ? parser.reader : &ct_portable_phrase_reader;
        struct ct_packet_history history = {{0xaaaa00001000, 0xffff800000002000, 0x4001}, 0, 0};
        for (size_t at = 0; at < parser.stop;) {
            size_t end = check_window(&parser, &history, at, round % 4 < 2);
            struct ct_packet packet = {0};
            if (end == at)
                ct_packet_read(&format, &history, bytes + at, SLACK, &packet);
            found += end - at;
            at = end + packet.size;
        }
    }
    assert_true(found > (size_t)ROUNDS * SIZE * 3 / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(windows_hold_the_same_packets)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
