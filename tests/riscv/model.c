#include "model.h"

#include "pmu/hardware.h"

#include <string.h>

/* The numbers are the specifications' own, so that a wrong constant in the driver shows. */
#define FROZEN (UINT64_C(1) << 31)
enum { RASEMU = 1 << 7, LCOFIFRZ = 1 << 12, FIRST_PROGRAMMABLE = 3 };
enum { SBI_NOT_SUPPORTED = -2, SBI_ALREADY_STARTED = -7, SBI_ALREADY_STOPPED = -8 };

struct model model;

int model_reset(void **state)
{
    (void)state;
    model = (struct model){
        .has_sbi = true,
        .has_sscsrind = true,
        .has_types = true,
        .writable_control = UINT64_C(0xff3e00001983),
        .depth_codes = 0x1f,
        .counter_bits = 64,
        .platform = {.backend = &ct_pmu_sbi, .user_code = {USER_CODE, USER_CODE}, .duplicate_events = true},
    };
    return 0;
}

void model_boot(void)
{
    assert_int_equal(ct_pmu_init(&model.hart, &model.platform), CT_PMU_OK);
}

static void keep_sample(void *context, const struct ct_pmu_sample *sample)
{
    (void)context;
    model.sample_count++;
    model.sample = *sample;
    memcpy(model.branches, sample->branches, sample->branch_count * sizeof *sample->branches);
}

enum ct_pmu_status model_open(struct ct_pmu_event *event, const struct ct_pmu_config *config)
{
    *event = (struct ct_pmu_event){.config = config, .callback = keep_sample};
    enum ct_pmu_status status = ct_pmu_add(&model.hart, event);
    return status ? status : ct_pmu_start(event);
}

static bool is_recording(void)
{
    return model.control & 3 && !(model.status & FROZEN);
}

static bool mode_is_enabled(uintptr_t address)
{
    return model.control & (address < KERNEL_CODE ? 1 : 2);
}

void model_transfer(unsigned type, uintptr_t source, uintptr_t target)
{
    bool is_trap = type == 1 || type == 2;
    if (!is_recording() || !mode_is_enabled(is_trap ? target : source))
        return;
    if (model.control & RASEMU ? type != 8 && type != 9 : model.control >> (32 + type) & 1)
        return;
    memmove(model.records + 1, model.records, ((16U << model.depth_code) - 1) * sizeof *model.records);
    model.records[0] =
        (struct ct_ctr_record){(mode_is_enabled(source) ? source : 0) | 1,
                               mode_is_enabled(target) ? target : 0, model.has_types ? type : 0};
}

void model_count(uint64_t events)
{
    model.counters[0].value += events;
    model.counters[2].value += events;
    uint64_t mask = UINT64_MAX >> (64 - model.counter_bits);
    for (size_t i = FIRST_PROGRAMMABLE; i < MODEL_COUNTERS; i++) {
        struct model_counter *counter = &model.counters[i];
        if (!counter->running)
            continue;
        if (events > mask - counter->value && !counter->overflowed)
            model.interrupt_pending = counter->overflowed = true;
        counter->value = (counter->value + events) & mask;
    }
}

unsigned long model_interrupt(uintptr_t pc)
{
    assert_true(model.interrupt_pending);
    model.status |= model.control & LCOFIFRZ ? FROZEN : 0;
    return ct_pmu_overflow(&model.hart, pc, pc < KERNEL_CODE);
}

static unsigned long *record_field(unsigned csr)
{
    assert_true(model.has_sscsrind);
    assert_false(is_recording());
    assert_in_range(model.selected, 0x200, 0x200 + (16U << model.depth_code) - 1);
    struct ct_ctr_record *record = &model.records[model.selected - 0x200];
    return csr == 0x151 ? &record->source : csr == 0x152 ? &record->target : &record->data;
}

bool ct_csr_exists(enum ct_csr csr)
{
    return csr < 0x150 || csr > 0x153 || model.has_sscsrind;
}

unsigned long ct_csr_read(enum ct_csr csr)
{
    assert_true(ct_csr_exists(csr));
    switch ((unsigned)csr) {
    case 0x104:
        return 0;
    case 0x144:
        return (unsigned long)model.interrupt_pending << 13;
    case 0x14e:
        return model.control;
    case 0x14f:
        return model.status;
    case 0x150:
        return model.selected;
    case 0x15f:
        return model.depth_code;
    default:
        assert_in_range(csr, 0x151, 0x153);
        return *record_field(csr);
    }
}

