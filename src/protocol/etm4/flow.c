#include "protocol/etm4/flow.h"

/* An M-profile exception that follows another directly has this in place of a return address. */
#define TAIL_CHAIN 0xfffffffeU

static uint64_t plain_address(const struct ct_flow *flow, uint64_t address)
{
    return ct_flow_location(flow, address).address;
}

bool ct_flow_enter(const struct ct_flow *flow)
{
    struct ct_recorder *recorder = flow->recorder;
    if (recorder->block && recorder->located && !(*recorder->graph)->full)
        return true;
    struct ct_location at = ct_flow_location(flow, flow->state->address);
    return ct_recorder_go_to(recorder, at.address, at.isa, at.rules);
}

static bool is_lenient(const struct ct_flow *flow)
{
    return flow->recorder->settings->graph.lenient;
}

static void move_to(const struct ct_flow *flow, uint64_t address)
{
    flow->state->address = address;
    flow->state->position = CT_POSITION_KNOWN;
    flow->recorder->block = 0;
}

static void empty_returns(struct ct_flow_state *state)
{
    state->return_count = 0;
    state->missing_code = 0;
}

void ct_flow_lose(const struct ct_flow *flow, bool forget_context)
{
    flow->state->position = CT_POSITION_LOST;
    empty_returns(flow->state);
    flow->recorder->block = 0;
    flow->recorder->awaits_target = false;
    if (forget_context)
        flow->state->core.has_context = false;
}

/* The trace unit's return stack goes on changing while we are lost, so ours is emptied. */
static void lose_to_gap(const struct ct_flow *flow, enum ct_gap_cause cause)
{
    uint8_t return_count = flow->state->return_count;
    uint64_t address = plain_address(flow, flow->state->address);
    ct_note_gap(flow->recorder, cause, address);
    ct_flow_lose(flow, false);
    if (cause == CT_GAP_NO_CODE && flow->rules->return_stack)
        flow->state->missing_code = address;
    if (is_lenient(flow))
        flow->state->return_count = return_count;
}

/* A timestamp that comes with a sync is held for an element, in case a Trace On shows that it ends a pause.
 * What ran before the pause must not be spread up to it. */
static void note_timestamp(const struct ct_flow *flow, uint64_t timestamp)
{
    if (flow->state->is_syncing && flow->state->core.started)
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
    if (state->position == CT_POSITION_KNOWN && state->core.has_context && !flow->rules->branch_broadcast &&
        plain_address(flow, address) != plain_address(flow, state->address))
        lose_to_gap(flow, CT_GAP_MISMATCH);
    move_to(flow, address);
}

/* More execution has been traced, so no address is coming. False if the position is not known. */
static bool settle_position(const struct ct_flow *flow)
{
    struct ct_flow_state *state = flow->state;
    release_timestamp(flow);
    if (state->position == CT_POSITION_AWAITED && state->return_count) {
        move_to(flow, ct_flow_pop_return(state));
    } else if (state->position == CT_POSITION_AWAITED && state->missing_code) {
        state->address = state->missing_code;
        lose_to_gap(flow, CT_GAP_NO_CODE);
    } else if (state->position == CT_POSITION_AWAITED) {
        lose_to_gap(flow, CT_GAP_MISMATCH);
        if (is_lenient(flow) && !flow->rules->return_stack)
            state->position = CT_POSITION_AWAITED; /* see run_up_to() */
        return false;
    }
    /* Without a context execution moves on unseen. OpenCSD takes it up again at the old address. */
    if (!state->core.has_context && !is_lenient(flow))
        state->position = CT_POSITION_LOST;
    return state->position != CT_POSITION_LOST && state->core.has_context;
}

static void note_trouble(const struct ct_flow *flow, unsigned outcome)
{
    if (outcome & CT_SUSPECT)
        ct_note_gap(flow->recorder, CT_GAP_MISMATCH, plain_address(flow, flow->state->address));
    if (outcome & (CT_MISMATCH | CT_NO_CODE))
        lose_to_gap(flow, outcome & CT_MISMATCH ? CT_GAP_MISMATCH : CT_GAP_NO_CODE);
    else if (outcome & CT_LEAVES_EXCEPTION && !flow->rules->marks_exception_returns)
        ct_note_mark(flow->recorder, (struct ct_mark){.kind = CT_MARK_EXCEPTION_RETURN});
}

void ct_flow_moved(const struct ct_flow *flow, uint32_t block, uint32_t token)
{
    const struct ct_graph *graph = *flow->recorder->graph;
    const struct ct_step *step = &graph->steps[token];
    flow->state->position = block ? CT_POSITION_KNOWN : CT_POSITION_AWAITED;
    if (block)
        flow->state->address = ct_packet_address(&graph->blocks[block].at);
    else if (token)
        flow->state->address =
            ct_return_address(&graph->ranges[graph->paths[step->first + step->range_count - 1]]);
}

/* Asks the graph about the present block, and goes where the answer leads. */
static const struct ct_link *advance(const struct ct_flow *flow, uint32_t question, uint64_t argument)
{
    struct ct_recorder *recorder = flow->recorder;
    if (!ct_flow_enter(flow))
        return NULL;
    const struct ct_link *link = ct_graph_ask(*recorder->graph, recorder->block, question, argument);
    ct_note_link(recorder, link);
    if (flow->rules->return_stack && !flow->state->is_syncing)
        ct_flow_push_returns(flow, link->token);
    ct_flow_moved(flow, link->outcome & CT_MISMATCH ? 0 : link->to, link->token);
    return link;
}

