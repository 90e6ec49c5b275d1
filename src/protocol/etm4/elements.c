#include "protocol/etm4/elements.h"

#include "flow/exception.h"

/* An M-profile exception that follows another directly has this in place of a return address. */
#define TAIL_CHAIN 0xfffffffeU

/* A timestamp that comes with a sync is held for an element, in case a Trace On shows that it ends a pause.
 * What ran before the pause must not be spread up to it. */
static void note_timestamp(const struct ct_flow *flow, uint64_t timestamp)
{
    if (flow->state->is_syncing && flow->recorder->core->started)
        flow->state->held_timestamp = timestamp;
    else
        ct_note_timestamp(flow->recorder, timestamp);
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

/* The source address says that a branch was taken even if the way to it is in doubt. */
static void follow_source_address(const struct ct_flow *flow, uint64_t address)
{
    if (ct_flow_settle(flow)) {
        unsigned outcome = ct_flow_advance_to(flow, CT_ASK_THROUGH, address);
        ct_flow_note_trouble(flow, outcome);
        if (!(outcome & CT_MISMATCH))
            return;
    }
    ct_flow_move_to(flow, address);
    ct_flow_atoms(flow, 0x3);
}

static void follow_q(const struct ct_flow *flow, const struct ct_packet *q)
{
    bool is_known = ct_flow_settle(flow) && q->count && q->count <= CT_SCAN_MAX_INSTRUCTIONS;
    uint64_t distance =
        ct_flow_plain_address(flow, q->value) - ct_flow_plain_address(flow, flow->state->address);
    if (!is_known || !ct_flow_advance(flow, ct_ask_counted((uint16_t)q->count, distance))->range_count)
        ct_flow_gap(flow, CT_GAP_UNTRACED);
    if (q->has_context)
        note_context(flow, &q->context);
    ct_flow_move_to(flow, q->value);
}

static void follow_exception(const struct ct_flow *flow, const struct ct_packet *exception)
{
    struct ct_flow_state *state = flow->state;
    bool returns = exception->has_address && !(flow->rules->m_profile && exception->value >= TAIL_CHAIN);
    if (exception->has_context)
        note_context(flow, &exception->context);
    if (returns && exception->at_target)
        ct_flow_address(flow, exception->value);
    if (returns)
        ct_flow_run_up_to(flow, exception->value);
    uint16_t number = (uint16_t)(exception->count + (flow->rules->m_profile ? CT_M_PROFILE_EXCEPTION : 0));
    bool aborts = exception->kind == CT_PACKET_TRANSACTION_FAILURE;
    ct_flow_note_exception(flow, number,
                           aborts ? CT_EXCEPTION_TRANSACTION_FAILURE : ct_arm_exception_kind(number),
                           returns ? &exception->value : NULL);
    state->position = returns && state->position != CT_POSITION_LOST ? CT_POSITION_LEFT : CT_POSITION_LOST;
}

/* The state stays as in a sync, which keeps atoms from the fast path. */
static void begin_clue(const struct ct_flow *flow, uint64_t address)
{
    struct ct_flow_state *state = flow->state;
    struct ct_clue *clue = &state->clue;
    ct_clue_end(flow->recorder->settings->clues, clue, CT_CLUE_LEADS_TO, address);
    ct_flow_move_to(flow, address);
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
        ct_flow_atoms(flow, element->atoms);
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
        ct_flow_atoms(flow, 0x3);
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
        ct_flow_release_timestamp(flow);
    switch (element->kind) {
    case CT_PACKET_ATOMS:
        ct_flow_atoms(flow, element->atoms);
        break;
    case CT_PACKET_ADDRESS:
    case CT_PACKET_CONTEXT:
        if (element->has_context)
            note_context(flow, &element->context);
        if (element->has_address)
            ct_flow_address(flow, element->value);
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
        ct_flow_empty_returns(flow->state);
        flow->state->is_syncing = true;
        ct_note_sync(recorder);
        break;
    case CT_PACKET_TRACE_ON:
        if (flow->state->is_syncing)
            ct_note_restart(recorder);
        ct_note_trace_on(recorder);
        ct_flow_release_timestamp(flow);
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
