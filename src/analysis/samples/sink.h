/* Where samples go. */
#ifndef CT_ANALYSIS_SAMPLES_SINK_H
#define CT_ANALYSIS_SAMPLES_SINK_H

#include "analysis/source/filter.h"
#include "engine/reducer.h"

/* A synthesized sample without what it shares with its neighbours. */
struct ct_branch_sample {
    const struct ct_sample *common; /* all else: event, thread, CPU, space and mode */
    uint64_t ip, addr;
    /* The positions of those two, which are the same in every process that has the code. FROM is 0 if either
     * is not known. */
    uint64_t from, to;
    uint64_t time;
    uint32_t flags; /* ct_branch_flags */
    uint8_t isa, instruction_size;
    uint16_t depth; /* of the call stack, for `callindent`, if the sink wants depths */
};

enum { CT_BATCH = 256 };

/* At most CT_BATCH, all of one event. */
typedef bool ct_batch_taker(void *local, const struct ct_branch_sample *samples, size_t count,
                            struct ct_error *error);

/* A thread gets a stretch of the output at a time, in output order, and the caller's thread then merges the
 * stretches in order. Any callback may be NULL. One that returns false has filled in the error. */
struct ct_sample_sink {
    void *context;
    const struct ct_filter *within; /* or NULL. It gets no sample from outside the calls that this takes. */
    bool wants_depths;
    bool is_serial; /* the caller's thread gets everything, for a sink that keeps state between samples */
    /* A thread's own state; NULL when memory runs out. Without it, `context` serves as that. */
    void *(*create)(void *context);
    void (*destroy)(void *local);
    /* Before each stretch, which is to be written to WORK's `out` and `notes` if there is a `merge`. */
    void (*begin)(void *local, struct ct_work *work);
    bool (*merge)(void *context, struct ct_work *work, struct ct_error *error);
    /* All that there is has been merged, and more may be long in coming. */
    bool (*flush)(void *context, struct ct_error *error);

    /* Every record but the samples. */
    bool (*record)(void *local, const struct ct_record *record, struct ct_error *error);
    /* Recorded samples, with history attached if it was asked for, and synthesized instruction samples. */
    bool (*sample)(void *local, const struct ct_sample *sample, struct ct_error *error);
    ct_batch_taker *branches;
    ct_batch_taker *instructions; /* in place of `sample`, where that is faster and they have no history */
    /* A CT_SLICE_GAP, under --itrace=e. */
    bool (*gap)(void *local, const struct ct_slice *gap, struct ct_error *error);
};

#endif
