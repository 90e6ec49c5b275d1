/* Elements that wait to be committed or cancelled. Atoms, exceptions and a few others are P0 elements, which
 * are what commits and cancels count; the rest wait only if one of those is ahead of them. */
#ifndef CT_CORESIGHT_SPECULATION_H
#define CT_CORESIGHT_SPECULATION_H

#include "coresight/flow.h"

enum { CT_MAX_WAITING_ELEMENTS = 1 << 16 };

struct ct_waiting {
    struct ct_packet element;
    uint32_t weight; /* how many P0 elements it is */
};

/* A zeroed one is empty. */
struct ct_speculation {
    CT_VEC(struct ct_waiting) queue;
    size_t first;
    uint64_t depth; /* the sum of the weights, and 0 just when the queue is empty */
};

/* Each returns false if the trace asks for what cannot be. */
bool ct_speculation_add(struct ct_speculation *waiting, const struct ct_flow *flow,
                        const struct ct_packet *element, uint32_t weight);
bool ct_speculation_commit(struct ct_speculation *waiting, const struct ct_flow *flow, uint64_t count);
bool ct_speculation_cancel(struct ct_speculation *waiting, const struct ct_flow *flow, uint64_t count);
bool ct_speculation_mispredict(struct ct_speculation *waiting);

/* Cancels everything. Timestamps and cycle counts still count. */
void ct_speculation_discard(struct ct_speculation *waiting, const struct ct_flow *flow);

bool ct_speculations_agree(const struct ct_speculation *a, const struct ct_speculation *b);

/* False when memory runs out. */
bool ct_speculation_copy(struct ct_speculation *to, const struct ct_speculation *from);

#endif
