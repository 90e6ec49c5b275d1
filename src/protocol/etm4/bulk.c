#include "protocol/etm4/bulk.h"

enum { COUNTED_TIMESTAMP = 0x03 };

static inline bool is_timestamp(const uint8_t *packet)
{
    return (*packet | 1) == COUNTED_TIMESTAMP;
}

/* Of one among asides, which has one byte or two. */
static inline uint64_t timestamp_at(const uint8_t *packet, uint64_t before)
{
    uint64_t changed = packet[1] & 0x80 ? (1U << CT_ASIDE_TIME_BITS) - 1 : 0x7f;
    return (before & ~changed) | (((packet[1] & 0x7fU) | (uint64_t)packet[2] << 7) & changed);
}

/* Needs only the last timestamp and the last long one. */
static uint64_t last_timestamp(const struct ct_phrase_parser *parser, uint64_t before)
{
    const uint8_t *last = NULL;
    for (size_t i = parser->strip_count; i-- > 0;) {
        for (uint64_t asides = parser->strips[i].asides; asides; asides ^= 1ULL << ct_highest_bit(asides)) {
            const uint8_t *packet = parser->bytes + parser->start + i * CT_STRIP + ct_highest_bit(asides);
            if (!is_timestamp(packet))
                continue;
            last = last ? last : packet;
            if (packet[1] & 0x80)
                return timestamp_at(last, timestamp_at(packet, before));
        }
    }
    return last ? timestamp_at(last, before) : before;
}

static bool may_log(const struct ct_flow *flow, uint64_t first, uint64_t last)
{
    return !flow->recorder->settings->has_clock ||
           (!flow->state->is_syncing && !flow->state->held_timestamp &&
            ct_timestamps_are_plain(flow->recorder, first, last));
}

/* The offset of the first timestamp among the asides that does more than move the time, or SIZE_MAX. */
static size_t first_needing_care(const struct ct_flow *flow, const struct ct_phrase_parser *parser,
                                 uint64_t timestamp)
{
    uint64_t changing = (1U << CT_ASIDE_TIME_BITS) - 1;
    bool agrees = !flow->recorder->settings->has_clock || timestamp == flow->recorder->core->timestamp;
    if (agrees && may_log(flow, timestamp & ~changing, timestamp | changing))
        return SIZE_MAX;
    for (size_t i = 0; i < parser->strip_count; i++) {
        for (uint64_t asides = parser->strips[i].asides; asides; asides &= asides - 1) {
            size_t offset = i * CT_STRIP + (size_t)__builtin_ctzll(asides);
            const uint8_t *packet = parser->bytes + parser->start + offset;
            if (!is_timestamp(packet))
                continue;
            timestamp = timestamp_at(packet, timestamp);
            if (!agrees || !may_log(flow, timestamp, timestamp))
                return offset;
        }
    }
    return SIZE_MAX;
}

static inline enum ct_reading_kind reading_kind(const struct ct_packet *packet)
{
    return packet->kind == CT_PACKET_TIMESTAMP          ? CT_READING_TIMESTAMP
           : packet->kind == CT_PACKET_TIMESTAMP_MARKER ? CT_READING_MARKER
                                                        : CT_READING_CYCLES;
}

/* Lists the asides that the log needs. */
static void list_readings(struct ct_phrases *phrases, const struct ct_flow *flow, struct ct_bulk *bulk,
                          struct ct_packet_history *history)
{
    const struct ct_phrase_parser *parser = &bulk->parser;
    struct ct_recorder *recorder = flow->recorder;
    bool logs_time = recorder->settings->logs_every_timestamp, is_marked = false;
    uint64_t timestamp = history->timestamp;
    struct ct_reading *reading = bulk->readings;
    for (const struct ct_hop *aside = parser->asides, *end = aside + parser->aside_count; aside < end;
         aside++) {
        const uint8_t *bytes = ct_hop_packet(parser, aside);
        if (__builtin_expect(is_timestamp(bytes), true)) {
            uint64_t before = timestamp;
            timestamp = timestamp_at(bytes, before);
            *reading = (struct ct_reading){timestamp, aside->atoms, CT_READING_TIMESTAMP};
            reading += logs_time & ((timestamp != before) | is_marked);
            is_marked = false;
            continue;
        }
        struct ct_packet packet;
        phrases->has_only_timestamps = false;
        ct_packet_read(parser->format, history, bytes, CT_PACKET_MAX_SIZE, &packet);
        *reading = (struct ct_reading){packet.value, aside->atoms, reading_kind(&packet)};
        if (packet.kind == CT_PACKET_TIMESTAMP_MARKER)
            reading += is_marked = logs_time;
        else if (recorder->settings->logs[CT_METER_CYCLES])
            reading++;
        else
            recorder->cycles += packet.value;
    }
    phrases->reading_count = (size_t)(reading - bulk->readings);
}

