#include "pmu/pmu.h"

#include "pmu/backend.h"
#include "pmu/hardware.h"

enum ct_pmu_status ct_pmu_init(struct ct_pmu_hart *hart, const struct ct_pmu_platform *platform)
{
    __builtin_memset(hart, 0, offsetof(struct ct_pmu_hart, branches));
    hart->platform = *platform;
    return platform->backend->init(hart);
}

uint64_t ct_pmu_branch_filter(const struct ct_pmu_config *config)
{
    uint64_t filter = config->branch_filter;
    if (!filter ||
        filter & (CT_PERF_SAMPLE_BRANCH_USER | CT_PERF_SAMPLE_BRANCH_KERNEL | CT_PERF_SAMPLE_BRANCH_HV))
        return filter;
    filter |= config->exclude_user ? 0 : CT_PERF_SAMPLE_BRANCH_USER;
    return filter | (config->exclude_kernel ? 0 : CT_PERF_SAMPLE_BRANCH_KERNEL);
}

static bool period_is_usable(const struct ct_pmu_event *event)
{
    const struct ct_pmu_config *config = event->config;
    if (!config->period)
        return !config->branch_filter;
    bool counts_kernel_time = !config->exclude_kernel && config->type == CT_PERF_TYPE_HARDWARE &&
                              config->config <= CT_PERF_COUNT_HW_INSTRUCTIONS;
    return event->callback && config->period <= CT_PMU_PERIOD_MAX &&
           (!counts_kernel_time || config->period >= CT_PMU_KERNEL_PERIOD_MIN);
}

static enum ct_pmu_status check(const struct ct_pmu_hart *hart, const struct ct_pmu_event *event)
{
    const struct ct_pmu_config *config = event->config;
    if (event->hart)
        return CT_PMU_BAD_STATE;
    if (config->branch_filter && !hart->platform.backend->on_add)
        return CT_PMU_NO_BRANCH_HOOKS;
    if (config->exclude_user && config->exclude_kernel)
        return CT_PMU_BAD_EVENT;
    if (!period_is_usable(event))
        return CT_PMU_BAD_PERIOD;
    if (ct_pmu_needs_sscofpmf(config) && !hart->has_overflow_interrupt)
        return CT_PMU_NO_SAMPLING;
    for (const struct ct_pmu_event *other = hart->events; other; other = other->next)
        if (!hart->platform.duplicate_events && other->counter.bit && other->config->type == config->type &&
            other->config->config == config->config)
            return CT_PMU_DUPLICATE_EVENT;
    return CT_PMU_OK;
}

static void release_counter(const struct ct_pmu_backend *backend, const struct ct_pmu_event *event)
{
    if (event->counter.bit)
        backend->release(&event->counter);
}

enum ct_pmu_status ct_pmu_add(struct ct_pmu_hart *hart, struct ct_pmu_event *event)
{
    const struct ct_pmu_backend *backend = hart->platform.backend;
    enum ct_pmu_status status = check(hart, event);
    if (status || (status = backend->acquire(hart, event->config, &event->counter)))
        return status;
    if (backend->on_add && (status = backend->on_add(hart, event))) {
        release_counter(backend, event);
        return status;
    }
    event->hart = hart;
    event->next = hart->events;
    hart->events = event;
    return CT_PMU_OK;
}

void ct_pmu_del(struct ct_pmu_event *event)
{
    struct ct_pmu_hart *hart = event->hart;
    if (!hart)
        return;
    const struct ct_pmu_backend *backend = hart->platform.backend;
    ct_pmu_stop(event);
    if (backend->on_delete)
        backend->on_delete(hart, event);
    release_counter(backend, event);
    struct ct_pmu_event **link = &hart->events;
    while (*link != event)
        link = &(*link)->next;
    *link = event->next;
    event->hart = NULL;
}

static void update_count(struct ct_pmu_event *event)
{
    uint64_t value = ct_counter_read(event->counter.index);
    event->count += (value - event->last_value) & event->counter.mask;
    event->last_value = value;
}

