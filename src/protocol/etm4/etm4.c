#include "protocol/etm4/etm4.h"

#include "protocol/etm4/phrases.h"

bool ct_etm4_configure(struct ct_etm4_config *config, const struct ct_trace_unit *unit, bool lenient,
                       struct ct_error *error)
{
    if (unit->trcconfigr & (CT_CONFIG_LOADS_AND_STORES | CT_CONFIG_CONDITIONALS))
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "CPU %d traced loads, stores or conditional instructions (TRCCONFIGR is %#x), and only "
            "branch trace can be decoded; record again with its INSTP0 and COND fields clear",
            unit->cpu, unit->trcconfigr);
    ct_packet_format_init(&config->format, unit);
    bool marks_waits = unit->trcidr2 >> 31 && config->format.version >= 0x43;
    config->rules = (struct ct_flow_rules){
        .scan = CT_BARRIERS_ARE_WAYPOINTS | (marks_waits ? CT_WAITS_ARE_WAYPOINTS : 0) |
                (lenient ? CT_UNDEFINED_RUNS : 0),
        .return_stack = unit->trcconfigr & CT_CONFIG_RETURN_STACK,
        .branch_broadcast = unit->trcconfigr & CT_CONFIG_BROADCAST,
        .m_profile = unit->profile == CT_CORE_M,
        .marks_exception_returns = unit->protocol == CT_PROTOCOL_ETM4,
    };
    config->keeps_backlog = config->format.max_speculation || config->rules.return_stack;
    config->exception_return_is_p0 = unit->profile == CT_CORE_M && unit->architecture == 7;
    config->transaction_start_is_p0 = !(unit->trcidr0 >> 30 & 1);
    return true;
}

void ct_etm4_reset(struct ct_etm4_state *state)
{
    ct_backlog_empty(&state->backlog);
    *state = (struct ct_etm4_state){.backlog = state->backlog};
}

void ct_etm4_free(struct ct_etm4_state *state)
{
    ct_backlog_free(&state->backlog);
    *state = (struct ct_etm4_state){0};
}

bool ct_etm4_copy(struct ct_etm4_state *to, const struct ct_etm4_state *from)
{
    struct ct_backlog own = to->backlog;
    *to = *from;
    to->backlog = own;
    return ct_backlog_copy(&to->backlog, &from->backlog);
}

bool ct_etm4_states_agree(const struct ct_etm4_state *a, const struct ct_etm4_state *b)
{
    return a->sync == b->sync && a->discarded == b->discarded &&
           !memcmp(&a->history, &b->history, sizeof a->history) && ct_packets_agree(&a->held, &b->held) &&
           ct_backlogs_agree(&a->backlog, &b->backlog) && ct_flow_states_agree(&a->flow, &b->flow);
}

static struct ct_flow flow_of(const struct ct_etm4 *decoder)
{
    return (struct ct_flow){&decoder->config->rules, &decoder->state->flow, decoder->recorder};
}

void ct_etm4_discard(const struct ct_etm4 *decoder)
{
    struct ct_flow flow = flow_of(decoder);
    struct ct_backlog *backlog = &decoder->state->backlog;
    ct_backlog_cancel(backlog, backlog->end - backlog->committed);
    ct_follow_backlog(&flow, backlog, true);
}

void ct_etm4_interrupt(const struct ct_etm4 *decoder)
{
    struct ct_flow flow = flow_of(decoder);
    ct_etm4_discard(decoder);
    ct_flow_lose(&flow, true);
    decoder->state->held = (struct ct_packet){0};
    decoder->state->sync = CT_SEEKING_ASYNC;
}

static void lose_sync(const struct ct_etm4 *decoder, enum ct_gap_cause cause)
{
    const struct ct_flow_state *flow = &decoder->state->flow;
    ct_etm4_discard(decoder);
    ct_note_gap(decoder->recorder, cause, flow->position == CT_POSITION_KNOWN ? flow->address & ~1ULL : 0);
    ct_etm4_interrupt(decoder);
}

