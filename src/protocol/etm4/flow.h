/* Follows execution through the elements that ETMv4 and ETE packets stand for, once they are committed. */
#ifndef CT_PROTOCOL_ETM4_FLOW_H
#define CT_PROTOCOL_ETM4_FLOW_H

#include "flow/recorder.h"

enum ct_position {
    CT_POSITION_LOST,
    CT_POSITION_KNOWN,   /* an address that says otherwise shows a wrong path */
    CT_POSITION_LEFT,    /* an exception left from it, so an address is likely to replace it */
    CT_POSITION_AWAITED, /* after an indirect branch: an address comes next, or the return stack has it */
};

enum { CT_RETURN_STACK_SIZE = 16, CT_RETURN_RING = 2 * CT_RETURN_STACK_SIZE };

/* It starts zeroed. Addresses are as packets hold them. */
struct ct_flow_state {
    struct ct_core_state core;
    uint64_t address;
    uint64_t returns[CT_RETURN_RING];
    uint64_t missing_code;   /* where the older return addresses were lost for want of code, or 0 */
    uint64_t held_timestamp; /* or 0; see note_timestamp() */
    uint8_t position, next_return, return_count;
    bool is_syncing; /* from a Trace Info to the next address; calls push no return address */
};

/* What a trace unit's registers say about its elements. */
struct ct_flow_rules {
    unsigned scan; /* ct_scan_rules */
    bool return_stack, branch_broadcast, m_profile;
    bool marks_exception_returns;
};

struct ct_flow {
    const struct ct_flow_rules *rules;
    struct ct_flow_state *state;
    struct ct_recorder *recorder;
};

/* Follows atoms up to the first that needs more than the code, and returns how many it took. */
unsigned ct_flow_step(const struct ct_flow *flow, uint32_t atoms);

/* An element is a packet, with any address and context that follow an exception or a Q added to it. */
void ct_flow_element(const struct ct_flow *flow, const struct ct_packet *element);

/* Forgets where execution is, and with FORGET_CONTEXT who is running. */
void ct_flow_lose(const struct ct_flow *flow, bool forget_context);

/* Whether the two will follow any trace alike. */
bool ct_flow_states_agree(const struct ct_flow_state *a, const struct ct_flow_state *b);

/* The code that ADDRESS stands for in the present context. */
static inline struct ct_location ct_flow_location(const struct ct_flow *flow, uint64_t address)
{
    struct ct_location at = {flow->recorder->place.space, address & ~1ULL, CT_ISA_A64, flow->rules->scan};
    if (!(flow->state->core.context.information & CT_CONTEXT_AARCH64)) {
        at.address = (uint32_t)at.address;
        at.isa = address & 1 ? CT_ISA_T32 : CT_ISA_A32;
    }
    return at;
}

/* Puts the recorder at the block for the present address. False when memory runs out. */
bool ct_flow_enter(const struct ct_flow *flow);

/* Whether atoms can be followed with nothing but the graph. */
static inline bool ct_flow_is_plain(const struct ct_flow_state *state)
{
    return state->position == CT_POSITION_KNOWN && state->core.has_context && !state->is_syncing;
}

/* The step TOKEN has led to BLOCK, or with 0 to a branch that awaits its target. */
void ct_flow_moved(const struct ct_flow *flow, uint32_t block, uint32_t token);

static inline uint64_t ct_return_address(const struct ct_range *range)
{
    return ct_range_end(range) | (range->isa == CT_ISA_T32);
}

/* Every range is written to the ring, which has room to spare, and only calls stay. */
static inline void ct_flow_push_returns(const struct ct_flow *flow, uint32_t token)
{
    struct ct_flow_state *state = flow->state;
    const struct ct_graph *graph = *flow->recorder->graph;
    const uint32_t *path = &graph->paths[graph->steps[token].first];
    unsigned next = state->next_return;
    for (const uint32_t *end = path + graph->steps[token].range_count; path < end; path++) {
        const struct ct_range *range = &graph->ranges[*path];
        state->returns[next % CT_RETURN_RING] = ct_return_address(range);
        next += (range->flags & (CT_IS_CALL | CT_IS_TAKEN)) == (CT_IS_CALL | CT_IS_TAKEN);
    }
    state->return_count =
        (uint8_t)CT_MIN(state->return_count + next - state->next_return, CT_RETURN_STACK_SIZE);
    state->next_return = (uint8_t)next;
}

static inline uint64_t ct_flow_pop_return(struct ct_flow_state *state)
{
    state->return_count--;
    return state->returns[--state->next_return % CT_RETURN_RING];
}

#endif
