/* Takes atoms and plain branch addresses, which are nearly all of a trace, to the fast path. */
#ifndef CT_PROTOCOL_ETM3_BULK_H
#define CT_PROTOCOL_ETM3_BULK_H

#include "protocol/etm3/packet.h"
#include "protocol/phrases.h"

/* What has been read and not yet followed. ETMv3 traces an instruction before it completes, so the newest
 * atom waits for a packet that might cancel it. It has no padding. */
struct ct_etm3_held {
    uint64_t atom;   /* with a 1 above it, or 0 */
    uint64_t cycles; /* of that atom's packet */
    uint64_t waits;  /* the cycles since, which belong to the next instruction */
};

/* A thread's room to work in. */
struct ct_etm3_bulk {
    uint8_t bits[CT_WINDOW_ATOMS / 8 + 16];
    struct ct_hop ends[CT_PHRASE_WINDOW];
    uint64_t targets[CT_PHRASE_WINDOW];
    struct ct_reading readings[CT_PHRASE_WINDOW + 2];
    struct ct_phrase_room room;
};

struct ct_etm3_window {
    const struct ct_etm3_format *format;
    struct ct_etm3_history *history;
    struct ct_etm3_held *held;
    const uint8_t *start, *stop, *end; /* packets start before `stop`, and the trace lasts until `end` */
    uint32_t lowest, highest;          /* a branch beyond these needs care */
};

/* Follows packets up to the first that needs care, or for a while, and returns how many bytes they are. */
size_t ct_etm3_follow_window(const struct ct_flow *flow, struct ct_etm3_bulk *bulk,
                             const struct ct_etm3_window *window);

#endif
