/* Counters that the firmware assigns through the SBI PMU extension, with branch records from CTR. */
#include "pmu/backend.h"
#include "pmu/hardware.h"

enum { BASE_EXTENSION = 0x10, PROBE_EXTENSION = 3, PMU_EXTENSION = 0x504d55 };
enum function { COUNT_COUNTERS, DESCRIBE_COUNTER, CONFIGURE_COUNTER, START_COUNTERS, STOP_COUNTERS };
enum { START_WITH_VALUE = 1, STOP_AND_FREE = 1 };
enum { INHIBIT_VU = 1 << 3, INHIBIT_VS = 1 << 4, INHIBIT_U = 1 << 5, INHIBIT_S = 1 << 6, INHIBIT_M = 1 << 7 };
enum { CACHE_EVENT = 1 << 16, RAW_EVENT = 2 << 16, RAW_EVENT_BITS = 48 };
enum { HARDWARE_EVENTS = 10, CACHES = 7, CACHE_OPERATIONS = 3, CACHE_RESULTS = 2 };
enum { REGISTER_BITS = 8 * sizeof(long), HARDWARE_COUNTERS = 32 };

static struct ct_sbi_result call(enum function function, unsigned long first, unsigned long second,
                                 unsigned long third)
{
    return ct_sbi_call(PMU_EXTENSION, function, first, second, third, 0, 0);
}

/* False for a counter that the firmware keeps in software. */
static bool describe(unsigned long number, struct ct_pmu_counter *counter)
{
    struct ct_sbi_result info = call(DESCRIBE_COUNTER, number, 0, 0);
    unsigned csr = info.value & 0xfff, top_bit = info.value >> 12 & 63;
    if (info.error || (long)info.value < 0 || csr - CT_CSR_CYCLE >= HARDWARE_COUNTERS ||
        number >= REGISTER_BITS)
        return false;
    counter->index = csr - CT_CSR_CYCLE;
    counter->bit = csr >= CT_CSR_HPMCOUNTER3 ? 1UL << number : 0;
    counter->mask = UINT64_MAX >> (63 - top_bit);
    return true;
}

static enum ct_pmu_status init(struct ct_pmu_hart *hart)
{
    struct ct_sbi_result probe = ct_sbi_call(BASE_EXTENSION, PROBE_EXTENSION, PMU_EXTENSION, 0, 0, 0, 0);
    if (probe.error || !probe.value)
        return CT_PMU_NO_SBI;
    unsigned long count = call(COUNT_COUNTERS, 0, 0, 0).value;
    struct ct_pmu_counter counter;
    for (unsigned long number = 0; number < count && number < REGISTER_BITS; number++)
        hart->counters |= describe(number, &counter) ? 1UL << number : 0;
    hart->has_overflow_interrupt = ct_csr_exists(CT_CSR_SCOUNTOVF);
    if (hart->has_overflow_interrupt)
        ct_csr_set(CT_CSR_SIE, 1UL << CT_OVERFLOW_INTERRUPT);
    return ct_ctr_probe(&hart->ctr, hart->platform.depth, hart->platform.user_code);
}

/* SBI's number for the event, or 0. */
static unsigned long event_index(const struct ct_pmu_config *config)
{
    uint64_t code = config->config, cache = code & 0xff, operation = code >> 8 & 0xff, result = code >> 16;
    if (config->type == CT_PERF_TYPE_HARDWARE && code < HARDWARE_EVENTS)
        return (unsigned long)code + 1;
    if (config->type == CT_PERF_TYPE_HW_CACHE && cache < CACHES && operation < CACHE_OPERATIONS &&
        result < CACHE_RESULTS)
        return (unsigned long)(CACHE_EVENT | cache << 3 | operation << 1 | result);
    return config->type == CT_PERF_TYPE_RAW && !(code >> RAW_EVENT_BITS) ? RAW_EVENT : 0;
}

