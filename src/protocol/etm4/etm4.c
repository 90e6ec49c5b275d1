#include "protocol/etm4/etm4.h"

#include "protocol/async.h"
#include "protocol/etm4/bulk.h"
#include "protocol/frames/frames.h"

struct config {
    struct ct_packet_format format;
    struct ct_flow_rules rules;
    bool exception_return_is_p0, transaction_start_is_p0;
};

struct state {
    enum { SEEKING_ASYNC, SEEKING_TRACE_INFO, IN_SYNC } sync;
    bool discarded; /* the trace unit stopped, which is a discontinuity once it goes on */
    struct ct_packet_history history;
    struct ct_packet held;     /* an exception or a Q that waits for its address; else CT_PACKET_BAD */
    struct ct_backlog backlog; /* only with speculation */
    struct ct_delays delays;
    struct ct_flow_state flow;
};

/* A ct_decoder with its types. */
struct etm4 {
    const struct config *config;
    struct state *state;
    struct ct_bulk *bulk;
    struct ct_recorder *recorder;
    struct ct_flow flow;
    const uint8_t *bytes;
    size_t size;
};

static struct etm4 typed(const struct ct_decoder *decoder)
{
    const struct config *config = decoder->config;
    struct state *state = decoder->state;
    return (struct etm4){config,
                         state,
                         decoder->scratch,
                         decoder->recorder,
                         {&config->rules, &state->flow, decoder->recorder, &state->delays},
                         decoder->bytes,
                         decoder->size};
}

static void take_target(const struct ct_flow *flow, uint64_t address)
{
    ct_delay_element(flow,
                     &(struct ct_packet){.kind = CT_PACKET_ADDRESS, .value = address, .has_address = true});
}

static bool configure(void *memory, const struct ct_trace_unit *unit, struct ct_error *error)
{
    struct config *config = memory;
    if (unit->trcconfigr & (CT_CONFIG_LOADS_AND_STORES | CT_CONFIG_CONDITIONALS))
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "CPU %d traced loads, stores or conditional instructions (TRCCONFIGR is %#x), and only "
            "branch trace can be decoded; record again with its INSTP0 and COND fields clear",
            unit->cpu, unit->trcconfigr);
    ct_packet_format_init(&config->format, unit);
    bool marks_waits = unit->trcidr2 >> 31 && config->format.version >= 0x43;
    config->rules = (struct ct_flow_rules){
        .take_target = take_target,
        .take_atoms = ct_delay_atoms,
        .scan = CT_BARRIERS_ARE_WAYPOINTS | (marks_waits ? CT_WAITS_ARE_WAYPOINTS : 0),
        .return_stack = unit->trcconfigr & CT_CONFIG_RETURN_STACK,
        .branch_broadcast = unit->trcconfigr & CT_CONFIG_BROADCAST,
        .m_profile = unit->profile == CT_CORE_M,
        .marks_exception_returns = unit->protocol == CT_PROTOCOL_ETM4,
        .host_is_at_el2 = unit->trcconfigr & CT_CONFIG_VMIDS,
    };
    config->exception_return_is_p0 = unit->profile == CT_CORE_M;
    config->transaction_start_is_p0 = !(unit->trcidr0 >> 30 & 1);
    return true;
}

static void free_state(void *memory)
{
    struct state *state = memory;
    ct_backlog_free(&state->backlog);
    free(state->delays.for_time.elements.items);
    free(state->delays.for_place.elements.items);
}

static bool copy_state(void *destination, const void *source)
{
    struct state *to = destination;
    const struct state *from = source;
    struct ct_backlog own = to->backlog;
    struct ct_delays delays = to->delays; /* none waits at a sync */
    *to = *from;
    to->backlog = own;
    to->delays = delays;
    return ct_backlog_copy(&to->backlog, &from->backlog);
}

static bool states_agree(const void *left, const void *right)
{
    const struct state *a = left, *b = right;
    return a->sync == b->sync && a->discarded == b->discarded &&
           !memcmp(&a->history, &b->history, sizeof a->history) && ct_packets_agree(&a->held, &b->held) &&
           ct_backlogs_agree(&a->backlog, &b->backlog) && ct_flow_states_agree(&a->flow, &b->flow);
}

static void follow_committed(const struct etm4 *decoder)
{
    if (decoder->config->format.max_speculation)
        ct_follow_backlog(&decoder->flow, decoder->bulk, &decoder->state->backlog);
}

/* Follows all that is committed, and drops the rest. */
static void discard(const struct etm4 *decoder)
{
    struct ct_backlog *backlog = &decoder->state->backlog;
    ct_backlog_cancel(backlog, backlog->end - backlog->committed);
    follow_committed(decoder);
    ct_delay_end(&decoder->flow);
}

/* The same, and then waits for the next A-sync. */
static void interrupt(const struct etm4 *decoder)
{
    discard(decoder);
    ct_flow_lose(&decoder->flow, true);
    decoder->state->held = (struct ct_packet){0};
    decoder->state->sync = SEEKING_ASYNC;
}

