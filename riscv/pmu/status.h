/* Why the driver refused something. */
#ifndef CT_PMU_STATUS_H
#define CT_PMU_STATUS_H

enum ct_pmu_status {
    CT_PMU_OK,
    CT_PMU_NO_SBI,
    CT_PMU_NO_DELEGATION,
    CT_PMU_NO_COUNTER,
    CT_PMU_NO_SAMPLING,
    CT_PMU_NO_BRANCH_HOOKS,
    CT_PMU_NO_CTR,
    CT_PMU_BAD_DEPTH,
    CT_PMU_BAD_EVENT,
    CT_PMU_BAD_PERIOD,
    CT_PMU_BAD_FILTER,
    CT_PMU_UNWRITABLE_FILTER,
    CT_PMU_FILTER_CONFLICT,
    CT_PMU_DUPLICATE_EVENT,
    CT_PMU_BAD_STATE,
    CT_PMU_FIRMWARE_ERROR,
    CT_PMU_TOO_LARGE,
    CT_PMU_FOREIGN_EVENT,
    CT_PMU_WRITE_FAILED,
};

/* The cause and the remedy, in a line. */
const char *ct_pmu_status_text(enum ct_pmu_status status);

#endif
