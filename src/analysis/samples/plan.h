/* The caller's part in making samples: it merges a capture's records with the slices of its trace, and lists
 * each for a thread, with the state that it starts from. */
#ifndef CT_ANALYSIS_SAMPLES_PLAN_H
#define CT_ANALYSIS_SAMPLES_PLAN_H

#include "analysis/samples/stretch.h"
#include "analysis/stacks/within.h"

/* Fill in the first group, and zero the rest. */
struct ct_sample_plan {
    struct ct_trace *trace;
    struct ct_session *session;
    bool decodes; /* something needs the trace */
    struct ct_sampling sampling;

    struct ct_stretches stretches;
    struct ct_follower follower;
    struct ct_within within;
    const struct ct_slice *slice; /* taken from the session, and not yet followed */
    bool attaches, trace_is_over;
    bool is_arriving, has_arrival; /* at some steps, by a branch that is a sample */
    struct ct_branch_sample arrival;
    size_t sample_cost;
    CT_VEC(uint64_t) since_sample; /* instructions, by thread in a per-thread recording and else by lane */
    ct_words early;                /* records from the horizon on, each a ct_record and its bytes */
    uint64_t chain[CT_ITRACE_MAX_SIZE + 1];
};

bool ct_sample_plan_run(struct ct_sample_plan *plan, const struct ct_sample_sink *sink,
                        struct ct_error *error);

/* It closes the session too, and with it the threads' shares of the sink. Only `sampling` stays. */
void ct_sample_plan_clear(struct ct_sample_plan *plan);

#endif
