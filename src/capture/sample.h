/* A sample, recorded or synthesized, in the one form that every output takes. */
#ifndef CT_CAPTURE_SAMPLE_H
#define CT_CAPTURE_SAMPLE_H

#include "capture/perf_layout.h"

#include <coretrail/samples.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ct_perf_event;
struct ct_record;
struct ct_space;

static inline bool ct_is_guest_mode(unsigned cpumode)
{
    return cpumode == CT_PERF_MISC_GUEST_KERNEL || cpumode == CT_PERF_MISC_GUEST_USER;
}

struct ct_sample {
    const struct ct_perf_event *event;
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