unsigned ct_flow_step(const struct ct_flow *flow, uint32_t atoms)
{
    const struct ct_link *link = settle_position(flow) ? advance(flow, atoms, 0) : NULL;
    if (!link)
        return ct_atom_count(atoms);
    unsigned used = link->atoms_used;
    if (link->outcome & ~CT_NEEDS_TARGET)
        note_trouble(flow, link->outcome);
    return used;
}

static void follow_atoms(const struct ct_flow *flow, uint32_t atoms)
{
    while (atoms > CT_NO_ATOMS)
        atoms >>= ct_flow_step(flow, atoms);
}

/* The source address says that a branch was taken even if the way to it is in doubt. */
static void follow_source_address(const struct ct_flow *flow, uint64_t address)
{
    const struct ct_link *link = NULL;
    if (settle_position(flow) && (link = advance(flow, CT_ASK_THROUGH, plain_address(flow, address))))
        note_trouble(flow, link->outcome);
    if (link && !(link->outcome & CT_MISMATCH))
        return;
    move_to(flow, address);
    follow_atoms(flow, 0x3);
}

static void follow_q(const struct ct_flow *flow, const struct ct_packet *q)
{
    const struct ct_link *link = NULL;
    if (settle_position(flow) && q->count && q->count <= CT_SCAN_MAX_INSTRUCTIONS)
        link = advance(flow, CT_ASK_COUNTED + q->count, plain_address(flow, q->value));
    if (!link || link->outcome & CT_MISMATCH)
        lose_to_gap(flow, CT_GAP_UNTRACED);
    if (q->has_context)
        ct_note_context(flow->recorder, &q->context);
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
    /* Without the target of an indirect branch, OpenCSD walks on from the instruction after it. */
    if (state->position == CT_POSITION_AWAITED && !flow->rules->return_stack && is_lenient(flow)) {
        note_trouble(flow, CT_SUSPECT);
        state->position = CT_POSITION_LEFT;
    }
    if (!settle_position(flow))
        return;
    uint64_t from = plain_address(flow, state->address), to = plain_address(flow, address);
    if (from == to || (from > to && state->position == CT_POSITION_LEFT))
        return;
    const struct ct_link *link = advance(flow, CT_ASK_UNTIL, to);
    if (link)
        note_trouble(flow, link->outcome);
}

static void follow_exception(const struct ct_flow *flow, const struct ct_packet *exception)
{
    struct ct_flow_state *state = flow->state;
    bool returns = exception->has_address && !(flow->rules->m_profile && exception->value >= TAIL_CHAIN);
    if (exception->has_context)
        ct_note_context(flow->recorder, &exception->context);
    if (returns && exception->at_target)
        follow_address(flow, exception->value);
    if (returns)
        run_up_to(flow, exception->value);
    struct ct_location at = ct_flow_location(flow, returns ? exception->value : state->address);
    ct_note_mark(flow->recorder,
                 (struct ct_mark){.kind = CT_MARK_EXCEPTION,
                                  .detail = (uint8_t)(exception->kind == CT_PACKET_TRANSACTION_FAILURE
                                                          ? CT_EXCEPTION_TRANSACTION_FAILURE
                                                          : exception_kind(flow->rules, exception->count)),
                                  .isa = (uint8_t)at.isa,
                                  .has_return_address = returns,
                                  .value = returns ? at.address : 0});
    state->position = returns && state->position != CT_POSITION_LOST ? CT_POSITION_LEFT : CT_POSITION_LOST;
}

void ct_flow_element(const struct ct_flow *flow, const struct ct_packet *element)
{
    struct ct_recorder *recorder = flow->recorder;
    if (element->kind != CT_PACKET_TRACE_ON && element->kind != CT_PACKET_TIMESTAMP)
        release_timestamp(flow);
    switch (element->kind) {
    case CT_PACKET_ATOMS:
        follow_atoms(flow, element->atoms);
        break;
    case CT_PACKET_ADDRESS:
    case CT_PACKET_CONTEXT:
        if (element->has_context)
            ct_note_context(recorder, &element->context);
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
        if (flow->state->position == CT_POSITION_AWAITED && is_lenient(flow))
            flow->state->position = CT_POSITION_LOST;
        ct_note_cut(recorder);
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
        ct_note_mark(recorder, (struct ct_mark){.kind = CT_MARK_EXCEPTION_RETURN});
        break;
    default:
        break;
    }
}

static bool cores_agree(const struct ct_core_state *a, const struct ct_core_state *b)
{
    return a->time == b->time && a->resumes == b->resumes &&
           !memcmp(&a->context, &b->context, sizeof a->context) && a->has_context == b->has_context &&
           a->has_timestamp == b->has_timestamp && a->started == b->started &&
           a->starts_anew == b->starts_anew;
}

bool ct_flow_states_agree(const struct ct_flow_state *a, const struct ct_flow_state *b)
{
    if (!cores_agree(&a->core, &b->core) || a->address != b->address || a->position != b->position ||
        a->return_count != b->return_count || a->is_syncing != b->is_syncing ||
        a->missing_code != b->missing_code || a->held_timestamp != b->held_timestamp)
        return false;
    for (unsigned age = 1; age <= a->return_count; age++)
        if (a->returns[(a->next_return - age) % CT_RETURN_RING] !=
            b->returns[(b->next_return - age) % CT_RETURN_RING])
            return false;
    return true;
}
