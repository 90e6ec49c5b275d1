/* Follows execution through atoms, addresses and exceptions, for all of Arm's protocols. */
#ifndef CT_PROTOCOL_FLOW_H
#define CT_PROTOCOL_FLOW_H

#include "flow/recorder.h"

/* The bits of a context's information, as in ETMv4's byte. */
enum {
    CT_CONTEXT_EL = 0x03,
    CT_CONTEXT_NSE = 0x08,
    CT_CONTEXT_AARCH64 = 0x10,
    CT_CONTEXT_NS = 0x20,
    CT_CONTEXT_HAS_VMID = 0x40,
    CT_CONTEXT_HAS_ID = 0x80,
};

struct ct_packet_context {
    uint32_t information, vmid, id;
};

enum ct_flow_position {
    CT_POSITION_LOST,
    CT_POSITION_KNOWN,   /* an address that says otherwise shows a wrong path */
    CT_POSITION_LEFT,    /* an exception left from it, so an address is likely to replace it */
    CT_POSITION_AWAITED, /* after an indirect branch: an address comes next, or the return stack has it */
    CT_POSITION_CALLING, /* the same after an indirect call, where calls pop first */
};

enum { CT_RETURN_STACK_SIZE = 16 };

/* It starts zeroed. Addresses are as packets hold them. */
struct ct_flow_state {
    /* CT_CONTEXT_HAS_VMID and CT_CONTEXT_HAS_ID say whether any packet had them. */
    struct ct_packet_context context;
    uint64_t address;
    uint64_t returns[CT_RETURN_STACK_SIZE];
    uint64_t missing_code;   /* where the older return addresses were lost for want of code, or 0 */
    uint64_t held_timestamp; /* or 0; see etm4/elements.c */
    uint8_t position, next_return, return_count;
    bool is_syncing;     /* from a Trace Info to the next address; calls push no return address */
    bool waits;          /* the protocol is keeping elements back, so later ones cannot pass */
    struct ct_clue clue; /* only while clues are listed */
};

struct ct_flow;

/* What a trace unit's registers say about its elements. */
struct ct_flow_rules {
    void (*take_target)(const struct ct_flow *flow, uint64_t address); /* one that the fast path leaves */
    unsigned (*take_atoms)(const struct ct_flow *flow,
                           uint64_t atoms); /* the same; NULL for ct_flow_step() */
    unsigned scan;                          /* ct_scan_rules */
    bool return_stack, branch_broadcast, m_profile;
    bool pops_before_calls; /* an indirect call may take its target from the return stack, and then pushes */
    bool marks_exception_returns;
    bool host_is_at_el2; /* such a kernel puts the thread ID where the trace unit takes it for a VMID */
};

struct ct_flow {
    const struct ct_flow_rules *rules;
    struct ct_flow_state *state;
    struct ct_recorder *recorder;
    void *own; /* for the rules' functions */
};

/* Follows atoms up to the first that needs more than the code, and returns how many it took. */
unsigned ct_flow_step(const struct ct_flow *flow, uint64_t atoms);

void ct_flow_atoms(const struct ct_flow *flow, uint64_t atoms);

/* The trace says where execution is. */
void ct_flow_address(const struct ct_flow *flow, uint64_t address);

/* More execution has been traced, so no address is coming. False if the position is not known. */
bool ct_flow_settle(const struct ct_flow *flow);

/* Asks about the code where execution is, and goes where the answer leads. */
const struct ct_path *ct_flow_advance(const struct ct_flow *flow, uint64_t question);

/* Asks QUESTION about the way straight on to ADDRESS, which may lead through several regions. */
unsigned ct_flow_advance_to(const struct ct_flow *flow, uint64_t question, uint64_t address);

/* Notes the gap or the exception return that a path's outcome stands for. */
void ct_flow_note_trouble(const struct ct_flow *flow, unsigned outcome);

/* The instructions up to ADDRESS ran, though no atom covers them. */
void ct_flow_run_up_to(const struct ct_flow *flow, uint64_t address);

