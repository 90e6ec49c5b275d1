#include "protocol/etm3/etm3.h"

#include "flow/exception.h"
#include "protocol/async.h"
#include "protocol/etm3/bulk.h"
#include "protocol/frames/frames.h"
#include "protocol/trial.h"

/* Where Linux keeps routines that run as user code, above the kernel. */
#define USER_HELPERS 0xffff0f00U

struct config {
    struct ct_etm3_format format;
    struct ct_flow_rules rules;
};

struct state {
    enum { SEEKING_ASYNC, SEEKING_ISYNC, IN_SYNC } sync;
    struct ct_etm3_history history;
    struct ct_etm3_held held;
    uint64_t held_timestamp; /* one that came after the held atom, or 0 */
    struct ct_flow_state flow;
};

/* A ct_decoder with its types. */
struct etm3 {
    const struct ct_decoder *untyped;
    const struct ct_etm3_format *format;
    struct state *state;
    struct ct_etm3_bulk *bulk;
    struct ct_recorder *recorder;
    struct ct_flow flow;
    const uint8_t *bytes;
    size_t size;
    uint32_t kernel_start; /* USER_HELPERS if there is no kernel */
};

/* These protocols have no exception level, so the address tells Linux from a process. They are parted at a
 * multiple of 16 MB. */
static uint32_t kernel_start(const struct ct_decode_settings *settings)
{
    const struct ct_mapping *lowest =
        ct_is_bare_metal(settings->capture)
            ? NULL
            : ct_space_code_within(ct_machine_kernel(settings->machine, false), 0, UINT32_MAX);
    return lowest && lowest->start >> 24 ? (uint32_t)lowest->start & 0xff000000 : USER_HELPERS;
}

static struct etm3 typed(const struct ct_decoder *decoder)
{
    const struct config *config = decoder->config;
    struct state *state = decoder->state;
    return (struct etm3){
        decoder,          &config->format,   state,
        decoder->scratch, decoder->recorder, {&config->rules, &state->flow, decoder->recorder, NULL},
        decoder->bytes,   decoder->size,     kernel_start(decoder->recorder->settings)};
}

static bool configure(void *memory, const struct ct_trace_unit *unit, struct ct_error *error)
{
    enum { DATA_TRACE = 3 << 2 | 1 << 20, RETURN_STACK = 1 << 29, MARKS_MEMORY_BARRIERS = 1 << 24 };
    struct config *config = memory;
    bool is_ptm = unit->protocol == CT_PROTOCOL_PTM;
    if (!is_ptm && unit->etmcr & DATA_TRACE)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "CPU %d has data trace (ETMCR is %#x), and only instruction trace can be decoded; "
                       "record again with bits 2, 3 and 20 of ETMCR clear",
                       unit->cpu, unit->etmcr);
    ct_etm3_format_init(&config->format, unit);
    unsigned waypoints = CT_BARRIERS_ARE_WAYPOINTS |
                         (unit->etmccer & MARKS_MEMORY_BARRIERS ? CT_MEMORY_BARRIERS_ARE_WAYPOINTS : 0);
    config->rules = (struct ct_flow_rules){
        .take_target = ct_flow_address,
        .scan = is_ptm ? waypoints : CT_ATOM_PER_INSTRUCTION,
        .return_stack = is_ptm && unit->etmcr & RETURN_STACK,
        .pops_before_calls = true,
        .m_profile = unit->profile == CT_CORE_M,
        .marks_exception_returns = unit->profile == CT_CORE_M,
    };
    return true;
}

static void free_state(void *state)
{
    (void)state;
}

static bool copy_state(void *to, const void *from)
{
    *(struct state *)to = *(const struct state *)from;
    return true;
}

static bool states_agree(const void *left, const void *right)
{
    const struct state *a = left, *b = right;
    return a->sync == b->sync && !memcmp(&a->history, &b->history, sizeof a->history) &&
           !memcmp(&a->held, &b->held, sizeof a->held) && a->held_timestamp == b->held_timestamp &&
           ct_flow_states_agree(&a->flow, &b->flow);
}

/* Nothing can cancel the held atom any more. */
static void release(const struct etm3 *decoder)
{
    struct state *state = decoder->state;
    ct_flow_atoms(&decoder->flow, state->held.atom);
    ct_note_cycles(decoder->recorder, state->held.cycles);
    if (state->held_timestamp)
        ct_note_timestamp(decoder->recorder, state->held_timestamp);
    state->held.atom = state->held.cycles = state->held_timestamp = 0;
}

/* Follows what is held, and then waits for the next A-sync. */
static void interrupt(const struct etm3 *decoder)
{
    release(decoder);
    ct_note_cycles(decoder->recorder, decoder->state->held.waits);
    decoder->state->held.waits = 0;
    ct_flow_lose(&decoder->flow, true);
    decoder->state->sync = SEEKING_ASYNC;
}

