/* A stretch of the output is what lies between two points in time, on all lanes. The caller lists what may
 * have samples in it, and a thread makes them and gives them to the sink in order. A passage that outlasts
 * one stretch is listed in the next too. */
#ifndef CT_ANALYSIS_SAMPLES_STRETCH_H
#define CT_ANALYSIS_SAMPLES_STRETCH_H

#include "analysis/samples/synthesis.h"

/* A point in the output. Records have rank 0, and trace has its lane's. In timeless order, all is 0. */
struct ct_turn {
    uint64_t time, rank;
};

static inline bool ct_turn_precedes(struct ct_turn a, struct ct_turn b)
{
    return a.time != b.time ? a.time < b.time : a.rank < b.rank;
}

enum ct_entry_kind {
    CT_ENTRY_PASSAGE, /* a ct_passage */
    CT_ENTRY_BRANCH,  /* a ct_lone_branch */
    CT_ENTRY_SAMPLE,  /* a ct_whole_sample that was synthesized */
    CT_ENTRY_RECORD,  /* a ct_whole_sample, of which only the history counts unless the record is a sample */
    CT_ENTRY_GAP,     /* a ct_slice */
};

/* A work's items are these, in order of their start. */
struct ct_entry {
    struct ct_turn start, end;
    uint32_t words; /* in its body */
    uint8_t kind;
    bool is_carried; /* from the stretch before */
    uint64_t body[];
};

struct ct_lone_branch {
    struct ct_sample common;
    struct ct_branch_sample sample;
};

/* Its branches, its call chain and the record's bytes follow it, in place of what it points to. */
struct ct_whole_sample {
    struct ct_sample sample;
    struct ct_record record;
    uint64_t rest[];
};

/* A work's data. */
struct ct_stretch {
    struct ct_turn after, through;
};

/* What all threads share. */
struct ct_stretches {
    const struct ct_sampling *sampling;
    const struct ct_sample_sink *sink;
    const struct ct_machine *machine;
    struct ct_reduction *reduction;
    struct ct_turn latest;  /* the start of the latest entry */
    struct ct_turn through; /* the end of the latest stretch */
    size_t carried_cost;
    uint64_t skipped;
};

/* For the session's reduction, which then goes into STRETCHES. */
struct ct_reducer ct_stretch_reducer(struct ct_stretches *stretches);

/* Lists an entry with a body of SIZE bytes, and returns that to be filled in. It first ends the stretch if
 * that has grown large. NULL on failure. */
void *ct_stretch_add(struct ct_stretches *stretches, struct ct_entry entry, size_t size, struct ct_load *load,
                     size_t cost, struct ct_error *error);

/* Ends the stretch, as nothing that is yet to be listed comes before NEXT. */
bool ct_stretch_end(struct ct_stretches *stretches, struct ct_turn next, struct ct_error *error);

/* The space that finds a recorded sample's addresses. */
const struct ct_space *ct_sample_space(const struct ct_machine *machine, const struct ct_sample *sample);

#endif
