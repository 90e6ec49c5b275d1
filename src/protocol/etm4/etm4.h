/* The ETMv4 and ETE decoder: one unit's bytes into a track. It can stop and go on at any packet. */
#ifndef CT_PROTOCOL_ETM4_ETM4_H
#define CT_PROTOCOL_ETM4_ETM4_H

#include "protocol/etm4/backlog.h"
#include "protocol/etm4/flow.h"

struct ct_etm4_config {
    struct ct_packet_format format;
    struct ct_flow_rules rules;
    bool keeps_backlog; /* packets cannot be followed one at a time, or not quickly */
    bool exception_return_is_p0, transaction_start_is_p0;
};

/* Fails if the unit was set to trace what this decoder cannot follow. */
bool ct_etm4_configure(struct ct_etm4_config *config, const struct ct_trace_unit *unit, bool lenient,
                       struct ct_error *error);

/* Everything that crosses from one stretch of bytes to the next. A zeroed one is reset. */
struct ct_etm4_state {
    enum { CT_SEEKING_ASYNC, CT_SEEKING_TRACE_INFO, CT_IN_SYNC } sync;
    bool discarded; /* the trace unit stopped, which is a discontinuity once it goes on */
    struct ct_packet_history history;
    struct ct_packet held; /* an exception or a Q that waits for its address; else CT_PACKET_BAD */
    struct ct_backlog backlog;
    struct ct_flow_state flow;
};

void ct_etm4_reset(struct ct_etm4_state *state); /* keeps the memory */
void ct_etm4_free(struct ct_etm4_state *state);
bool ct_etm4_copy(struct ct_etm4_state *to, const struct ct_etm4_state *from); /* false without memory */
bool ct_etm4_states_agree(const struct ct_etm4_state *a, const struct ct_etm4_state *b);

struct ct_etm4 {
    const struct ct_etm4_config *config;
    struct ct_etm4_state *state;
    struct ct_recorder *recorder; /* whose `core` is the state's */
    const uint8_t *bytes;         /* CT_ETM4_LOOKAHEAD more than `size` must be readable */
    size_t size;
};

/* Unless the bytes are a buffer's last, leave this many of them for later, so that no packet is cut. */
enum { CT_ETM4_LOOKAHEAD = CT_PACKET_MAX_SIZE };

/* Decodes the packets that start from AT up to STOP, and returns where the next one starts. */
size_t ct_etm4_decode(const struct ct_etm4 *decoder, size_t at, size_t stop);

/* From a reset state in the middle of a buffer: decodes until the state most likely equals that of a
 * decoder that has seen everything, and returns where that is. SIZE_MAX if it gets to STOP first. */
size_t ct_etm4_settle(const struct ct_etm4 *decoder, size_t stop);

/* Follows all that is committed, and drops the rest. */
void ct_etm4_discard(const struct ct_etm4 *decoder);

/* The same, and then waits for the next A-sync. */
void ct_etm4_interrupt(const struct ct_etm4 *decoder);

#endif