/* Passes ELEMENT, which is WEIGHT P0 elements, to the flow when it is committed. */
static bool submit(const struct ct_etm4 *decoder, const struct ct_flow *flow, const struct ct_packet *element,
                   uint32_t weight)
{
    struct ct_backlog *backlog = &decoder->state->backlog;
    if (!decoder->config->keeps_backlog) {
        ct_flow_element(flow, element);
        return true;
    }
    uint32_t limit = decoder->config->format.max_speculation;
    decoder->recorder->failed |= !ct_backlog_add(backlog, element, weight, limit);
    if (element->kind == CT_PACKET_ATOMS)
        return true;
    ct_follow_backlog(flow, backlog, false);
    return backlog->elements.count - backlog->first <= 2 * (size_t)CT_MAX_WAITING;
}

static bool complete_held(const struct ct_etm4 *decoder, const struct ct_flow *flow,
                          const struct ct_packet *packet)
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
    return submit(decoder, flow, &element, 1);
}

static bool take_cancel(const struct ct_etm4 *decoder, const struct ct_flow *flow,
                        const struct ct_packet *packet)
{
    struct ct_backlog *backlog = &decoder->state->backlog;
    struct ct_packet atoms = {.kind = CT_PACKET_ATOMS, .atoms = packet->atoms};
    return (packet->atoms == CT_NO_ATOMS || submit(decoder, flow, &atoms, ct_atom_count(packet->atoms))) &&
           ct_backlog_cancel(backlog, packet->count) &&
           (!packet->mispredict || ct_backlog_mispredict(backlog));
}

