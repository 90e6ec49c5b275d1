/* The fixed cycle and instret counters, which S-mode can only read. */
#include "pmu/backend.h"
#include "pmu/hardware.h"

static enum ct_pmu_status init(struct ct_pmu_hart *hart)
{
    /* Firmware may hide either through mcounteren. */
    hart->counters = ct_csr_exists(CT_CSR_CYCLE) ? 1 : 0;
    hart->counters |= ct_csr_exists(CT_CSR_INSTRET) ? 1 << (CT_CSR_INSTRET - CT_CSR_CYCLE) : 0;
    return CT_PMU_OK;
}

static enum ct_pmu_status acquire(struct ct_pmu_hart *hart, const struct ct_pmu_config *config,
                                  struct ct_pmu_counter *counter)
{
    unsigned index = config->config == CT_PERF_COUNT_HW_INSTRUCTIONS ? CT_CSR_INSTRET - CT_CSR_CYCLE : 0;
    if (config->type != CT_PERF_TYPE_HARDWARE || config->config > CT_PERF_COUNT_HW_INSTRUCTIONS ||
        !(hart->counters >> index & 1))
        return CT_PMU_NO_COUNTER;
    *counter = (struct ct_pmu_counter){.index = index, .mask = UINT64_MAX};
    return CT_PMU_OK;
}

const struct ct_pmu_backend ct_pmu_legacy = {.init = init, .acquire = acquire};
