/* Gives a recorded sample the history that its thread has collected, wherever the trace came from. */
#ifndef CT_ANALYSIS_SAMPLES_ATTACH_H
#define CT_ANALYSIS_SAMPLES_ATTACH_H

#include "analysis/samples/itrace.h"
#include "analysis/stacks/follower.h"

/* How many branches a history must keep for ITRACE's L. */
unsigned ct_attach_kept_branches(const struct ct_itrace *itrace, const struct ct_capture *capture);

/* SAMPLE then points into the history, until more is followed, and into CHAIN. */
void ct_attach_history(const struct ct_itrace *itrace, struct ct_follower *follower, struct ct_sample *sample,
                       uint64_t chain[CT_ITRACE_MAX_SIZE + 1]);

#endif
