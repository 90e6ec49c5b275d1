#include "protocol/etm4/delay.h"

/* A weight counts atoms and other elements, however they were packed. */
enum { MOST_FOR_PLACE = 1 << 10, MOST_FOR_TIME = 1 << 16, ATOMS_AT_ONCE = 24 };

static struct ct_delays *delays_of(const struct ct_flow *flow)
{
    return flow->own;
}

static void hold(const struct ct_flow *flow, struct ct_delay *delay, const struct ct_packet *element)
{
    flow->recorder->walker->failed |= !CT_PUSH(delay->elements, *element);
    flow->state->waits = true;
    delay->weight += element->kind == CT_PACKET_ATOMS ? ct_atom_count(element->atoms) : 1;
}

/* Returns how many there was room for. */
static unsigned hold_atoms(const struct ct_flow *flow, struct ct_delay *delay, uint64_t atoms, uint32_t limit)
{
    unsigned count = CT_MIN(ct_atom_count(atoms), limit - delay->weight);
    if (count > ATOMS_AT_ONCE)
        count = ATOMS_AT_ONCE;
    hold(flow, delay,
         &(struct ct_packet){.kind = CT_PACKET_ATOMS,
                             .atoms = (uint32_t)(atoms % (1U << count)) | 1U << count});
    return count;
}

static void empty(const struct ct_flow *flow, struct ct_delay *delay)
{
    delay->elements.count = delay->weight = 0;
    delay->has_sync = delay->has_pause = false;
    flow->state->waits = delays_of(flow)->for_time.weight || delays_of(flow)->for_place.weight;
}

struct rehearsal {
    const struct ct_flow *flow;
    struct ct_flow_state start;
};

static void follow_from_start(void *context)
{
    const struct rehearsal *rehearsal = context;
    *rehearsal->flow->state = rehearsal->start;
    CT_EACH (element, delays_of(rehearsal->flow)->for_place.elements)
        ct_flow_element(rehearsal->flow, element);
}

/* TIMESTAMP, or NULL, is the element that comes next. */
static void decide_place(const struct ct_flow *flow, const struct ct_packet *timestamp)
{
    struct ct_delay *delay = &delays_of(flow)->for_place;
    if (!delay->weight)
        return;
    ct_recorder_decide(flow->recorder, timestamp ? &timestamp->value : NULL,
                       !delay->has_pause && !delay->has_sync, follow_from_start,
                       &(struct rehearsal){flow, *flow->state});
    empty(flow, delay);
}

static bool starts_in_doubt(const struct ct_flow *flow)
{
    const struct ct_flow_state *state = flow->state;
    bool returns = state->position == CT_POSITION_AWAITED;
    return flow->recorder->core->has_context && (flow->recorder->has_doubt || !flow->recorder->located) &&
           state->position != CT_POSITION_LOST && (!returns || state->return_count) &&
           ct_recorder_doubts(flow->recorder, (returns ? ct_flow_newest_return(state) : state->address) &
                                                  ct_flow_address_mask(flow));
}

static bool keeps_context(const struct ct_flow *flow, const struct ct_packet *element)
{
    const struct ct_packet_context *known = &flow->state->context, *traced = &element->context;
    uint32_t bits = traced->information;
    return !element->has_context ||
           ((bits | (known->information & (CT_CONTEXT_HAS_VMID | CT_CONTEXT_HAS_ID))) == known->information &&
            (!(bits & CT_CONTEXT_HAS_VMID) || traced->vmid == known->vmid) &&
            (!(bits & CT_CONTEXT_HAS_ID) || traced->id == known->id));
}

/* Whether ELEMENT must have run in the same thread and code as those that wait. A pause ends that, unless a
 * known thread comes back to the very instruction in doubt: no thread replaces the code that it is running.
 */
static bool goes_on(const struct ct_flow *flow, const struct ct_packet *element)
{
    const struct ct_delay *delay = &delays_of(flow)->for_place;
    if (!keeps_context(flow, element))
        return false;
    if (!delay->has_pause || element->kind == CT_PACKET_TRACE_ON || element->kind == CT_PACKET_TRACE_INFO ||
        element->kind == CT_PACKET_CYCLE_COUNT || element->kind == CT_PACKET_CONTEXT)
        return true;
    const struct ct_packet *before = delay->elements.items + delay->elements.count - 1;
    while (before > delay->elements.items && before->kind != CT_PACKET_ATOMS && !before->has_address)
        before--;
    return element->kind == CT_PACKET_ADDRESS && before->kind == CT_PACKET_EXCEPTION && before->has_address &&
           before->value == element->value &&
           ct_recorder_doubts_only_code(flow->recorder, element->value & ct_flow_address_mask(flow));
}

