#include "protocol/etm4/flow.h"

/* An M-profile exception that follows another directly has this in place of a return address. */
#define TAIL_CHAIN 0xfffffffeU

static uint64_t plain_address(const struct ct_flow *flow, uint64_t address)
{
    return address & ct_flow_address_mask(flow) & ~1ULL;
}

static void move_to(const struct ct_flow *flow, uint64_t address)
{
    flow->state->address = address;
    flow->state->position = CT_POSITION_KNOWN;
}

static void empty_returns(struct ct_flow_state *state)
{
    state->return_count = 0;
    state->missing_code = 0;
}

void ct_flow_lose(const struct ct_flow *flow, bool forget_context)
{
    ct_clue_end(flow->recorder->settings->clues, &flow->state->clue, CT_CLUE_BREAKS_OFF, 0);
    flow->state->position = CT_POSITION_LOST;
    empty_returns(flow->state);
    if (forget_context)
        flow->recorder->core->has_context = false;
}

/* The trace unit's return stack goes on changing while we are lost, so ours is emptied. */
static void lose_to_gap(const struct ct_flow *flow, enum ct_gap_cause cause)
{
    uint64_t address = plain_address(flow, flow->state->address);
    ct_note_gap(flow->recorder, cause, address);
    ct_flow_lose(flow, false);
    if (cause == CT_GAP_NO_CODE && flow->rules->return_stack)
        flow->state->missing_code = address;
}

/* A timestamp that comes with a sync is held for an element, in case a Trace On shows that it ends a pause.
 * What ran before the pause must not be spread up to it. */
static void note_timestamp(const struct ct_flow *flow, uint64_t timestamp)
{
    if (flow->state->is_syncing && flow->recorder->core->started)
        flow->state->held_timestamp = timestamp;
    else
        ct_note_timestamp(flow->recorder, timestamp);
}

static void release_timestamp(const struct ct_flow *flow)
{
    if (flow->state->held_timestamp)
        ct_note_timestamp(flow->recorder, flow->state->held_timestamp);
    flow->state->held_timestamp = 0;
}

static void follow_address(const struct ct_flow *flow, uint64_t address)
{
    struct ct_flow_state *state = flow->state;
    state->is_syncing = false;
    if (state->position == CT_POSITION_KNOWN && address == state->address)
        return;
    /* Branch broadcast exists for code that differs from its image, so there the trace wins. */
    if (state->position == CT_POSITION_KNOWN && flow->recorder->core->has_context &&
        !flow->rules->branch_broadcast && plain_address(flow, address) != plain_address(flow, state->address))
        lose_to_gap(flow, CT_GAP_MISMATCH);
    move_to(flow, address);
}

/* More execution has been traced, so no address is coming. False if the position is not known. */
static bool settle_position(const struct ct_flow *flow)
{
    struct ct_flow_state *state = flow->state;
    release_timestamp(flow);
    if (state->position == CT_POSITION_AWAITED && state->return_count) {
        move_to(flow, ct_flow_newest_return(state));
        ct_flow_pop_return(state);
    } else if (state->position == CT_POSITION_AWAITED && state->missing_code) {
        state->address = state->missing_code;
        lose_to_gap(flow, CT_GAP_NO_CODE);
    } else if (state->position == CT_POSITION_AWAITED) {
        lose_to_gap(flow, CT_GAP_MISMATCH);
        return false;
    }
    /* Without a context execution moves on unseen. */
    if (!flow->recorder->core->has_context)
        state->position = CT_POSITION_LOST;
    return state->position != CT_POSITION_LOST;
}

