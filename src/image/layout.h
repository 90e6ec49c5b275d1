/* A binary's file, segments and bias, worked out on first use. */
#ifndef CT_IMAGE_LAYOUT_H
#define CT_IMAGE_LAYOUT_H

#include "image/state.h"

void ct_locate_and_lay_out(struct ct_binary_state *state);

/* BINARY, once it has been looked for. */
static inline struct ct_binary_state *ct_binary_located(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_state_of(binary);
    if (ct_once_begin(&state->located)) {
        ct_locate_and_lay_out(state);
        ct_once_end(&state->located);
    }
    return state;
}

#endif