static enum ct_pmu_status acquire(struct ct_pmu_hart *hart, const struct ct_pmu_config *config,
                                  struct ct_pmu_counter *counter)
{
    unsigned long event = event_index(config), flags = INHIBIT_M | INHIBIT_VS | INHIBIT_VU;
    if (!event)
        return CT_PMU_BAD_EVENT;
    flags |= (config->exclude_user ? INHIBIT_U : 0UL) | (config->exclude_kernel ? INHIBIT_S : 0UL);
    unsigned long candidates = hart->counters;
    for (;;) {
        struct ct_sbi_result match = ct_sbi_call(PMU_EXTENSION, CONFIGURE_COUNTER, 0, candidates, flags,
                                                 event, event == RAW_EVENT ? config->config : 0);
        if (match.error || !describe(match.value, counter))
            return CT_PMU_NO_COUNTER;
        if (counter->bit || !ct_pmu_needs_sscofpmf(config))
            return CT_PMU_OK;
        /* A fixed counter cannot interrupt. OpenSBI offers one when it has no other, even outside the set. */
        if (!(candidates >> match.value & 1))
            return CT_PMU_NO_SAMPLING;
        candidates &= ~(1UL << match.value);
    }
}

/* It reports that the counter is stopped already, and frees it all the same. */
static void release(const struct ct_pmu_counter *counter)
{
    call(STOP_COUNTERS, 0, counter->bit, STOP_AND_FREE);
}

static bool start(const struct ct_pmu_counter *counter, uint64_t value)
{
    /* On RV32 the value takes the fourth and fifth registers. */
    return !ct_sbi_call(PMU_EXTENSION, START_COUNTERS, 0, counter->bit, START_WITH_VALUE,
                        (unsigned long)value, value >> 32)
                .error;
}

static void stop(unsigned long counters)
{
    call(STOP_COUNTERS, 0, counters, 0);
}

static enum ct_pmu_status on_add(struct ct_pmu_hart *hart, struct ct_pmu_event *event)
{
    if (!event->config->branch_filter)
        return CT_PMU_OK;
    enum ct_pmu_status status = ct_ctr_filter_init(&event->filter, ct_pmu_branch_filter(event->config));
    return status ? status : ct_ctr_add(&hart->ctr, &event->filter);
}

static void on_delete(struct ct_pmu_hart *hart, struct ct_pmu_event *event)
{
    if (event->config->branch_filter)
        ct_ctr_delete(&hart->ctr, &event->filter);
}

static void on_switch(struct ct_pmu_hart *hart, struct ct_pmu_task *previous, struct ct_pmu_task *next)
{
    ct_ctr_switch(&hart->ctr, previous ? &previous->stack : NULL, next ? &next->stack : NULL);
}

const struct ct_pmu_backend ct_pmu_sbi = {init, acquire, release, start, stop, on_add, on_delete, on_switch};

/* With Ssccfg, S-mode starts and stops a counter without entering the firmware. CT_CSR_SIREG is then the
 * counter and CT_CSR_SIREG2 its event selector. */
enum { FIRST_DELEGATED_COUNTER = 0x40 };
#define SELECTOR_OVERFLOWED (1UL << (REGISTER_BITS - 1))

static enum ct_pmu_status init_delegated(struct ct_pmu_hart *hart)
{
    if (REGISTER_BITS < 64 || !ct_csr_exists(CT_CSR_SCOUNTINHIBIT) || !ct_csr_exists(CT_CSR_SCOUNTOVF))
        return CT_PMU_NO_DELEGATION;
    return init(hart);
}

/* One set of bits serves SBI and scountinhibit, so both must number the counter alike. */
static enum ct_pmu_status acquire_delegated(struct ct_pmu_hart *hart, const struct ct_pmu_config *config,
                                            struct ct_pmu_counter *counter)
{
    enum ct_pmu_status status = acquire(hart, config, counter);
    if (status || !counter->bit || counter->bit == 1UL << counter->index)
        return status;
    release(counter);
    return CT_PMU_NO_DELEGATION;
}

static bool start_delegated(const struct ct_pmu_counter *counter, uint64_t value)
{
    unsigned long selected = ct_csr_read(CT_CSR_SISELECT);
    ct_csr_write(CT_CSR_SISELECT, FIRST_DELEGATED_COUNTER + counter->index);
    ct_csr_write(CT_CSR_SIREG2, ct_csr_read(CT_CSR_SIREG2) & ~SELECTOR_OVERFLOWED);
    ct_csr_write(CT_CSR_SIREG, (unsigned long)value);
    ct_csr_write(CT_CSR_SISELECT, selected);
    ct_csr_clear(CT_CSR_SCOUNTINHIBIT, counter->bit);
    return true;
}

static void stop_delegated(unsigned long counters)
{
    ct_csr_set(CT_CSR_SCOUNTINHIBIT, counters);
}

const struct ct_pmu_backend ct_pmu_delegated = {
    init_delegated, acquire_delegated, release, start_delegated, stop_delegated, on_add, on_delete, on_switch,
};
