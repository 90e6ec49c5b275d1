#include "protocol/flow.h"

void ct_flow_empty_returns(struct ct_flow_state *state)
{
    state->return_count = 0;
    state->missing_code = 0;
}

void ct_flow_lose(const struct ct_flow *flow, bool forget_context)
{
    ct_clue_end(flow->recorder->settings->clues, &flow->state->clue, CT_CLUE_BREAKS_OFF, 0);
    flow->state->position = CT_POSITION_LOST;
    ct_flow_empty_returns(flow->state);
    if (forget_context)
        flow->recorder->core->has_context = false;
}

/* The trace unit's return stack goes on changing while we are lost, so ours is emptied. */
void ct_flow_gap(const struct ct_flow *flow, enum ct_gap_cause cause)
{
    uint64_t address = ct_flow_plain_address(flow, flow->state->address);
    ct_note_gap(flow->recorder, cause, address);
    ct_flow_lose(flow, false);
    if (cause == CT_GAP_NO_CODE && flow->rules->return_stack)
        flow->state->missing_code = address;
}

void ct_flow_release_timestamp(const struct ct_flow *flow)
{
    if (flow->state->held_timestamp)
        ct_note_timestamp(flow->recorder, flow->state->held_timestamp);
    flow->state->held_timestamp = 0;
}

void ct_flow_address(const struct ct_flow *flow, uint64_t address)
{
    struct ct_flow_state *state = flow->state;
    state->is_syncing = false;
    if (state->position == CT_POSITION_KNOWN && address == state->address)
        return;
    /* Branch broadcast exists for code that differs from its image, so there the trace wins. */
    if (state->position == CT_POSITION_KNOWN && flow->recorder->core->has_context &&
        !flow->rules->branch_broadcast &&
        ct_flow_plain_address(flow, address) != ct_flow_plain_address(flow, state->address))
        ct_flow_gap(flow, CT_GAP_MISMATCH);
    ct_flow_move_to(flow, address);
}

/* The call's own return address has been pushed already, so its target is the one below. */
static void pop_under_call(struct ct_flow_state *state)
{
    state->position = CT_POSITION_AWAITED;
    if (state->return_count < 2) {
        state->return_count = 0;
        return;
    }
    uint64_t own = ct_flow_newest_return(state);
    ct_flow_pop_return(state);
    state->address = ct_flow_newest_return(state);
    state->returns[(state->next_return - 1U) % CT_RETURN_STACK_SIZE] = own;
    state->position = CT_POSITION_KNOWN;
}

bool ct_flow_settle(const struct ct_flow *flow)
{
    struct ct_flow_state *state = flow->state;
    ct_flow_release_timestamp(flow);
    if (state->position == CT_POSITION_CALLING)
        pop_under_call(state);
    if (state->position == CT_POSITION_AWAITED && state->return_count) {
        ct_flow_move_to(flow, ct_flow_newest_return(state));
        ct_flow_pop_return(state);
    } else if (state->position == CT_POSITION_AWAITED && state->missing_code) {
        state->address = state->missing_code;
        ct_flow_gap(flow, CT_GAP_NO_CODE);
    } else if (state->position == CT_POSITION_AWAITED) {
        ct_flow_gap(flow, CT_GAP_MISMATCH);
        return false;
    }
    /* Without a context execution moves on unseen. */
    if (!flow->recorder->core->has_context)
        state->position = CT_POSITION_LOST;
    return state->position != CT_POSITION_LOST;
}

void ct_flow_note_trouble(const struct ct_flow *flow, unsigned outcome)
{
    if (outcome & (CT_MISMATCH | CT_NO_CODE))
        ct_flow_gap(flow, outcome & CT_MISMATCH ? CT_GAP_MISMATCH : CT_GAP_NO_CODE);
    else if (outcome & CT_LEAVES_EXCEPTION && !flow->rules->marks_exception_returns)
        ct_note_event(flow->recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION_RETURN});
}