size_t ct_follow_window(const struct ct_flow *flow, struct ct_bulk *bulk, struct ct_packet_history *history,
                        size_t at, size_t *careful)
{
    struct ct_phrase_parser *parser = &bulk->parser;
    struct ct_recorder *recorder = flow->recorder;
    if (ct_flow_needs_care(flow))
        return at;
    size_t end = parser->reader->find(parser, at),
           aside = first_needing_care(flow, parser, history->timestamp);
    if (aside != SIZE_MAX) {
        /* Where all timestamps need care, a window must not be read again for each. */
        enum { SOON = 16, RESPITE = 512 };
        size_t past = at + aside + 1;
        *careful = past + (*careful && past < *careful + SOON ? RESPITE : 0);
        end = ct_phrases_stop_at(parser, aside);
    }
    if (end == at)
        return at;
    bool has_readings = recorder->settings->logs_every_timestamp || parser->format->has_cycle_counts;
    const uint64_t *targets = parser->reader->read(parser, history, has_readings);
    struct ct_phrases phrases = {
        .bits = ct_phrases_bits(parser),
        .end_atom = parser->atom_count,
        .ends = parser->phrases,
        .targets = targets,
        .target_count = parser->target_count,
        .readings = bulk->readings,
        .has_only_timestamps = true,
    };
    if (has_readings)
        list_readings(&phrases, flow, bulk, history);
    ct_follow_phrases(flow, &phrases, &bulk->room);
    uint64_t before = history->timestamp;
    if ((history->timestamp = last_timestamp(parser, before)) == before)
        return end;
    if (recorder->settings->logs[CT_METER_TIME] && !recorder->settings->logs_every_timestamp)
        ct_log_timestamp(recorder, recorder->log->instructions, history->timestamp);
    ct_pass_timestamps(recorder, history->timestamp);
    return end;
}

static bool is_reading(const struct ct_flow *flow, const struct ct_packet *element)
{
    return element->kind == CT_PACKET_CYCLE_COUNT
               ? !ct_flow_needs_care(flow)
               : element->kind == CT_PACKET_TIMESTAMP && !flow->state->waits &&
                     may_log(flow, element->value, element->value);
}

/* Follows the committed atoms, addresses and readings up to the next other element. False if there are none.
 */
static bool follow_plain_elements(const struct ct_flow *flow, struct ct_bulk *bulk,
                                  struct ct_backlog *backlog)
{
    uint64_t base = backlog->followed - backlog->followed % 8, timestamp = flow->recorder->core->timestamp;
    uint64_t end = CT_MIN(backlog->committed, base + CT_WINDOW_ATOMS), before = timestamp;
    size_t targets = 0, readings = 0, first = backlog->first;
    for (; backlog->first < backlog->elements.count; backlog->first++) {
        const struct ct_waiting *next = &backlog->elements.items[backlog->first];
        const struct ct_packet *element = &next->element;
        if (next->position > end || targets + readings == CT_PHRASE_WINDOW ||
            !(next->is_target || is_reading(flow, element))) {
            end = CT_MIN(end, next->position);
            break;
        }
        uint16_t atoms = (uint16_t)(next->position - base);
        if (next->is_target) {
            bulk->ends[targets].atoms = atoms;
            bulk->targets[targets++] = element->value;
        } else if (element->kind == CT_PACKET_CYCLE_COUNT || flow->recorder->settings->has_clock) {
            bulk->readings[readings++] = (struct ct_reading){element->value, atoms, reading_kind(element)};
            timestamp = element->kind == CT_PACKET_TIMESTAMP ? element->value : timestamp;
        }
    }
    if (end == backlog->followed && first == backlog->first)
        return false;
    struct ct_phrases phrases = {backlog->bits.items + (base - backlog->origin) / 8,
                                 (uint32_t)(backlog->followed - base),
                                 (uint32_t)(end - base),
                                 bulk->ends,
                                 bulk->targets,
                                 targets,
                                 bulk->readings,
                                 readings,
                                 false};
    ct_follow_phrases(flow, &phrases, &bulk->room);
    if (timestamp != before)
        ct_pass_timestamps(flow->recorder, timestamp);
    backlog->followed = end;
    return true;
}

void ct_follow_backlog(const struct ct_flow *flow, struct ct_bulk *bulk, struct ct_backlog *backlog)
{
    while (!ct_recorder_failed(flow->recorder)) {
        if (follow_plain_elements(flow, bulk, backlog))
            continue;
        if (backlog->first == backlog->elements.count)
            break;
        const struct ct_waiting *next = &backlog->elements.items[backlog->first];
        if (next->position + next->weight > backlog->committed)
            break;
        ct_delay_element(flow, &next->element);
        backlog->followed += next->weight;
        backlog->first++;
    }
    ct_backlog_tidy(backlog);
}
