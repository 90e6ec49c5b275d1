/* The demo: three tasks on one hart, sampled like `perf record -e instructions:u -c 10007 -j
 * any,u,save_type`. */
#include "demo/frame.h"
#include "demo/host.h"
#include "demo/recording.h"
#include "demo/workloads.h"

static const struct program programs[] = {
    {"sorter", sorter_main},
    {"interpreter", interpreter_main},
    {"primes", primes_main},
};

static const struct ct_pmu_config instructions = {
    .type = CT_PERF_TYPE_HARDWARE,
    .config = CT_PERF_COUNT_HW_INSTRUCTIONS,
    .period = 10007,
    .exclude_kernel = true,
    .branch_filter = CT_PERF_SAMPLE_BRANCH_ANY | CT_PERF_SAMPLE_BRANCH_TYPE_SAVE,
};

static const struct recording demo = {
    .backend = &ct_pmu_sbi,
    .depth = 32,
    .hart_count = 1,
    .time_slice = 250000,
    .buffer_size = 1 << 16,
    .events = &instructions,
    .event_count = 1,
    .programs = programs,
    .program_count = sizeof programs / sizeof *programs,
};

void kernel_main(unsigned long hart_id)
{
    record(hart_id, &demo);
    host_exit(0);
}
