/* Takes many packets at once to the fast path: straight from the parser, or out of a backlog. */
#ifndef CT_PROTOCOL_ETM4_BULK_H
#define CT_PROTOCOL_ETM4_BULK_H

#include "protocol/etm4/backlog.h"
#include "protocol/etm4/delay.h"
#include "protocol/etm4/phrase_parser.h"

/* A thread's room to work in. */
struct ct_bulk {
    struct ct_phrase_parser parser;
    struct ct_reading readings[CT_PHRASE_WINDOW + 1];
    struct ct_hop ends[CT_PHRASE_WINDOW];
    uint64_t targets[CT_PHRASE_WINDOW];
    struct ct_phrase_room room;
};

/* For trace without speculation: follows the phrases from AT on, and returns where they end. If a timestamp
 * there needs care, it moves *CAREFUL past it. */
size_t ct_follow_window(const struct ct_flow *flow, struct ct_bulk *bulk, struct ct_packet_history *history,
                        size_t at, size_t *careful);

/* Follows all that is committed. */
void ct_follow_backlog(const struct ct_flow *flow, struct ct_bulk *bulk, struct ct_backlog *backlog);

#endif