const struct ct_path *ct_flow_advance(const struct ct_flow *flow, uint64_t question)
{
    struct ct_recorder *recorder = flow->recorder;
    const struct ct_path *path = ct_recorder_run(recorder, flow->state->address & ct_flow_address_mask(flow),
                                                 ct_flow_mode(flow), question);
    if (!path->range_count)
        return path;
    if (flow->rules->return_stack && !flow->state->is_syncing)
        ct_flow_push_returns(flow->state, &recorder->log->steps.items[recorder->log->steps.count - 1]);
    ct_flow_moved(flow, path);
    return path;
}

unsigned ct_flow_advance_to(const struct ct_flow *flow, uint64_t question, uint64_t address)
{
    for (;;) {
        uint64_t distance =
            ct_flow_plain_address(flow, address) - ct_flow_plain_address(flow, flow->state->address);
        if (!distance && question == CT_ASK_UNTIL)
            return CT_GOES_ON;
        if (distance > UINT32_MAX)
            return CT_MISMATCH;
        const struct ct_path *path = ct_flow_advance(flow, question | distance);
        if (path->outcome != CT_BREAKS_OFF || path->atoms_used)
            return path->outcome;
    }
}

unsigned ct_flow_step(const struct ct_flow *flow, uint64_t atoms)
{
    struct ct_clues *clues = flow->recorder->settings->clues;
    if (clues)
        ct_clue_extend(clues, &flow->state->clue, atoms);
    if (clues || !ct_flow_settle(flow))
        return ct_atom_count(atoms);
    const struct ct_path *path = ct_flow_advance(flow, atoms);
    ct_flow_note_trouble(flow, path->outcome);
    return path->atoms_used;
}

void ct_flow_atoms(const struct ct_flow *flow, uint64_t atoms)
{
    while (atoms > CT_NO_ATOMS)
        atoms >>= ct_flow_step(flow, atoms);
}

void ct_flow_run_up_to(const struct ct_flow *flow, uint64_t address)
{
    struct ct_flow_state *state = flow->state;
    if (!ct_flow_settle(flow))
        return;
    uint64_t from = ct_flow_plain_address(flow, state->address), to = ct_flow_plain_address(flow, address);
    if (from <= to || state->position != CT_POSITION_LEFT)
        ct_flow_note_trouble(flow, ct_flow_advance_to(flow, CT_ASK_UNTIL, address));
}

void ct_flow_note_exception(const struct ct_flow *flow, uint16_t number, enum ct_exception_kind kind,
                            const uint64_t *return_address)
{
    uint64_t address = (return_address ? *return_address : flow->state->address) & ct_flow_address_mask(flow);
    ct_note_event(flow->recorder,
                  (struct ct_event){.kind = CT_EVENT_EXCEPTION,
                                    .detail = (uint8_t)kind,
                                    .number = number,
                                    .isa = (uint8_t)(address & 1 ? CT_ISA_T32 : ct_flow_mode(flow).isa),
                                    .has_return_address = return_address,
                                    .value = return_address ? address & ~1ULL : 0});
}

bool ct_flow_states_agree(const struct ct_flow_state *a, const struct ct_flow_state *b)
{
    if (a->waits || b->waits || memcmp(&a->context, &b->context, sizeof a->context) != 0 ||
        a->address != b->address || a->position != b->position || a->return_count != b->return_count ||
        a->is_syncing != b->is_syncing || a->missing_code != b->missing_code ||
        a->held_timestamp != b->held_timestamp || memcmp(&a->clue, &b->clue, ct_clue_size(&a->clue)) != 0)
        return false;
    for (unsigned age = 1; age <= a->return_count; age++)
        if (a->returns[(a->next_return - age) % CT_RETURN_STACK_SIZE] !=
            b->returns[(b->next_return - age) % CT_RETURN_STACK_SIZE])
            return false;
    return true;
}

size_t ct_flow_find_sync(const struct ct_flow *flow, size_t stop,
                         bool (*take)(const void *decoder, size_t *at, size_t stop), const void *decoder)
{
    const struct ct_recorder *recorder = flow->recorder;
    const struct ct_core_state *core = recorder->core;
    for (size_t at = 0; at < stop && !ct_recorder_failed(recorder);)
        if (take(decoder, &at, stop) && flow->state->position == CT_POSITION_KNOWN && core->has_context &&
            (core->has_timestamp || !recorder->settings->has_clock) && at <= stop)
            return at;
    return SIZE_MAX;
}