static void set_stopped(struct ct_pmu_event *event)
{
    event->running = false;
    event->hart->running_counters &= ~event->counter.bit;
}

/* Makes the counter overflow at the end of the period, or after half its range so that no wrap is missed. */
static bool arm(struct ct_pmu_event *event)
{
    uint64_t period = event->config->period, elapsed = event->count - event->count_at_sample;
    uint64_t distance = event->counter.mask >> 1 & CT_PMU_PERIOD_MAX;
    if (period && elapsed >= period)
        distance = 1;
    else if (period && period - elapsed < distance)
        distance = period - elapsed;
    event->last_value = -distance & event->counter.mask;
    if (event->hart->platform.backend->start(&event->counter, event->last_value))
        return true;
    set_stopped(event);
    return false;
}

enum ct_pmu_status ct_pmu_start(struct ct_pmu_event *event)
{
    if (!event->hart)
        return CT_PMU_BAD_STATE;
    if (event->running)
        return CT_PMU_OK;
    event->running = true;
    event->hart->running_counters |= event->counter.bit;
    if (event->counter.bit)
        return arm(event) ? CT_PMU_OK : CT_PMU_FIRMWARE_ERROR;
    event->last_value = ct_counter_read(event->counter.index);
    return CT_PMU_OK;
}

void ct_pmu_stop(struct ct_pmu_event *event)
{
    if (!event->running)
        return;
    if (event->counter.bit)
        event->hart->platform.backend->stop(event->counter.bit);
    update_count(event);
    set_stopped(event);
}

uint64_t ct_pmu_read(struct ct_pmu_event *event)
{
    if (event->running)
        update_count(event);
    return event->count;
}

void ct_pmu_switch(struct ct_pmu_hart *hart, struct ct_pmu_task *next)
{
    struct ct_pmu_task *previous = hart->task;
    hart->task = next;
    if (next != previous && hart->platform.backend->on_switch)
        hart->platform.backend->on_switch(hart, previous, next);
}

static void sample_if_due(struct ct_pmu_hart *hart, struct ct_pmu_event *event, uintptr_t pc, bool user)
{
    const struct ct_pmu_config *config = event->config;
    uint64_t elapsed = event->count - event->count_at_sample;
    if (!config->period || elapsed < config->period)
        return;
    event->count_at_sample = event->count;
    bool excluded = user ? config->exclude_user : config->exclude_kernel;
    struct ct_pmu_sample sample = {
        .config = config,
        .task = hart->task,
        .ip = excluded ? 0 : pc,
        .user = user != excluded,
        .period = elapsed,
        .branches = hart->branches,
        .branch_count =
            config->branch_filter ? ct_ctr_filter_read(&event->filter, hart->ctr.depth, hart->branches) : 0,
    };
    event->callback(event->context, &sample);
}

/* The counts say which events are due. scountovf cannot: OpenSBI leaves a counter's overflow bit set if it is
 * started while an interrupt is pending. For the same reason every counter is started again. */
unsigned long ct_pmu_overflow(struct ct_pmu_hart *hart, uintptr_t pc, bool user)
{
    /* The trap has frozen recording, unless the interrupt was found by polling. */
    if (hart->ctr.users)
        ct_csr_set(CT_CSR_SCTRSTATUS, CT_CTR_FROZEN);
    if (hart->running_counters)
        hart->platform.backend->stop(hart->running_counters);
    ct_csr_clear(CT_CSR_SIP, 1UL << CT_OVERFLOW_INTERRUPT);
    for (struct ct_pmu_event *event = hart->events; event; event = event->next)
        if (event->counter.bit & hart->running_counters) {
            update_count(event);
            sample_if_due(hart, event, pc, user);
        }
    for (struct ct_pmu_event *event = hart->events; event; event = event->next)
        if (event->counter.bit & hart->running_counters)
            arm(event);
    if (hart->ctr.control & CT_CTR_SUPERVISOR)
        return CT_CTR_FROZEN;
    if (hart->ctr.users)
        ct_csr_clear(CT_CSR_SCTRSTATUS, CT_CTR_FROZEN);
    return 0;
}