static void note_context(const struct ct_flow *flow, const struct ct_packet_context *traced)
{
    static const uint8_t states[2][2] = {{CT_SECURE, CT_NON_SECURE}, {CT_ROOT, CT_REALM}};
    struct ct_packet_context *known = &flow->state->context;
    if (traced->information & CT_CONTEXT_HAS_VMID)
        known->vmid = traced->vmid;
    if (traced->information & CT_CONTEXT_HAS_ID)
        known->id = traced->id;
    known->information =
        traced->information | (known->information & (CT_CONTEXT_HAS_VMID | CT_CONTEXT_HAS_ID));
    uint32_t bits = known->information;
    bool at_el2 = flow->rules->host_is_at_el2;
    ct_note_context(flow->recorder,
                    (struct ct_context){
                        .thread = (int32_t)(at_el2 ? known->vmid : known->id),
                        .names_thread = bits & (at_el2 ? CT_CONTEXT_HAS_VMID : CT_CONTEXT_HAS_ID),
                        .is_guest = at_el2 && (bits & CT_CONTEXT_EL) == 1,
                        .level = bits & CT_CONTEXT_EL,
                        .security = states[!!(bits & CT_CONTEXT_NSE)][!!(bits & CT_CONTEXT_NS)],
                    });
}

static void note_trouble(const struct ct_flow *flow, unsigned outcome)
{
    if (outcome & (CT_MISMATCH | CT_NO_CODE))
        lose_to_gap(flow, outcome & CT_MISMATCH ? CT_GAP_MISMATCH : CT_GAP_NO_CODE);
    else if (outcome & CT_LEAVES_EXCEPTION && !flow->rules->marks_exception_returns)
        ct_note_event(flow->recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION_RETURN});
}

/* Asks about the code where execution is, and goes where the answer leads. */
static const struct ct_path *advance(const struct ct_flow *flow, uint64_t question)
{
    struct ct_recorder *recorder = flow->recorder;
    const struct ct_path *path = ct_recorder_run(recorder, flow->state->address & ct_flow_address_mask(flow),
                                                 ct_flow_mode(flow), question);
    if (!path->range_count)
        return path;
    if (flow->rules->return_stack && !flow->state->is_syncing)
        ct_flow_push_returns(flow->state, &recorder->log->steps.items[recorder->log->steps.count - 1]);
    ct_flow_moved(flow);
    return path;
}

/* Asks QUESTION about the way straight on to ADDRESS, which may lead through several regions. */
static unsigned advance_to(const struct ct_flow *flow, uint64_t question, uint64_t address)
{
    for (;;) {
        uint64_t distance = plain_address(flow, address) - plain_address(flow, flow->state->address);
        if (!distance && question == CT_ASK_UNTIL)
            return CT_GOES_ON;
        if (distance > UINT32_MAX)
            return CT_MISMATCH;
        const struct ct_path *path = advance(flow, question | distance);
        if (path->outcome != CT_BREAKS_OFF || path->atoms_used)
            return path->outcome;
    }
}

unsigned ct_flow_step(const struct ct_flow *flow, uint64_t atoms)
{
    struct ct_clues *clues = flow->recorder->settings->clues;
    if (clues)
        ct_clue_extend(clues, &flow->state->clue, atoms);
    if (clues || !settle_position(flow))
        return ct_atom_count(atoms);
    const struct ct_path *path = advance(flow, atoms);
    note_trouble(flow, path->outcome);
    return path->atoms_used;
}

static void follow_atoms(const struct ct_flow *flow, uint64_t atoms)
{
    while (atoms > CT_NO_ATOMS)
        atoms >>= ct_flow_step(flow, atoms);
}

/* The source address says that a branch was taken even if the way to it is in doubt. */
static void follow_source_address(const struct ct_flow *flow, uint64_t address)
{
    if (settle_position(flow)) {
        unsigned outcome = advance_to(flow, CT_ASK_THROUGH, address);
        note_trouble(flow, outcome);
        if (!(outcome & CT_MISMATCH))
            return;
    }
    move_to(flow, address);
    follow_atoms(flow, 0x3);
}

static void follow_q(const struct ct_flow *flow, const struct ct_packet *q)
{
    bool is_known = settle_position(flow) && q->count && q->count <= CT_SCAN_MAX_INSTRUCTIONS;
    uint64_t distance = plain_address(flow, q->value) - plain_address(flow, flow->state->address);
    if (!is_known || !advance(flow, ct_ask_counted((uint16_t)q->count, distance))->range_count)
        lose_to_gap(flow, CT_GAP_UNTRACED);
    if (q->has_context)
        note_context(flow, &q->context);
    move_to(flow, q->value);
}

