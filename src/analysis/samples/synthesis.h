/* Makes instruction and branch samples of slices. */
#ifndef CT_ANALYSIS_SAMPLES_SYNTHESIS_H
#define CT_ANALYSIS_SAMPLES_SYNTHESIS_H

#include "analysis/samples/samples.h"
#include "analysis/stacks/follower.h"

/* The caller fills in the first group, and zeroes the rest. */
struct ct_synthesis {
    const struct ct_itrace *itrace;
    const struct ct_trace_layout *layout;
    const struct ct_perf_event *instruction_event, *branch_event; /* NULL for samples that are not wanted */
    const struct ct_sample_sink *sink;
    struct ct_follower *follower; /* whose visitor is ct_synthesize_branches, if there is a branch event */
    bool batches_instructions;    /* they have no history, and no branch samples between them */

    uint64_t skipped;
    CT_VEC(uint64_t) since_sample; /* instructions, by thread in a per-thread recording and else by lane */
    CT_VEC(uint32_t) last_buffers; /* by stream */
    uint64_t chain[CT_ITRACE_MAX_SIZE + 1];
    struct ct_branch_sample batch[CT_BATCH];
    size_t batched; /* instruction samples that wait in it */
};

/* Has the follower follow SLICE. */
bool ct_synthesize(struct ct_synthesis *synthesis, const struct ct_slice *slice);

ct_walk_visitor ct_synthesize_branches;

void ct_synthesis_free(struct ct_synthesis *synthesis);

#endif
