/* Keeps elements from the flow for as long as later ones must decide what they mean. That is rare: after a
 * timestamp that leaps ahead, and where the records leave the thread or the code in doubt. */
#ifndef CT_PROTOCOL_ETM4_DELAY_H
#define CT_PROTOCOL_ETM4_DELAY_H

#include "protocol/etm4/elements.h"

struct ct_delay {
    CT_VEC(struct ct_packet) elements;
    uint32_t weight;
    bool has_sync, has_pause;
};

/* A flow's `own`. A zeroed one is empty. */
struct ct_delays {
    struct ct_delay for_time, for_place;
};

void ct_delay_element(const struct ct_flow *flow, const struct ct_packet *element);

/* Takes at least one of the atoms, and returns how many. */
unsigned ct_delay_atoms(const struct ct_flow *flow, uint64_t atoms);

/* Nothing more is coming that could decide. */
void ct_delay_end(const struct ct_flow *flow);

/* Whether each element has to come by itself, readings too. */
static inline bool ct_flow_needs_care(const struct ct_flow *flow)
{
    struct ct_recorder *recorder = flow->recorder;
    if (recorder->core->has_context && !recorder->located && !flow->state->waits)
        ct_recorder_locate(recorder);
    return recorder->has_doubt || flow->state->waits;
}

#endif