static enum ct_exception_kind exception_kind(const struct ct_flow_rules *rules, unsigned type)
{
    if (rules->m_profile) {
        enum { RESET = 1, NMI = 2, SVC = 11, PENDSV = 14, LAZY_FP = 25, LOCKUP = 26 };
        if (type == RESET || type == SVC)
            return type == RESET ? CT_EXCEPTION_RESET : CT_EXCEPTION_CALL;
        bool interrupts = type == NMI || (type >= PENDSV && type != LAZY_FP && type != LOCKUP);
        return interrupts ? CT_EXCEPTION_INTERRUPT : CT_EXCEPTION_FAULT;
    }
    enum { RESET, DEBUG_HALT, CALL, TRAP, SYSTEM_ERROR, BREAKPOINT = 6, WATCHPOINT, IRQ = 14, FIQ };
    switch (type) {
    case RESET:
        return CT_EXCEPTION_RESET;
    case CALL:
        return CT_EXCEPTION_CALL;
    case DEBUG_HALT:
    case SYSTEM_ERROR:
    case BREAKPOINT:
    case WATCHPOINT:
    case IRQ:
    case FIQ:
        return CT_EXCEPTION_INTERRUPT;
    default:
        return CT_EXCEPTION_FAULT;
    }
}

/* The instructions up to an exception's return address ran, though no atom covers them. */
static void run_up_to(const struct ct_flow *flow, uint64_t address)
{
    struct ct_flow_state *state = flow->state;
    if (!settle_position(flow))
        return;
    uint64_t from = plain_address(flow, state->address), to = plain_address(flow, address);
    if (from <= to || state->position != CT_POSITION_LEFT)
        note_trouble(flow, advance_to(flow, CT_ASK_UNTIL, address));
}

static void follow_exception(const struct ct_flow *flow, const struct ct_packet *exception)
{
    struct ct_flow_state *state = flow->state;
    bool returns = exception->has_address && !(flow->rules->m_profile && exception->value >= TAIL_CHAIN);
    if (exception->has_context)
        note_context(flow, &exception->context);
    if (returns && exception->at_target)
        follow_address(flow, exception->value);
    if (returns)
        run_up_to(flow, exception->value);
    uint64_t address = (returns ? exception->value : state->address) & ct_flow_address_mask(flow);
    bool aborts = exception->kind == CT_PACKET_TRANSACTION_FAILURE;
    ct_note_event(
        flow->recorder,
        (struct ct_event){.kind = CT_EVENT_EXCEPTION,
                          .detail = (uint8_t)(aborts ? CT_EXCEPTION_TRANSACTION_FAILURE
                                                     : exception_kind(flow->rules, exception->count)),
                          .number = (uint16_t)exception->count,
                          .isa = (uint8_t)(address & 1 ? CT_ISA_T32 : ct_flow_mode(flow).isa),
                          .has_return_address = returns,
                          .value = returns ? address & ~1ULL : 0});
    state->position = returns && state->position != CT_POSITION_LOST ? CT_POSITION_LEFT : CT_POSITION_LOST;
}

/* The state stays as in a sync, which keeps atoms from the fast path. */
static void begin_clue(const struct ct_flow *flow, uint64_t address)
{
    struct ct_flow_state *state = flow->state;
    struct ct_clue *clue = &state->clue;
    ct_clue_end(flow->recorder->settings->clues, clue, CT_CLUE_LEADS_TO, address);
    move_to(flow, address);
    state->is_syncing = true;
    if (!(address >> 63) || !flow->recorder->core->has_context || ct_flow_mode(flow).isa != CT_ISA_A64)
        return;
    clue->start = address;
    clue->rules = (uint8_t)flow->rules->scan;
    clue->is_guest = flow->recorder->core->context.is_guest;
    clue->has_return_stack = flow->rules->return_stack;
}