static void lose_sync(const struct etm4 *decoder, enum ct_gap_cause cause)
{
    const struct ct_flow_state *flow = &decoder->state->flow;
    discard(decoder);
    ct_note_gap(decoder->recorder, cause, flow->position == CT_POSITION_KNOWN ? flow->address & ~1ULL : 0);
    interrupt(decoder);
}

/* Passes ELEMENT, which is WEIGHT P0 elements, to the flow when it is committed. */
static bool submit(const struct etm4 *decoder, const struct ct_packet *element, uint32_t weight)
{
    enum { MOST_ELEMENTS = 2 * CT_MAX_WAITING };
    struct ct_backlog *backlog = &decoder->state->backlog;
    uint32_t limit = decoder->config->format.max_speculation;
    if (!limit) {
        ct_delay_element(&decoder->flow, element);
        return true;
    }
    decoder->recorder->walker->failed |= !ct_backlog_add(backlog, element, weight, limit);
    if (backlog->elements.count - backlog->first > MOST_ELEMENTS)
        follow_committed(decoder);
    return backlog->elements.count - backlog->first <= MOST_ELEMENTS;
}

static bool complete_held(const struct etm4 *decoder, const struct ct_packet *packet)
{
    struct ct_packet *held = &decoder->state->held;
    if (packet->has_context) {
        held->context = packet->context;
        held->has_context = true;
    }
    if (!packet->has_address)
        return true;
    struct ct_packet element = *held;
    element.value = packet->value;
    element.has_address = true;
    *held = (struct ct_packet){0};
    return submit(decoder, &element, 1);
}

static bool take_cancel(const struct etm4 *decoder, const struct ct_packet *packet)
{
    struct ct_backlog *backlog = &decoder->state->backlog;
    struct ct_packet atoms = {.kind = CT_PACKET_ATOMS, .atoms = packet->atoms};
    return (packet->atoms == CT_NO_ATOMS || submit(decoder, &atoms, ct_atom_count(packet->atoms))) &&
           ct_backlog_cancel(backlog, packet->count) &&
           (!packet->mispredict || ct_backlog_mispredict(backlog));
}

/* False if the packet cannot come here. */
static bool take_packet(const struct etm4 *decoder, const struct ct_packet *packet)
{
    const struct config *config = decoder->config;
    struct state *state = decoder->state;
    bool holds = state->held.kind != CT_PACKET_BAD;
    switch ((enum ct_packet_kind)packet->kind) {
    case CT_PACKET_ATOMS:
        return !holds && submit(decoder, packet, ct_atom_count(packet->atoms));
    case CT_PACKET_ADDRESS:
    case CT_PACKET_CONTEXT:
        return holds ? complete_held(decoder, packet) : submit(decoder, packet, 0);
    case CT_PACKET_EXCEPTION:
    case CT_PACKET_Q:
    case CT_PACKET_SOURCE_ADDRESS:
        if (!packet->has_address)
            state->held = *packet;
        return !holds && (!packet->has_address || submit(decoder, packet, 1));
    case CT_PACKET_RESET:
    case CT_PACKET_FUNCTION_RETURN:
        return submit(decoder, packet, 1);
    case CT_PACKET_EXCEPTION_RETURN:
        return submit(decoder, packet, config->exception_return_is_p0);
    case CT_PACKET_TRANSACTION_START:
        return submit(decoder, packet, config->transaction_start_is_p0);
    case CT_PACKET_CYCLE_COUNT:
        return submit(decoder, packet, 0) &&
               (!config->format.max_speculation || ct_backlog_commit(&state->backlog, packet->count));
    case CT_PACKET_COMMIT:
        return ct_backlog_commit(&state->backlog, packet->count);
    case CT_PACKET_CANCEL:
        return take_cancel(decoder, packet);
    case CT_PACKET_TRACE_INFO:
    case CT_PACKET_TRACE_ON:
    case CT_PACKET_TIMESTAMP:
    case CT_PACKET_TIMESTAMP_MARKER:
    case CT_PACKET_TRANSACTION_FAILURE:
        return submit(decoder, packet, 0);
    case CT_PACKET_OVERFLOW:
        lose_sync(decoder, CT_GAP_OVERFLOW);
        return true;
    case CT_PACKET_DISCARD:
        interrupt(decoder);
        state->discarded = true;
        return true;
    case CT_PACKET_INCOMPLETE:
        decoder->recorder->undecoded_bytes += packet->size;
        return true;
    case CT_PACKET_PADDING:
    case CT_PACKET_ASYNC:
    case CT_PACKET_TRANSACTION_COMMIT:
    case CT_PACKET_IGNORE:
    case CT_PACKET_EVENT:
    case CT_PACKET_INSTRUMENTATION:
        return true;
    case CT_PACKET_BAD:
        break;
    }
    return false;
}