void ct_csr_write(enum ct_csr csr, unsigned long value)
{
    assert_true(ct_csr_exists(csr));
    switch ((unsigned)csr) {
    case 0x104:
        break;
    case 0x144:
        model.interrupt_pending = value >> 13 & 1;
        break;
    case 0x14e:
        model.control = value & model.writable_control;
        break;
    case 0x14f:
        model.status = value;
        break;
    case 0x150:
        model.selected = value;
        break;
    case 0x15f:
        assert_in_range(value, 0, 4);
        model.depth_code = model.depth_codes >> value & 1 ? value : model.unsupported_depth_reads_as;
        break;
    default:
        assert_in_range(csr, 0x151, 0x153);
        *record_field(csr) = csr == 0x153 && !model.has_types ? value & ~15UL : value;
    }
}

void ct_csr_set(enum ct_csr csr, unsigned long bits)
{
    ct_csr_write(csr, ct_csr_read(csr) | bits);
}

void ct_csr_clear(enum ct_csr csr, unsigned long bits)
{
    ct_csr_write(csr, ct_csr_read(csr) & ~bits);
}

void ct_sctrclr(void)
{
    memset(model.records, 0, sizeof model.records);
}

uint64_t ct_counter_read(unsigned index)
{
    assert_in_range(index, 0, MODEL_COUNTERS - 1);
    return model.counters[index].value;
}

/* As OpenSBI does, it falls back on a fixed counter even if that is not among the candidates. */
static struct ct_sbi_result configure(unsigned long candidates, uint64_t flags, uint64_t event, uint64_t data)
{
    struct ct_sbi_result fixed = {event > 2 ? SBI_NOT_SUPPORTED : 0, event == 2 ? 2 : 0};
    if (model.prefers_fixed_counters && !fixed.error && candidates >> fixed.value & 1)
        return fixed;
    for (unsigned long i = FIRST_PROGRAMMABLE; i < MODEL_COUNTERS; i++)
        if (candidates >> i & 1 && !model.counters[i].event) {
            model.counters[i] =
                (struct model_counter){.event = event, .data = data, .flags = flags, .overflowed = true};
            return (struct ct_sbi_result){0, i};
        }
    return fixed;
}

/* As OpenSBI does, it leaves the overflow bit alone while an interrupt is pending. */
static long start(struct model_counter *counter, uint64_t value)
{
    if (counter->running || model.fails_to_start)
        return SBI_ALREADY_STARTED;
    counter->running = true;
    counter->value = value;
    counter->overflowed &= model.interrupt_pending;
    return 0;
}

static long stop(struct model_counter *counter, bool reset)
{
    bool was_running = counter->running;
    counter->running = false;
    counter->event = reset ? 0 : counter->event;
    return was_running ? 0 : SBI_ALREADY_STOPPED;
}

struct ct_sbi_result ct_sbi_call(unsigned long extension, unsigned long function, unsigned long first,
                                 unsigned long second, unsigned long third, unsigned long fourth,
                                 uint64_t fifth)
{
    if (extension == 0x10)
        return (struct ct_sbi_result){0, function == 3 && first == 0x504d55 && model.has_sbi};
    assert_true(extension == 0x504d55 && model.has_sbi);
    if (function == 0)
        return (struct ct_sbi_result){0, MODEL_COUNTERS + 1};
    if (function == 1 && first == MODEL_COUNTERS) /* kept by the firmware */
        return (struct ct_sbi_result){0, 1UL << 63 | 0xc03};
    if (function == 1)
        return (struct ct_sbi_result){0, (first < FIRST_PROGRAMMABLE ? 63 : model.counter_bits - 1) << 12 |
                                             (0xc00 + first)};
    assert_int_equal(second << first >> MODEL_COUNTERS, 0);
    if (function == 2)
        return configure(second << first, third, fourth, fifth);
    struct ct_sbi_result result = {0};
    for (size_t i = 0; i < MODEL_COUNTERS; i++)
        if (second << first >> i & 1) {
            assert_true(model.counters[i].event);
            result.error =
                function == 3 ? start(&model.counters[i], fourth) : stop(&model.counters[i], third & 1);
        }
    return result;
}