static void list_clues(const struct ct_flow *flow, const struct ct_packet *element)
{
    struct ct_clues *clues = flow->recorder->settings->clues;
    if (element->has_context)
        note_context(flow, &element->context);
    switch (element->kind) {
    case CT_PACKET_ATOMS:
        follow_atoms(flow, element->atoms);
        break;
    case CT_PACKET_ADDRESS:
    case CT_PACKET_CONTEXT:
        if (element->has_address)
            begin_clue(flow, element->value);
        break;
    case CT_PACKET_EXCEPTION:
        if (element->has_address && element->at_target)
            begin_clue(flow, element->value);
        ct_clue_end(clues, &flow->state->clue,
                    element->has_address ? CT_CLUE_INTERRUPTED : CT_CLUE_BREAKS_OFF, element->value);
        break;
    case CT_PACKET_SOURCE_ADDRESS: /* which stands for the atoms up to a taken one there */
        ct_flow_lose(flow, false);
        begin_clue(flow, element->value);
        follow_atoms(flow, 0x3);
        break;
    case CT_PACKET_Q:
    case CT_PACKET_RESET:
    case CT_PACKET_TRANSACTION_FAILURE:
    case CT_PACKET_TRACE_ON:
        ct_flow_lose(flow, false);
        break;
    default:
        break;
    }
}

void ct_flow_element(const struct ct_flow *flow, const struct ct_packet *element)
{
    struct ct_recorder *recorder = flow->recorder;
    if (recorder->settings->clues) {
        list_clues(flow, element);
        return;
    }
    if (element->kind != CT_PACKET_TRACE_ON && element->kind != CT_PACKET_TIMESTAMP)
        release_timestamp(flow);
    switch (element->kind) {
    case CT_PACKET_ATOMS:
        follow_atoms(flow, element->atoms);
        break;
    case CT_PACKET_ADDRESS:
    case CT_PACKET_CONTEXT:
        if (element->has_context)
            note_context(flow, &element->context);
        if (element->has_address)
            follow_address(flow, element->value);
        break;
    case CT_PACKET_SOURCE_ADDRESS:
        follow_source_address(flow, element->value);
        break;
    case CT_PACKET_Q:
        follow_q(flow, element);
        break;
    case CT_PACKET_EXCEPTION:
    case CT_PACKET_RESET:
    case CT_PACKET_TRANSACTION_FAILURE:
        follow_exception(flow, element);
        break;
    case CT_PACKET_TRACE_INFO:
        empty_returns(flow->state);
        flow->state->is_syncing = true;
        ct_note_sync(recorder);
        break;
    case CT_PACKET_TRACE_ON:
        ct_note_trace_on(recorder);
        release_timestamp(flow);
        ct_flow_lose(flow, false);
        break;
    case CT_PACKET_TIMESTAMP:
        note_timestamp(flow, element->value);
        break;
    case CT_PACKET_TIMESTAMP_MARKER:
        ct_note_time_marker(recorder);
        break;
    case CT_PACKET_CYCLE_COUNT:
        ct_note_cycles(recorder, element->value);
        break;
    case CT_PACKET_EXCEPTION_RETURN:
        ct_note_event(recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION_RETURN});
        break;
    default:
        break;
    }
}

bool ct_flow_states_agree(const struct ct_flow_state *a, const struct ct_flow_state *b)
{
    if (memcmp(&a->context, &b->context, sizeof a->context) != 0 || a->address != b->address ||
        a->position != b->position || a->return_count != b->return_count || a->is_syncing != b->is_syncing ||
        a->missing_code != b->missing_code || a->held_timestamp != b->held_timestamp ||
        memcmp(&a->clue, &b->clue, ct_clue_size(&a->clue)) != 0)
        return false;
    for (unsigned age = 1; age <= a->return_count; age++)
        if (a->returns[(a->next_return - age) % CT_RETURN_STACK_SIZE] !=
            b->returns[(b->next_return - age) % CT_RETURN_STACK_SIZE])
            return false;
    return true;
}