/* Packets between the A-sync and the Trace Info belong to what came before. */
static bool take_early_packet(const struct etm4 *decoder, const struct ct_packet *packet)
{
    if (packet->kind == CT_PACKET_OVERFLOW)
        ct_note_gap(decoder->recorder, CT_GAP_OVERFLOW, 0);
    if (packet->kind != CT_PACKET_TRACE_INFO)
        return packet->kind != CT_PACKET_BAD;
    decoder->state->sync = IN_SYNC;
    if (decoder->state->discarded)
        ct_note_trace_on(decoder->recorder);
    decoder->state->discarded = false;
    struct ct_packet unseen = {.kind = CT_PACKET_IGNORE};
    return submit(decoder, &unseen, CT_MIN(packet->count, decoder->config->format.max_speculation)) &&
           submit(decoder, packet, 0);
}

static size_t seek_async(const struct etm4 *decoder, size_t at, size_t stop)
{
    size_t span = CT_MIN(decoder->size, stop + CT_ASYNC_SIZE - 1) - at;
    size_t found = CT_MIN(at + ct_find_async(decoder->bytes + at, span, CT_ASYNC_SIZE), stop);
    decoder->recorder->undecoded_bytes += ct_count_unpadded(decoder->bytes + at, found - at);
    if (found < stop)
        decoder->state->sync = SEEKING_TRACE_INFO;
    return found;
}

static size_t decode_packet(const struct etm4 *decoder, size_t at)
{
    struct state *state = decoder->state;
    struct ct_packet packet;
    ct_packet_read(&decoder->config->format, &state->history, decoder->bytes + at, decoder->size - at,
                   &packet);
    if (!(state->sync == IN_SYNC ? take_packet : take_early_packet)(decoder, &packet))
        lose_sync(decoder, CT_GAP_BAD_PACKET);
    return at + packet.size;
}

/* Adds the phrases from AT on to the backlog, and returns where they end. */
static size_t add_window(const struct etm4 *decoder, size_t at)
{
    struct ct_phrase_parser *parser = &decoder->bulk->parser;
    struct state *state = decoder->state;
    size_t end = parser->reader->find(parser, at), phrase = 0, aside = 0;
    const uint64_t *targets = parser->reader->read(parser, &state->history, true);
    uint32_t added = 0, limit = decoder->config->format.max_speculation;
    parser->phrases[parser->target_count] = parser->asides[parser->aside_count] =
        (struct ct_hop){(uint16_t)parser->atom_count, UINT16_MAX};
    for (bool goes_on = true; goes_on;) {
        bool is_phrase = parser->phrases[phrase].offset < parser->asides[aside].offset;
        const struct ct_hop *hop = is_phrase ? &parser->phrases[phrase] : &parser->asides[aside++];
        decoder->recorder->walker->failed |=
            !ct_backlog_add_atoms(&state->backlog, ct_phrases_bits(parser), added, hop->atoms,
                                  is_phrase ? &targets[phrase++] : NULL, limit);
        added = hop->atoms;
        goes_on = hop->offset != UINT16_MAX;
        if (is_phrase || !goes_on)
            continue;
        size_t next = decode_packet(decoder, (size_t)(ct_hop_packet(parser, hop) - decoder->bytes));
        if (state->sync != IN_SYNC)
            return next;
    }
    follow_committed(decoder);
    return end;
}

static size_t decode(const struct ct_decoder *untyped, size_t at, size_t stop)
{
    struct etm4 decoder = typed(untyped);
    struct state *state = decoder.state;
    ct_phrases_start(&decoder.bulk->parser, &decoder.config->format, decoder.bytes, stop);
    for (size_t careful = 0; at < stop && !ct_recorder_failed(decoder.recorder);) {
        size_t start = at;
        if (state->sync == SEEKING_ASYNC) {
            at = seek_async(&decoder, at, stop);
            continue;
        }
        if (state->sync == IN_SYNC && state->held.kind == CT_PACKET_BAD && at >= careful &&
            decoder.bytes[at] >= CT_FIRST_ATOM_HEADER)
            at = decoder.config->format.max_speculation
                     ? add_window(&decoder, at)
                     : ct_follow_window(&decoder.flow, decoder.bulk, &state->history, at, &careful);
        if (at == start)
            at = decode_packet(&decoder, at);
    }
    follow_committed(&decoder);
    return at;
}

static bool take_towards_sync(const void *context, size_t *at, size_t stop)
{
    const struct etm4 *decoder = context;
    *at =
        decoder->state->sync == SEEKING_ASYNC ? seek_async(decoder, *at, stop) : decode_packet(decoder, *at);
    follow_committed(decoder);
    return !ct_flow_needs_care(&decoder->flow);
}

static size_t find_sync(const struct ct_decoder *untyped, size_t stop)
{
    struct etm4 decoder = typed(untyped);
    return ct_flow_find_sync(&decoder.flow, stop, take_towards_sync, &decoder);
}

static void flush(const struct ct_decoder *untyped)
{
    struct etm4 decoder = typed(untyped);
    interrupt(&decoder);
}

const struct ct_decoder_methods ct_etm4_decoder = {
    .config_size = sizeof(struct config),
    .state_size = sizeof(struct state),
    .scratch_size = sizeof(struct ct_bulk),
    .configure = configure,
    .find_sync = find_sync,
    .states_agree = states_agree,
    .copy_state = copy_state,
    .decode = decode,
    .flush = flush,
    .free_state = free_state,
};