static void lose_sync(const struct etm3 *decoder)
{
    const struct ct_flow_state *flow = &decoder->state->flow;
    release(decoder);
    ct_note_gap(decoder->recorder, CT_GAP_BAD_PACKET,
                flow->position == CT_POSITION_KNOWN ? flow->address & ~1ULL : 0);
    interrupt(decoder);
}

static void note_context(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    struct ct_context context = decoder->recorder->core->context;
    if (packet->kind != CT_ETM3_CONTEXT_ID)
        context.level = packet->address >= decoder->kernel_start && packet->address < USER_HELPERS;
    if (packet->has_security)
        context.security = packet->is_non_secure ? CT_NON_SECURE : CT_SECURE;
    if (packet->kind != CT_ETM3_BRANCH && decoder->format->id_size) {
        context.thread = (int32_t)packet->value;
        context.names_thread = true;
    }
    ct_note_context(decoder->recorder, context);
}

static void go_to(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    note_context(decoder, packet);
    ct_flow_address(&decoder->flow, packet->address);
    if (packet->is_jazelle)
        ct_flow_gap(&decoder->flow, CT_GAP_UNTRACED);
}

static void take_isync(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    struct state *state = decoder->state;
    release(decoder);
    if (packet->reason != CT_ETM3_PERIODIC || state->sync != IN_SYNC) {
        if (packet->reason != CT_ETM3_OVERFLOW)
            ct_note_trace_on(decoder->recorder);
        ct_flow_lose(&decoder->flow, false);
    }
    state->sync = IN_SYNC;
    go_to(decoder, packet);
    if (packet->reason == CT_ETM3_OVERFLOW)
        ct_note_gap(decoder->recorder, CT_GAP_OVERFLOW, 0);
    ct_flow_empty_returns(&state->flow);
    ct_note_cycles(decoder->recorder, state->held.waits + packet->cycles);
    state->held.waits = 0;
    ct_note_sync(decoder->recorder);
}

/* Execution was about to go on where the flow has got to. ETMv3 does not give the target of an indirect
 * branch that an exception follows at once. */
static void take_exception(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    struct ct_flow_state *flow = &decoder->state->flow;
    if (decoder->format->is_ptm)
        ct_flow_settle(&decoder->flow);
    ct_flow_note_exception(&decoder->flow, packet->exception, ct_arm_exception_kind(packet->exception),
                           flow->position == CT_POSITION_KNOWN ? &flow->address : NULL);
    flow->position = CT_POSITION_LOST;
    if (!ct_is_debug_halt(packet->exception))
        go_to(decoder, packet);
}

static void take_branch(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    struct state *state = decoder->state;
    state->held.atom = packet->cancels ? 0 : state->held.atom;
    release(decoder);
    if (!packet->is_exception && decoder->format->is_ptm)
        ct_flow_atoms(&decoder->flow, 0x3);
    ct_note_cycles(decoder->recorder, packet->cycles);
    (packet->is_exception ? take_exception : go_to)(decoder, packet);
}

/* An undefined instruction has one too, but did not run. */
static void take_waypoint(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    if (!ct_flow_settle(&decoder->flow))
        return;
    struct ct_instruction last = {.size = 2};
    ct_instruction_at(ct_recorder_locate(decoder->recorder), packet->address & 1 ? CT_ISA_T32 : CT_ISA_A32,
                      packet->address & ~1U, &last);
    ct_flow_run_up_to(&decoder->flow, packet->address + (last.class == CT_UNDEFINED ? 0U : last.size));
}

static void take_packet(const struct etm3 *decoder, const struct ct_etm3_packet *packet)
{
    struct state *state = decoder->state;
    switch (packet->kind) {
    case CT_ETM3_BRANCH:
        take_branch(decoder, packet);
        break;
    case CT_ETM3_WAYPOINT:
        take_waypoint(decoder, packet);
        break;
    case CT_ETM3_CYCLES:
        state->held.waits += packet->cycles;
        break;
    case CT_ETM3_CONTEXT_ID:
        release(decoder);
        note_context(decoder, packet);
        break;
    case CT_ETM3_TIMESTAMP:
        ct_note_cycles(decoder->recorder, packet->cycles);
        if (state->held.atom)
            state->held_timestamp = decoder->recorder->settings->has_clock ? packet->value : 0;
        else
            ct_note_timestamp(decoder->recorder, packet->value);
        break;
    case CT_ETM3_EXCEPTION_EXIT:
        /* The other profiles have instructions for it, which can still be cancelled. */
        if (decoder->format->m_profile) {
            release(decoder);
            ct_note_event(decoder->recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION_RETURN});
        }
        break;
    default:
        break;
    }
}

static size_t seek_async(const struct etm3 *decoder, size_t at, size_t stop)
{
    size_t span = CT_MIN(decoder->size, stop + CT_ETM3_ASYNC_SIZE - 1) - at;
    size_t found = CT_MIN(at + ct_find_async(decoder->bytes + at, span, CT_ETM3_ASYNC_SIZE), stop);
    decoder->recorder->undecoded_bytes += ct_count_unpadded(decoder->bytes + at, found - at);
    if (found < stop)
        decoder->state->sync = SEEKING_ISYNC;
    return found;
}

