/* What the PMU core asks of a way to reach the counters. */
#ifndef CT_PMU_BACKEND_H
#define CT_PMU_BACKEND_H

#include "pmu/pmu.h"

struct ct_pmu_backend {
    enum ct_pmu_status (*init)(struct ct_pmu_hart *hart);
    enum ct_pmu_status (*acquire)(struct ct_pmu_hart *hart, const struct ct_pmu_config *config,
                                  struct ct_pmu_counter *counter);

    /* Never called for fixed counters. `start` also rearms the overflow interrupt. */
    void (*release)(const struct ct_pmu_counter *counter);
    bool (*start)(const struct ct_pmu_counter *counter, uint64_t value);
    void (*stop)(unsigned long counters);

    /* Optional hooks. Without `on_add`, events with a branch filter are refused. */
    enum ct_pmu_status (*on_add)(struct ct_pmu_hart *hart, struct ct_pmu_event *event);
    void (*on_delete)(struct ct_pmu_hart *hart, struct ct_pmu_event *event);
    void (*on_switch)(struct ct_pmu_hart *hart, struct ct_pmu_task *previous, struct ct_pmu_task *next);
};

/* Whether the event needs more than a counter that always runs. */
static inline bool ct_pmu_needs_sscofpmf(const struct ct_pmu_config *config)
{
    return config->period || config->exclude_user || config->exclude_kernel;
}

#endif
