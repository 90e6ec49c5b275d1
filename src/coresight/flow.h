/* Follows execution through the elements that ETMv4 and ETE packets stand for, once they are committed. */
#ifndef CT_CORESIGHT_FLOW_H
#define CT_CORESIGHT_FLOW_H

#include "coresight/recorder.h"

enum ct_position {
    CT_POSITION_LOST,
    CT_POSITION_KNOWN,   /* an address that says otherwise shows a wrong path */
    CT_POSITION_LEFT,    /* an exception left from it, so an address is likely to replace it */
    CT_POSITION_AWAITED, /* after an indirect branch: an address comes next, or the return stack has it */
};

enum { CT_RETURN_STACK_SIZE = 16 };

/* It starts zeroed. Addresses are as packets hold them. */
struct ct_flow_state {
    struct ct_core_state core;
    uint64_t address;
    uint64_t returns[CT_RETURN_STACK_SIZE]; /* a ring */
    uint8_t position, next_return, return_count;
    bool returns_paused; /* from a Trace Info to the next address */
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

void ct_flow_atoms(const struct ct_flow *flow, uint32_t atoms);
void ct_flow_address(const struct ct_flow *flow, uint64_t address);

/* An element is a packet, with any address and context that follow an exception or a Q added to it. */
void ct_flow_element(const struct ct_flow *flow, const struct ct_packet *element);

/* Forgets where execution is, and with FORGET_CONTEXT who is running. */
void ct_flow_lose(const struct ct_flow *flow, bool forget_context);

/* Whether the two will follow any trace alike. */
bool ct_flow_states_agree(const struct ct_flow_state *a, const struct ct_flow_state *b);

/* The code that ADDRESS stands for in the present context. */
struct ct_location ct_flow_location(const struct ct_flow *flow, uint64_t address);

/* Puts the recorder at the block for the present address. False when memory runs out. */
bool ct_flow_enter(const struct ct_flow *flow);

static inline uint64_t ct_packet_address(const struct ct_location *at)
{
    return at->address | (at->isa == CT_ISA_T32);
}

#endif
