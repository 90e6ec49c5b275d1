#include "protocol/etm3/bulk.h"

#include "protocol/bits.h"

/* What the loop keeps in registers. */
struct gathering {
    struct ct_bit_writer writer;
    uint32_t atoms;
    size_t targets, readings;
    uint64_t waits;
};

static inline void add_atoms(struct gathering *gathering, struct ct_etm3_bulk *bulk,
                             struct ct_etm3_header header, uint64_t cycles, bool counts_cycles)
{
    ct_put_bits(&gathering->writer, header.atoms, header.atom_count);
    gathering->atoms += header.atom_count;
    if (!counts_cycles)
        return;
    gathering->waits += cycles;
    bulk->readings[gathering->readings] =
        (struct ct_reading){gathering->waits, gathering->atoms, CT_READING_CYCLES};
    gathering->readings += header.atom_count > 0;
    gathering->waits = header.atom_count ? 0 : gathering->waits;
}

static inline __attribute__((always_inline)) const uint8_t *gather(const struct ct_etm3_window *window,
                                                                   struct ct_etm3_bulk *bulk,
                                                                   struct gathering *result, bool is_ptm,
                                                                   bool counts_cycles)
{
    enum { WORTH_FINISHING = 64 };
    const struct ct_etm3_header *headers = window->format->headers;
    const uint8_t *at = window->start, *end = window->end;
    const uint8_t *stop = at + CT_MIN(window->stop - at, CT_PHRASE_WINDOW - 1);
    /* Half a phrase would make two paths that never come again. */
    const uint8_t *enough = stop < window->stop ? stop - WORTH_FINISHING : stop;
    uint32_t address = window->history->address, state = window->history->state;
    uint32_t lowest = window->lowest, span = window->highest - lowest;
    bool has_short_exceptions = window->format->has_short_exceptions, has_counts = is_ptm && counts_cycles;
    struct gathering gathering = *result;
    while (at < stop) {
        struct ct_etm3_header header = headers[*at];
        if (header.kind == CT_ETM3_ATOMS) {
            const uint8_t *next = at + !has_counts;
            uint32_t cycles = has_counts ? ct_ptm_take_cycles(&next) : header.cycles;
            if (has_counts && next > end)
                break;
            add_atoms(&gathering, bulk, header, cycles, counts_cycles);
            at = next;
            continue;
        }
        struct ct_etm3_target target = ct_etm3_read_target(at, address, state, has_short_exceptions);
        const uint8_t *next = at + target.size;
        uint32_t cycles = has_counts ? ct_ptm_take_cycles(&next) : 0;
        if (header.kind != CT_ETM3_BRANCH || target.marks || target.state == CT_ETM3_JAZELLE ||
            target.address - lowest > span || next > end)
            break;
        if (is_ptm)
            add_atoms(&gathering, bulk, (struct ct_etm3_header){.atoms = 1, .atom_count = 1}, cycles,
                      counts_cycles);
        address = target.address;
        state = target.state;
        bulk->ends[gathering.targets].atoms = (uint16_t)gathering.atoms;
        bulk->targets[gathering.targets++] = address | (state == CT_ETM3_THUMB);
        if ((at = next) >= enough)
            break;
    }
    window->history->address = address;
    window->history->state = state;
    *result = gathering;
    return at;
}

/* Unless an address shows that it completed. */
static void hold_newest(struct gathering *gathering, const struct ct_etm3_bulk *bulk,
                        struct ct_etm3_held *held)
{
    if (gathering->atoms == (gathering->targets ? bulk->ends[gathering->targets - 1].atoms : 0))
        return;
    held->atom = 2 | ct_bits_at(bulk->bits, --gathering->atoms, 1);
    held->cycles = gathering->readings ? bulk->readings[--gathering->readings].value : 0;
}

size_t ct_etm3_follow_window(const struct ct_flow *flow, struct ct_etm3_bulk *bulk,
                             const struct ct_etm3_window *window)
{
    const struct ct_etm3_format *format = window->format;
    struct ct_etm3_held *held = window->held;
    struct gathering gathering = {.writer = {.byte = bulk->bits}};
    if (held->atom)
        add_atoms(&gathering, bulk, (struct ct_etm3_header){.atoms = held->atom & 1, .atom_count = 1},
                  held->cycles, format->counts_cycles);
    gathering.waits = held->waits;
    const uint8_t *end;
    if (format->counts_cycles)
        end = gather(window, bulk, &gathering, format->is_ptm, true);
    else if (format->is_ptm)
        end = gather(window, bulk, &gathering, true, false);
    else
        end = gather(window, bulk, &gathering, false, false);
    *held = (struct ct_etm3_held){.waits = gathering.waits};
    if (!format->is_ptm)
        hold_newest(&gathering, bulk, held);
    while (!flow->recorder->settings->logs[CT_METER_CYCLES] && gathering.readings)
        flow->recorder->cycles += bulk->readings[--gathering.readings].value;
    struct ct_phrases phrases = {
        .bits = bulk->bits,
        .end_atom = gathering.atoms,
        .ends = bulk->ends,
        .targets = bulk->targets,
        .target_count = gathering.targets,
        .readings = bulk->readings,
        .reading_count = gathering.readings,
    };
    ct_follow_phrases(flow, &phrases, &bulk->room);
    return (size_t)(end - window->start);
}