/* False if the packet cannot come here. */
static bool take_packet(const struct ct_etm4 *decoder, const struct ct_flow *flow,
                        const struct ct_packet *packet)
{
    const struct ct_etm4_config *config = decoder->config;
    struct ct_etm4_state *state = decoder->state;
    bool holds = state->held.kind != CT_PACKET_BAD;
    switch ((enum ct_packet_kind)packet->kind) {
    case CT_PACKET_ATOMS:
        return !holds && submit(decoder, flow, packet, ct_atom_count(packet->atoms));
    case CT_PACKET_ADDRESS:
    case CT_PACKET_CONTEXT:
        return holds ? complete_held(decoder, flow, packet) : submit(decoder, flow, packet, 0);
    case CT_PACKET_EXCEPTION:
    case CT_PACKET_Q:
    case CT_PACKET_SOURCE_ADDRESS:
        if (!packet->has_address)
            state->held = *packet;
        return !holds && (!packet->has_address || submit(decoder, flow, packet, 1));
    case CT_PACKET_RESET:
    case CT_PACKET_FUNCTION_RETURN:
        return submit(decoder, flow, packet, 1);
    case CT_PACKET_EXCEPTION_RETURN:
        return submit(decoder, flow, packet, config->exception_return_is_p0);
    case CT_PACKET_TRANSACTION_START:
        return submit(decoder, flow, packet, config->transaction_start_is_p0);
    case CT_PACKET_CYCLE_COUNT:
        decoder->recorder->track->cycles += packet->value;
        return (!decoder->recorder->settings->marks_cycles || submit(decoder, flow, packet, 0)) &&
               (!config->format.max_speculation || ct_backlog_commit(&state->backlog, packet->count));
    case CT_PACKET_COMMIT:
        return ct_backlog_commit(&state->backlog, packet->count);
    case CT_PACKET_CANCEL:
        return take_cancel(decoder, flow, packet);
    case CT_PACKET_TRACE_INFO:
    case CT_PACKET_TRACE_ON:
    case CT_PACKET_TIMESTAMP:
    case CT_PACKET_TIMESTAMP_MARKER:
    case CT_PACKET_TRANSACTION_FAILURE:
        return submit(decoder, flow, packet, 0);
    case CT_PACKET_OVERFLOW:
        lose_sync(decoder, CT_GAP_OVERFLOW);
        return true;
    case CT_PACKET_DISCARD:
        ct_etm4_interrupt(decoder);
        state->discarded = true;
        return true;
    case CT_PACKET_INCOMPLETE:
        decoder->recorder->track->undecoded_bytes += packet->size;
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
static bool take_early_packet(const struct ct_etm4 *decoder, const struct ct_flow *flow,
                              const struct ct_packet *packet)
{
    if (packet->kind == CT_PACKET_OVERFLOW)
        ct_note_gap(decoder->recorder, CT_GAP_OVERFLOW, 0);
    if (packet->kind != CT_PACKET_TRACE_INFO)
        return packet->kind != CT_PACKET_BAD;
    decoder->state->sync = CT_IN_SYNC;
    if (decoder->state->discarded)
        ct_note_trace_on(decoder->recorder);
    decoder->state->discarded = false;
    struct ct_packet unseen = {.kind = CT_PACKET_IGNORE};
    return submit(decoder, flow, &unseen, CT_MIN(packet->count, decoder->config->format.max_speculation)) &&
           submit(decoder, flow, packet, 0);
}

static size_t seek_async(const struct ct_etm4 *decoder, size_t at, size_t stop)
{
    size_t span = CT_MIN(decoder->size, stop + CT_ASYNC_SIZE - 1) - at;
    size_t found = CT_MIN(at + ct_find_async(decoder->bytes + at, span), stop);
    decoder->recorder->track->undecoded_bytes += ct_count_unpadded(decoder->bytes + at, found - at);
    if (found < stop)
        decoder->state->sync = CT_SEEKING_TRACE_INFO;
    return found;
}

static size_t decode_packet(const struct ct_etm4 *decoder, const struct ct_flow *flow, size_t at)
{
    struct ct_etm4_state *state = decoder->state;
    struct ct_packet packet;
    ct_packet_read(&decoder->config->format, &state->history, decoder->bytes + at, decoder->size - at,
                   &packet);
    if (!(state->sync == CT_IN_SYNC ? take_packet : take_early_packet)(decoder, flow, &packet))
        lose_sync(decoder, CT_GAP_BAD_PACKET);
    return at + packet.size;
}

/* Takes the phrases at AT, if there are any and nothing needs care. */
static size_t take_phrases(const struct ct_etm4 *decoder, const struct ct_flow *flow,
                           struct ct_phrase_parser *parser, size_t at)
{
    struct ct_etm4_state *state = decoder->state;
    enum { WORTH_FOLLOWING = 1024 };
    const struct ct_etm4_config *config = decoder->config;
    while (state->sync == CT_IN_SYNC && state->held.kind == CT_PACKET_BAD &&
           (config->keeps_backlog || ct_flow_is_plain(&state->flow)) && ct_phrases_find(parser, at)) {
        const struct ct_phrase *end =
            config->keeps_backlog
                ? ct_backlog_add_phrases(&state->backlog, parser, config->format.max_speculation)
                : ct_follow_phrases(flow, parser->next, parser->last);
        if (!end) {
            decoder->recorder->failed = true;
            break;
        }
        at = ct_phrases_take(parser, end);
        if (state->backlog.committed - state->backlog.followed > WORTH_FOLLOWING)
            ct_follow_backlog(flow, &state->backlog, false);
        if (end != parser->last)
            break;
    }
    return at;
}

size_t ct_etm4_decode(const struct ct_etm4 *decoder, size_t at, size_t stop)
{
    struct ct_flow flow = flow_of(decoder);
    struct ct_backlog *backlog = &decoder->state->backlog;
    struct ct_phrase_parser parser;
    ct_phrases_start(&parser, &decoder->config->format, decoder->bytes,
                     CT_MIN(stop, decoder->size - CT_MIN(decoder->size, CT_PHRASE_MAX_SIZE)),
                     &decoder->state->history);
    while (at < stop && !decoder->recorder->failed) {
        if (decoder->state->sync == CT_SEEKING_ASYNC) {
            at = seek_async(decoder, at, stop);
            continue;
        }
        at = take_phrases(decoder, &flow, &parser, at);
        if (at < stop)
            at = decode_packet(decoder, &flow, at);
    }
    ct_follow_backlog(&flow, backlog, false);
    decoder->recorder->failed |= *decoder->recorder->graph && (*decoder->recorder->graph)->failed;
    return at;
}

size_t ct_etm4_settle(const struct ct_etm4 *decoder, size_t stop)
{
    struct ct_etm4_state *state = decoder->state;
    struct ct_flow flow = flow_of(decoder);
    bool needs_time = decoder->recorder->settings->has_clock;
    state->flow.core.started = true;
    for (size_t at = 0; at < stop && !decoder->recorder->failed;) {
        at = state->sync == CT_SEEKING_ASYNC ? seek_async(decoder, at, stop)
                                             : decode_packet(decoder, &flow, at);
        ct_follow_backlog(&flow, &state->backlog, false);
        if (state->flow.position == CT_POSITION_KNOWN && state->flow.core.has_context &&
            (state->flow.core.has_timestamp || !needs_time) && at <= stop)
            return at;
    }
    return SIZE_MAX;
}