/* RETURN_ADDRESS is NULL if it is not known. The position stays as it is. */
void ct_flow_note_exception(const struct ct_flow *flow, uint16_t number, enum ct_exception_kind kind,
                            const uint64_t *return_address);

void ct_flow_gap(const struct ct_flow *flow, enum ct_gap_cause cause);
void ct_flow_empty_returns(struct ct_flow_state *state);
void ct_flow_release_timestamp(const struct ct_flow *flow);

/* Forgets where execution is, and with FORGET_CONTEXT who is running. */
void ct_flow_lose(const struct ct_flow *flow, bool forget_context);

/* A decoder's `find_sync`. TAKE decodes some packets from *AT, and returns false while it keeps elements
 * back. */
size_t ct_flow_find_sync(const struct ct_flow *flow, size_t stop,
                         bool (*take)(const void *decoder, size_t *at, size_t stop), const void *decoder);

/* Whether the two will follow any trace alike. */
bool ct_flow_states_agree(const struct ct_flow_state *a, const struct ct_flow_state *b);

static inline struct ct_mode ct_flow_mode(const struct ct_flow *flow)
{
    bool is_aarch64 = flow->state->context.information & CT_CONTEXT_AARCH64;
    return (struct ct_mode){is_aarch64 ? CT_ISA_A64 : CT_ISA_A32, (uint16_t)flow->rules->scan};
}

/* The bits of a packet's address that count in the present context. */
static inline uint64_t ct_flow_address_mask(const struct ct_flow *flow)
{
    return ct_flow_mode(flow).isa == CT_ISA_A64 ? ~1ULL : UINT32_MAX;
}

static inline uint64_t ct_flow_plain_address(const struct ct_flow *flow, uint64_t address)
{
    return address & ct_flow_address_mask(flow) & ~1ULL;
}

static inline void ct_flow_move_to(const struct ct_flow *flow, uint64_t address)
{
    flow->state->address = address;
    flow->state->position = CT_POSITION_KNOWN;
}

/* Whether atoms can be followed with nothing but the code. */
static inline bool ct_flow_is_plain(const struct ct_flow *flow)
{
    const struct ct_flow_state *state = flow->state;
    return state->position == CT_POSITION_KNOWN && flow->recorder->core->has_context && !state->is_syncing &&
           !state->held_timestamp && !state->waits;
}

/* Goes where the recorder's latest step leads, which ran PATH. */
static inline void ct_flow_moved(const struct ct_flow *flow, const struct ct_path *path)
{
    bool is_calling = flow->rules->pops_before_calls && path->last_flags & CT_IS_CALL;
    flow->state->position = !flow->recorder->leads_anywhere ? CT_POSITION_KNOWN
                            : is_calling                    ? CT_POSITION_CALLING
                                                            : CT_POSITION_AWAITED;
    flow->state->address = flow->recorder->next;
}

static inline void ct_flow_push_returns(struct ct_flow_state *state, const struct ct_step *step)
{
    const struct ct_path *path = step->path;
    uint64_t last = ct_is_taken_call(path->last_flags) ? 1ULL << 32 : 0;
    for (uint64_t left = path->inner_calls | last; left; left &= left - 1) {
        const struct ct_path_range *range =
            left == last ? ct_last_range(path) : &path->ranges[__builtin_ctzll(left)];
        state->returns[state->next_return++ % CT_RETURN_STACK_SIZE] =
            (step->bias + ct_path_range_end(range)) | (range->isa == CT_ISA_T32);
        state->return_count = (uint8_t)CT_MIN(state->return_count + 1, CT_RETURN_STACK_SIZE);
    }
}

static inline uint64_t ct_flow_newest_return(const struct ct_flow_state *state)
{
    return state->returns[(state->next_return - 1U) % CT_RETURN_STACK_SIZE];
}

static inline void ct_flow_pop_return(struct ct_flow_state *state)
{
    state->return_count--;
    state->next_return--;
}

#endif
