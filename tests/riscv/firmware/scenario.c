/* Records whatever the file `scenario` describes. emulator.py writes it. */
#include "demo/frame.h"
#include "demo/host.h"
#include "demo/recording.h"
#include "pmu/backend.h"
#include "pmu/hardware.h"

void first(void), second(void), third(void);

enum { EVENTS_MAX = 3, INJECTED_MAX = 16 };

static struct scenario {
    uint64_t backend, depth, harts, time_slice, buffer_size, tasks;
    uint64_t stop_at, delete_at; /* the overflow after which the last event is stopped or deleted */
    uint64_t measure, output;
    /* QEMU reports neither cycles nor mispredictions. Records take these in turn: the cycle fields of
     * ctrdata, and in bit 0 a misprediction. */
    uint64_t injected_count, injected[INJECTED_MAX];
    uint64_t event_count;
    struct {
        uint64_t config, period, exclude_user, exclude_kernel, branch_filter;
    } events[EVENTS_MAX];
} scenario;

/* The linker puts these wrappers between the kernel and the driver. */
unsigned long real_overflow(struct ct_pmu_hart *hart, uintptr_t pc,
                            bool user) __asm__("__real_ct_pmu_overflow");
unsigned long wrap_overflow(struct ct_pmu_hart *hart, uintptr_t pc,
                            bool user) __asm__("__wrap_ct_pmu_overflow");
ct_pmu_callback real_output __asm__("__real_ct_perf_buffer_sample");
ct_pmu_callback wrap_output __asm__("__wrap_ct_perf_buffer_sample");

static size_t records_sampled;

void wrap_output(void *context, const struct ct_pmu_sample *sample)
{
    records_sampled = sample->branch_count;
    if (scenario.output)
        real_output(context, sample);
}

static void inject(unsigned depth)
{
    for (unsigned i = 0; i < depth; i++) {
        ct_csr_write(CT_CSR_SISELECT, CT_CTR_NEWEST + i);
        uint64_t word = scenario.injected[i % scenario.injected_count];
        ct_csr_write(CT_CSR_SIREG2, ct_csr_read(CT_CSR_SIREG2) | (word & 1));
        ct_csr_write(CT_CSR_SIREG3, (ct_csr_read(CT_CSR_SIREG3) & CT_CTR_DATA_TYPE) | (word & ~1UL));
    }
}

/* Under -icount a cycle is an instruction. The meter belongs to another instance of the driver, so that the
 * handler does not stop it. */
static struct ct_pmu_event supervisor_meter = {
    .config = &(const struct ct_pmu_config){.config = CT_PERF_COUNT_HW_CPU_CYCLES, .exclude_user = true}};

static void start_meter(void)
{
    static struct ct_pmu_hart hart;
    if (ct_pmu_init(&hart, &(struct ct_pmu_platform){.backend = &ct_pmu_sbi}) ||
        ct_pmu_add(&hart, &supervisor_meter) || ct_pmu_start(&supervisor_meter))
        host_fail("no counter for the meter");
}

static unsigned long measure_overflow(struct ct_pmu_hart *hart, uintptr_t pc, bool user)
{
    unsigned meter = supervisor_meter.counter.index;
    uint64_t first_reading = ct_counter_read(meter), before = ct_counter_read(meter);
    uint64_t total = ct_csr_read(CT_CSR_INSTRET);
    unsigned long thaw = real_overflow(hart, pc, user);
    total = ct_csr_read(CT_CSR_INSTRET) - total;
    uint64_t after = ct_counter_read(meter), cost_of_reading = before - first_reading;
    host_report("records", records_sampled);
    host_report("driver", after - before - cost_of_reading);
    host_report("total", total);
    return thaw;
}

unsigned long wrap_overflow(struct ct_pmu_hart *hart, uintptr_t pc, bool user)
{
    static uint64_t overflows;
    if (scenario.injected_count)
        inject(hart->ctr.depth);
    unsigned long thaw = scenario.measure ? measure_overflow(hart, pc, user) : real_overflow(hart, pc, user);
    if (++overflows == scenario.stop_at)
        ct_pmu_stop(hart->events);
    if (overflows == scenario.delete_at)
        ct_pmu_del(hart->events);
    return thaw;
}

void kernel_main(unsigned long hart_id)
{
    host_read_file("scenario", &scenario, sizeof scenario);
    if (scenario.measure)
        start_meter();

    struct ct_pmu_backend without_switch_hook = ct_pmu_sbi;
    without_switch_hook.on_switch = NULL;
    const struct ct_pmu_backend *backends[] = {&ct_pmu_sbi, &ct_pmu_delegated, &ct_pmu_legacy,
                                               &without_switch_hook};

    struct ct_pmu_config events[EVENTS_MAX];
    for (size_t i = 0; i < EVENTS_MAX; i++)
        events[i] = (struct ct_pmu_config){
            .type = CT_PERF_TYPE_HARDWARE,
            .config = scenario.events[i].config,
            .period = scenario.events[i].period,
            .exclude_user = scenario.events[i].exclude_user,
            .exclude_kernel = scenario.events[i].exclude_kernel,
            .branch_filter = scenario.events[i].branch_filter,
        };
    struct recording recording = {
        .backend = backends[scenario.backend],
        .depth = (unsigned)scenario.depth,
        .hart_count = (unsigned)scenario.harts,
        .time_slice = scenario.time_slice,
        .buffer_size = scenario.buffer_size,
        .events = events,
        .event_count = scenario.event_count,
        .programs = (const struct program[]){{"first", first}, {"second", second}, {"third", third}},
        .program_count = scenario.tasks,
    };
    record(hart_id, &recording);
    host_exit(0);
}
