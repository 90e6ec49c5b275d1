/* Exact counts of everything that ran, counted by path on the threads, and given in no order. */
#ifndef CT_ANALYSIS_COUNTS_TALLY_H
#define CT_ANALYSIS_COUNTS_TALLY_H

#include "analysis/source/filter.h"
#include "engine/session.h"

/* Instructions from a branch's target to the next taken branch. A run also starts and ends wherever the trace
 * does, and at exceptions and thread switches. */
struct ct_run_count {
    const struct ct_mapping *mapping; /* or NULL. It stands for all that map the same bytes, anywhere. */
    uint64_t first, last;             /* the addresses of its first and last instructions */
    uint64_t count;
    uint8_t isa;
    bool ends_untaken; /* its last instruction is a branch that was not taken */
    uint32_t group;
};

/* A taken branch whose target is known to have run. Exception entries and returns are not branches here. */
struct ct_edge_count {
    const struct ct_mapping *source, *target; /* as a run's */
    uint64_t from, to;
    uint64_t count;
    uint8_t flags; /* ct_instruction_flags of the branch */
    uint32_t group;
};

/* Called on the caller's thread. The same run or edge may come many times, and its counts add up. A callback
 * that returns false has filled in the error. */
struct ct_tally_sink {
    void *context;
    bool (*run)(void *context, const struct ct_run_count *run, struct ct_error *error);
    bool (*edge)(void *context, const struct ct_edge_count *edge, struct ct_error *error);
    /* If set, runs and edges may come at the same time, on a thread each, which may call this after its last.
     */
    bool (*settle)(void *context, bool edges, struct ct_error *error);
    /* Or NULL. An instruction that failed its condition, as a run of one, where the trace tells of each. A
     * plain jump is left out, since testing the condition is what it is for. */
    bool (*failure)(void *context, const struct ct_run_count *instruction, struct ct_error *error);
};

#define CT_NO_GROUP UINT32_MAX

struct ct_tally_options {
    unsigned shard, shard_count; /* counts only this part, from 0; 0 of 0 is everything */
    bool open_edges;    /* also give indirect branches after which the trace stops, with 0 as their target */
    bool needs_time;    /* for `group` */
    bool loads_symbols; /* for the sink, on all threads as each binary is met */
    /* If set, it sees each slice of steps, which it may cut, and says which group its runs and edges belong
     * to. Those of CT_NO_GROUP are left out. Otherwise all are of group 0. */
    bool (*group)(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *group,
                  struct ct_error *error);
    void *context;
    const struct ct_filter *within; /* or NULL. What is outside the calls that it takes is left out too. */
};

/* A tally that was made earlier. */
struct ct_stored_tally {
    bool (*replay)(void *context, const struct ct_tally_options *options, const struct ct_tally_sink *sink,
                   struct ct_error *error);
    void *context;
    bool is_sampled; /* some of it came from branch stacks */
};

/* Counts the capture's buffers, or its AUX samples' payloads. Leaves the totals in the trace. Getting no
 * instruction is an error, except for a shard. */
bool ct_tally(struct ct_trace *trace, const struct ct_tally_options *options,
              const struct ct_tally_sink *sink, struct ct_error *error);

#endif
