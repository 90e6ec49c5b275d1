/* A capture as perf's tools see it: records, recorded samples and samples synthesized from trace, in order.
 */
#ifndef CT_ANALYSIS_SAMPLES_SAMPLES_H
#define CT_ANALYSIS_SAMPLES_SAMPLES_H

#include "engine/slice.h"

enum { CT_ITRACE_MAX_SIZE = 1024 }; /* of a call chain or a branch stack, as in perf */

/* perf's --itrace options. */
struct ct_itrace {
    bool instructions, branches, calls, returns, errors; /* i, b, c, r, e */
    bool callchain, last_branch;                         /* g, l */
    bool add_callchain, add_last_branch;                 /* G, L */
    bool timeless, time_from_trace;                      /* Z, T */
    uint64_t period;                                     /* in instructions */
    uint64_t skip;                                       /* s */
    unsigned callchain_size, last_branch_size;
};

/* The commands whose defaults for --itrace differ. */
enum ct_itrace_user { CT_ITRACE_SCRIPT, CT_ITRACE_REPORT, CT_ITRACE_INJECT };

/* TEXT is NULL when the option was not given, and empty when it was given bare. */
bool ct_itrace_parse(const char *text, enum ct_itrace_user user, const struct ct_capture *capture,
                     struct ct_itrace *itrace, struct ct_error *error);

/* A synthesized sample without what it shares with its neighbours. */
struct ct_branch_sample {
    uint64_t ip, addr;
    uint32_t flags; /* ct_branch_flags */
    uint8_t isa, instruction_size;
    uint16_t depth; /* of the call stack, for `callindent`, if the sink wants depths */
};

enum { CT_BATCH = 256 };

/* COMMON holds all else of the COUNT samples, at most CT_BATCH: event, thread, CPU, time, space and mode. */
typedef bool ct_batch_taker(void *context, const struct ct_sample *common,
                            const struct ct_branch_sample *samples, size_t count, struct ct_error *error);

/* Called on the caller's thread, in output order. Any callback may be NULL. One that returns false has filled
 * in the error. */
struct ct_sample_sink {
    void *context;
    bool wants_depths;
    /* Every record but the samples. */
    bool (*record)(void *context, const struct ct_record *record, struct ct_error *error);
    /* Recorded samples, with history attached if it was asked for, and synthesized instruction samples. */
    bool (*sample)(void *context, const struct ct_sample *sample, struct ct_error *error);
    ct_batch_taker *branches;
    ct_batch_taker *instructions; /* in place of `sample`, where that is faster and they have no history */
    /* A CT_SLICE_GAP, under --itrace=e. */
    bool (*gap)(void *context, const struct ct_slice *gap, struct ct_error *error);
};

struct ct_samples;

/* ITRACE is NULL for --no-itrace. Refuses options that the capture cannot satisfy. */
struct ct_samples *ct_samples_open(struct ct_trace *trace, const struct ct_itrace *itrace,
                                   struct ct_error *error);

/* The events that synthesized samples will point to, as perf would describe them; NULL if there will be none.
 */
const struct ct_perf_event *ct_samples_instruction_event(const struct ct_samples *samples);
const struct ct_perf_event *ct_samples_branch_event(const struct ct_samples *samples);

bool ct_samples_run(struct ct_samples *samples, const struct ct_sample_sink *sink, struct ct_error *error);
void ct_samples_close(struct ct_samples *samples);

#endif