static unsigned place_atoms(const struct ct_flow *flow, uint64_t atoms)
{
    struct ct_delay *delay = &delays_of(flow)->for_place;
    if (delay->has_pause || delay->weight >= MOST_FOR_PLACE)
        decide_place(flow, NULL);
    if (!delay->weight && !starts_in_doubt(flow))
        return ct_flow_step(flow, atoms);
    return hold_atoms(flow, delay, atoms, MOST_FOR_PLACE);
}

static bool runs_code(const struct ct_packet *element)
{
    return element->kind == CT_PACKET_EXCEPTION || element->kind == CT_PACKET_Q ||
           element->kind == CT_PACKET_SOURCE_ADDRESS;
}

static void place_element(const struct ct_flow *flow, const struct ct_packet *element)
{
    struct ct_delay *delay = &delays_of(flow)->for_place;
    if (element->kind == CT_PACKET_ATOMS) {
        for (uint64_t atoms = element->atoms; atoms > CT_NO_ATOMS;)
            atoms >>= place_atoms(flow, atoms);
        return;
    }
    bool tells_time = element->kind == CT_PACKET_TIMESTAMP;
    if (delay->weight && tells_time && ct_timestamp_places(flow->recorder, element->value))
        decide_place(flow, element);
    else if (delay->weight && (delay->weight >= MOST_FOR_PLACE || !(tells_time || goes_on(flow, element))))
        decide_place(flow, NULL);
    if (!delay->weight && !(runs_code(element) && keeps_context(flow, element) && starts_in_doubt(flow))) {
        ct_flow_element(flow, element);
        return;
    }
    hold(flow, delay, element);
    delay->has_sync = !element->has_address && (delay->has_sync || element->kind == CT_PACKET_TRACE_INFO);
    delay->has_pause = !element->has_address && (delay->has_pause || element->kind == CT_PACKET_TRACE_ON);
}

/* Timestamps from DAMAGED on are left out. */
static void decide_time(const struct ct_flow *flow, uint64_t damaged)
{
    struct ct_delay *delay = &delays_of(flow)->for_time;
    CT_EACH (element, delay->elements)
        if (element->kind != CT_PACKET_TIMESTAMP || element->value < damaged)
            place_element(flow, element);
    empty(flow, delay);
}

/* A timestamp holds only the bits that changed, so damage to one moves all that follow it, until a sync
 * brings a whole one. A leap is true if none of those takes it back. */
static void judge_leap(const struct ct_flow *flow, uint64_t timestamp)
{
    const struct ct_delay *delay = &delays_of(flow)->for_time;
    if (!ct_timestamp_is_possible(flow->recorder, timestamp))
        return;
    if (ct_timestamp_takes_back(flow->recorder, timestamp, delay->elements.items->value))
        decide_time(flow, timestamp + 1);
    else if (delay->has_sync)
        decide_time(flow, UINT64_MAX);
}

void ct_delay_element(const struct ct_flow *flow, const struct ct_packet *element)
{
    struct ct_delay *delay = &delays_of(flow)->for_time;
    bool is_timestamp = element->kind == CT_PACKET_TIMESTAMP;
    if (element->kind == CT_PACKET_ATOMS) {
        for (uint64_t atoms = element->atoms; atoms > CT_NO_ATOMS;)
            atoms >>= ct_delay_atoms(flow, atoms);
        return;
    }
    if (delay->weight >= MOST_FOR_TIME)
        decide_time(flow, UINT64_MAX);
    if (delay->elements.count && is_timestamp)
        judge_leap(flow, element->value);
    if (!delay->weight && !(is_timestamp && ct_timestamp_leaps(flow->recorder, element->value))) {
        place_element(flow, element);
        return;
    }
    hold(flow, delay, element);
    delay->has_sync |= element->kind == CT_PACKET_TRACE_INFO;
}

unsigned ct_delay_atoms(const struct ct_flow *flow, uint64_t atoms)
{
    struct ct_delay *delay = &delays_of(flow)->for_time;
    if (delay->weight >= MOST_FOR_TIME)
        decide_time(flow, UINT64_MAX);
    return delay->weight ? hold_atoms(flow, delay, atoms, MOST_FOR_TIME) : place_atoms(flow, atoms);
}

void ct_delay_end(const struct ct_flow *flow)
{
    decide_time(flow, UINT64_MAX);
    decide_place(flow, NULL);
}
