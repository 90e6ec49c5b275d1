/* On bare metal nothing but the trace shows that the code is what ran, and some trace fits any code by
 * chance. So at the first sync, and at the first after a mismatch, the trace ahead is tried before any of it
 * is counted. */
#ifndef CT_PROTOCOL_TRIAL_H
#define CT_PROTOCOL_TRIAL_H

#include "protocol/decoder.h"

enum { CT_TRIAL_SIZE = 256 };

/* Past any packet that a decoder is given, for the sync itself and for the last packet that is tried. */
_Static_assert(CT_TRIAL_SIZE + 2 * CT_DECODER_LOOKAHEAD <= CT_TRIAL_LOOKAHEAD, "no trial is cut");

struct ct_trial {
    size_t (*decode)(const struct ct_decoder *decoder, size_t at, size_t stop);
    void *state;              /* a copy of the decoder's, which is spent */
    size_t at;                /* where the sync ends */
    unsigned last_mismatches; /* how many may pass for damage, where too little trace is left to tell */
};

static inline bool ct_needs_trial(const struct ct_recorder *recorder)
{
    return recorder->core->verdict != CT_FITS && !recorder->trial_end &&
           ct_is_bare_metal(recorder->settings->capture);
}

/* For a decoder that forgives no mismatch. */
static inline bool ct_trial_is_over(const struct ct_recorder *recorder)
{
    return recorder->trial_end && (recorder->misfits || recorder->log->steps.count >= recorder->trial_end);
}

/* If not, the decoder must note a mismatch and wait for the next sync. */
bool ct_passes_trial(const struct ct_decoder *decoder, struct ct_trial trial);

#endif
