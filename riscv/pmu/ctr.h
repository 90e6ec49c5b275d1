/* One hart's control transfer records: what the hardware offers, who uses it, and whose branches it holds. */
#ifndef CT_PMU_CTR_H
#define CT_PMU_CTR_H

#include "pmu/ctr_filter.h"

enum { CT_CTR_DEPTH_MAX = CT_CTR_DEPTH_MIN << (CT_CTR_DEPTH_CODES - 1) };

struct ct_ctr_record {
    unsigned long source, target, data;
};

/* A task's call stack while it is switched out. The task's owner sets `records` and `capacity` and zeroes the
 * rest. Calls that do not fit are forgotten, oldest first. */
struct ct_ctr_stack {
    struct ct_ctr_record *records;
    unsigned capacity, count;
    uint64_t control; /* that it was recorded under */
};

struct ct_ctr {
    unsigned depth;    /* 0 if the hart has no CTR that S-mode can use */
    uint64_t writable; /* of the bits of sctrctl that filters need */
    bool has_types;
    struct ct_address_range user_code;

    unsigned users;
    struct ct_ctr_filter *filters;
    uint64_t control; /* the union of the filters */
};

/* Sets the depth, or the largest for 0. A hart without CTR is no error until a filter is added. */
enum ct_pmu_status ct_ctr_probe(struct ct_ctr *ctr, unsigned depth, struct ct_address_range user_code);

enum ct_pmu_status ct_ctr_add(struct ct_ctr *ctr, struct ct_ctr_filter *filter);
void ct_ctr_delete(struct ct_ctr *ctr, struct ct_ctr_filter *filter);

/* Either stack may be null. */
void ct_ctr_switch(const struct ct_ctr *ctr, struct ct_ctr_stack *previous, struct ct_ctr_stack *next);

#endif
