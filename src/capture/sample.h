/* A sample, recorded or synthesized, in the one form that every output takes. */
#ifndef CT_CAPTURE_SAMPLE_H
#define CT_CAPTURE_SAMPLE_H

#include "capture/perf_layout.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What kind of branch a sample is. The values are those of perf's dlfilter interface. */
enum ct_branch_flags {
    CT_FLAG_BRANCH = 1 << 0,
    CT_FLAG_CALL = 1 << 1,
    CT_FLAG_RETURN = 1 << 2,
    CT_FLAG_CONDITIONAL = 1 << 3,
    CT_FLAG_SYSCALLRET = 1 << 4,
    CT_FLAG_ASYNC = 1 << 5,
    CT_FLAG_INTERRUPT = 1 << 6,
    CT_FLAG_TX_ABORT = 1 << 7,
    CT_FLAG_TRACE_BEGIN = 1 << 8,
    CT_FLAG_TRACE_END = 1 << 9,
    CT_FLAG_NOT_TAKEN = 1 << 16,
};

struct ct_event;
struct ct_record;
struct ct_space;

struct ct_sample {
    const struct ct_event *event;
    const struct ct_record *record; /* NULL if it was synthesized */
    const struct ct_space *space;   /* set by the analysis; finds user and kernel addresses alike */
    uint64_t ip, addr, period, id;
    uint64_t time;            /* 0 if it has none */
    uint64_t moment;          /* see ct_record */
    int32_t pid, tid, cpu;    /* -1 if unknown */
    uint8_t cpumode;          /* the low bits of a record's misc field */
    uint32_t flags;           /* ct_branch_flags */
    uint8_t isa;              /* enum ct_isa, for synthesized samples */
    uint8_t instruction_size; /* at ip, from the decoder; 0 if unknown or unreadable */

    bool has_branch_stack;
    uint64_t hardware_index;
    const struct ct_branch_entry *branches; /* newest first */
    size_t branch_count;
    const uint64_t *callchain; /* with context markers, as in perf.data */
    size_t callchain_count;
    const uint8_t *aux; /* PERF_SAMPLE_AUX */
    size_t aux_size;
};

#endif
