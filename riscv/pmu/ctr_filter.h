/* One event's view of the control transfer records: perf's branch filter as control bits for the hardware,
 * and as a sieve for what the hardware recorded on behalf of other events. */
#ifndef CT_PMU_CTR_FILTER_H
#define CT_PMU_CTR_FILTER_H

#include "capture/perf_layout.h"
#include "pmu/ctr_registers.h"
#include "pmu/status.h"

struct ct_address_range {
    uintptr_t start, size; /* it may wrap around */
};

struct ct_ctr_filter {
    /* Set by ct_ctr_filter_fit. */
    int32_t type_flags[CT_CTR_TYPES]; /* a branch entry's; -1 for a type that is unwanted or partial */
    bool hides_a_mode;
    struct ct_address_range visible; /* only with hides_a_mode */
    unsigned partial_types;          /* kept, with 0 for an end that is not visible */

    struct ct_ctr_filter *next; /* on the same hart */
    uint64_t control;           /* sctrctl, if this were the only filter */
    unsigned long mispredicted; /* CT_CTR_TARGET_MISPREDICTED, or 0 if the event declines it */
    unsigned long cycles_valid; /* CT_CTR_DATA_CYCLES_VALID, or 0 likewise */
};

/* BRANCH_FILTER is a set of CT_PERF_SAMPLE_BRANCH_ bits. */
enum ct_pmu_status ct_ctr_filter_init(struct ct_ctr_filter *filter, uint64_t branch_filter);

/* Prepares for hardware that records under CONTROL, which admits all that the filter does. */
void ct_ctr_filter_fit(struct ct_ctr_filter *filter, uint64_t control, struct ct_address_range user_code);

/* Copies what the filter wants of the newest DEPTH records, newest first, and returns how many. Recording
 * must be frozen. */
size_t ct_ctr_filter_read(const struct ct_ctr_filter *filter, unsigned depth, struct ct_branch_entry *out);

#endif
