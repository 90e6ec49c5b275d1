/* Elements that have been read and not yet followed: those that wait to be committed or cancelled, and
 * committed ones that are kept to be followed in bulk. Atoms, exceptions and a few others are P0 elements,
 * which are what commits and cancels count. A position is the number of those that came before. */
#ifndef CT_PROTOCOL_ETM4_BACKLOG_H
#define CT_PROTOCOL_ETM4_BACKLOG_H

#include "protocol/etm4/packet.h"

/* Any element but an atom. */
struct ct_waiting {
    uint64_t position;
    uint32_t weight; /* how many P0 elements it is */
    bool is_target;  /* it is an address and no more */
    struct ct_packet element;
};

/* A zeroed one is empty. */
struct ct_backlog {
    CT_VEC(uint8_t) bits; /* one for each position from `origin` on, set for an E atom; `count` is not used */
    CT_VEC(struct ct_waiting) elements;
    size_t first; /* of those not yet followed */
    uint64_t origin, followed, committed, end;
};

/* False when memory runs out. Adding more than LIMIT uncommitted P0 elements commits the oldest.
 */
bool ct_backlog_add(struct ct_backlog *backlog, const struct ct_packet *element, uint32_t weight,
                    uint32_t limit);

/* The same for the atoms from FIRST up to END of a string of bits, and then a TARGET address unless it is
 * NULL. */
bool ct_backlog_add_atoms(struct ct_backlog *backlog, const uint8_t *bits, uint32_t first, uint32_t end,
                          const uint64_t *target, uint32_t limit);

/* These return false if the trace asks for what cannot be. Timestamps and cycle counts outlive a cancel. */
bool ct_backlog_commit(struct ct_backlog *backlog, uint64_t count);
bool ct_backlog_cancel(struct ct_backlog *backlog, uint64_t count);
bool ct_backlog_mispredict(struct ct_backlog *backlog);

/* Reuses the memory of what has been followed. */
void ct_backlog_tidy(struct ct_backlog *backlog);

bool ct_backlogs_agree(const struct ct_backlog *a, const struct ct_backlog *b);
bool ct_backlog_copy(struct ct_backlog *to, const struct ct_backlog *from); /* false without memory */
void ct_backlog_empty(struct ct_backlog *backlog);                          /* keeps the memory */
void ct_backlog_free(struct ct_backlog *backlog);

#endif