static size_t decode(const struct ct_decoder *untyped, size_t at, size_t stop);

/* Any address ends a mismatch here, so wrong code has many. */
static void try_sync(const struct etm3 *decoder, size_t end)
{
    struct state copy = *decoder->state;
    if (ct_passes_trial(decoder->untyped, (struct ct_trial){decode, &copy, end, .last_mismatches = 2}))
        return;
    ct_flow_gap(&decoder->flow, CT_GAP_MISMATCH);
    decoder->state->sync = SEEKING_ISYNC;
}

static size_t decode_packet(const struct etm3 *decoder, size_t at)
{
    struct state *state = decoder->state;
    struct ct_etm3_packet packet;
    ct_etm3_read(decoder->format, &state->history, decoder->bytes + at, decoder->size - at, &packet);
    /* Threads that begin in the middle then need not wait for a timestamp. */
    if (!decoder->recorder->settings->has_clock)
        state->history.timestamp = 0;
    bool is_early = state->sync != IN_SYNC && (packet.kind == CT_ETM3_ATOMS || packet.kind == CT_ETM3_BRANCH);
    if (is_early || packet.kind == CT_ETM3_BAD || packet.kind == CT_ETM3_INCOMPLETE)
        decoder->recorder->undecoded_bytes += ct_count_unpadded(decoder->bytes + at, packet.size);
    if (packet.kind == CT_ETM3_BAD)
        lose_sync(decoder);
    else if (packet.kind == CT_ETM3_ISYNC)
        take_isync(decoder, &packet);
    else if (state->sync == IN_SYNC)
        take_packet(decoder, &packet);
    if (packet.kind == CT_ETM3_ISYNC && ct_needs_trial(decoder->recorder))
        try_sync(decoder, at + packet.size);
    return at + packet.size;
}

static size_t follow_window(const struct etm3 *decoder, size_t at, size_t stop)
{
    struct state *state = decoder->state;
    bool has_kernel = decoder->kernel_start < USER_HELPERS,
         in_kernel = decoder->recorder->core->context.level;
    struct ct_etm3_window window = {
        decoder->format,
        &state->history,
        &state->held,
        decoder->bytes + at,
        decoder->bytes + stop,
        decoder->bytes + decoder->size,
        in_kernel ? decoder->kernel_start : 0,
        in_kernel    ? USER_HELPERS - 1
        : has_kernel ? decoder->kernel_start - 1
                     : UINT32_MAX,
    };
    if (state->held_timestamp && decoder->format->headers[*window.start].atom_count)
        release(decoder);
    /* While a timestamp is held, packets come one at a time, so that none passes it. */
    if (state->held_timestamp && *window.start & 1)
        return at;
    window.stop = state->held_timestamp ? window.start + 1 : window.stop;
    return at + ct_etm3_follow_window(&decoder->flow, decoder->bulk, &window);
}

static size_t decode_some(const struct etm3 *decoder, size_t at, size_t stop)
{
    if (decoder->state->sync == SEEKING_ASYNC)
        return seek_async(decoder, at, stop);
    unsigned kind = decoder->format->headers[decoder->bytes[at]].kind;
    bool is_common = decoder->state->sync == IN_SYNC && (kind == CT_ETM3_ATOMS || kind == CT_ETM3_BRANCH);
    size_t next = is_common ? follow_window(decoder, at, stop) : at;
    return next > at ? next : decode_packet(decoder, at);
}

static size_t decode(const struct ct_decoder *untyped, size_t at, size_t stop)
{
    struct etm3 decoder = typed(untyped);
    while (at < stop && !ct_recorder_failed(decoder.recorder))
        at = decode_some(&decoder, at, stop);
    return at;
}

static bool take_towards_sync(const void *context, size_t *at, size_t stop)
{
    const struct etm3 *decoder = context;
    *at = decode_some(decoder, *at, stop);
    return true;
}

static size_t find_sync(const struct ct_decoder *untyped, size_t stop)
{
    struct etm3 decoder = typed(untyped);
    return ct_flow_find_sync(&decoder.flow, stop, take_towards_sync, &decoder);
}

static void flush(const struct ct_decoder *untyped)
{
    struct etm3 decoder = typed(untyped);
    interrupt(&decoder);
}

const struct ct_decoder_methods ct_etm3_decoder = {
    .config_size = sizeof(struct config),
    .state_size = sizeof(struct state),
    .scratch_size = sizeof(struct ct_etm3_bulk),
    .holds_trials = true,
    .configure = configure,
    .find_sync = find_sync,
    .states_agree = states_agree,
    .copy_state = copy_state,
    .decode = decode,
    .flush = flush,
    .free_state = free_state,
};
