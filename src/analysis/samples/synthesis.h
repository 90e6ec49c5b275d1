/* Makes the instruction and branch samples of one slice of steps, a few at a time, on any thread. */
#ifndef CT_ANALYSIS_SAMPLES_SYNTHESIS_H
#define CT_ANALYSIS_SAMPLES_SYNTHESIS_H

#include "analysis/samples/itrace.h"
#include "analysis/samples/sink.h"
#include "analysis/stacks/history.h"

/* Which samples are made. */
struct ct_sampling {
    const struct ct_itrace *itrace;
    const struct ct_perf_event *instruction_event, *branch_event; /* NULL for samples that are not wanted */
    bool is_timed;
    bool has_depths;
    bool batches_instructions; /* they have no history */
};

/* A slice, and the state that it starts from. */
struct ct_passage {
    struct ct_slice slice;
    uint64_t until_sample;   /* how many instructions come before the next that is sampled */
    uint32_t previous_flags; /* of the branch before it */
    bool has_arrival;        /* that branch is a sample of this passage */
    struct ct_branch_sample arrival;
    const struct ct_call *stack;
    size_t history_count;
    struct ct_branch_entry history[];
};

/* Set `sampling` in a zeroed one, and the `landings` of its stacks. */
struct ct_synthesis {
    const struct ct_sampling *sampling;
    const struct ct_passage *passage;
    /* What is ready: some of a batch, or else the whole sample alone. Its time is the batch's first too. */
    struct ct_sample sample;
    bool is_batch;
    size_t next, count;
    struct ct_branch_sample batch[CT_BATCH];

    uint64_t branches_from; /* the place of the first branch that has not been sampled */
    uint64_t followed;      /* and of the first that is not in the history and the stack */
    uint64_t next_sample;   /* the instruction */
    const struct ct_step *branch_step, *sample_step, *followed_step;
    struct ct_dial branch_dial;
    struct ct_history history;
    struct ct_stack stack, depths;
    bool failed; /* memory ran out */
    uint64_t chain[CT_ITRACE_MAX_SIZE + 1];
};

void ct_synthesis_start(struct ct_synthesis *synthesis, const struct ct_passage *passage);
void ct_synthesis_clear(struct ct_synthesis *synthesis);

/* Makes more samples ready. False if there are no more. */
bool ct_synthesis_refill(struct ct_synthesis *synthesis);

/* What all of EVENT's samples at PLACE share, with the time and moment of SLICE. */
struct ct_sample ct_sample_at(const struct ct_perf_event *event, const struct ct_place *place,
                              const struct ct_slice *slice);

/* Whether the options ask for such a branch. DEPTH is the stack's after it. */
bool ct_sample_branch(const struct ct_itrace *itrace, const struct ct_branch *branch, size_t depth,
                      struct ct_branch_sample *sample);

/* Gives an instruction sample the history that the options ask for. It then points into HISTORY and CHAIN. */
void ct_sample_history(const struct ct_itrace *itrace, const struct ct_history *history,
                       struct ct_stack stack, uint64_t chain[CT_ITRACE_MAX_SIZE + 1],
                       struct ct_sample *sample);

#endif
