#include "pmu/ctr_filter.h"

#include "pmu/hardware.h"

static const struct {
    uint32_t branch_filter, types;
} admitted_types[] = {
    {CT_PERF_SAMPLE_BRANCH_ANY, CT_CTR_TAKEN_TYPES},
    {CT_PERF_SAMPLE_BRANCH_ANY_CALL, CT_CTR_CALL_TYPES | 1 << CT_CTR_EXCEPTION | 1 << CT_CTR_INTERRUPT},
    {CT_PERF_SAMPLE_BRANCH_ANY_RETURN, 1 << CT_CTR_RETURN | 1 << CT_CTR_TRAP_RETURN},
    {CT_PERF_SAMPLE_BRANCH_CALL, 1 << CT_CTR_DIRECT_CALL},
    {CT_PERF_SAMPLE_BRANCH_IND_CALL, 1 << CT_CTR_INDIRECT_CALL},
    {CT_PERF_SAMPLE_BRANCH_COND, 1 << CT_CTR_TAKEN},
    {CT_PERF_SAMPLE_BRANCH_IND_JUMP, 1 << CT_CTR_INDIRECT_JUMP | 1 << CT_CTR_INDIRECT_LINK},
    /* The hardware ignores inhibits in call-stack mode, so it needs none to be writable. */
    {CT_PERF_SAMPLE_BRANCH_CALL_STACK, CT_CTR_TAKEN_TYPES},
};

/* perf asks for HV by default, so it is accepted. It names no mode that S-mode can record. */
enum {
    MODIFIERS = CT_PERF_SAMPLE_BRANCH_USER | CT_PERF_SAMPLE_BRANCH_KERNEL | CT_PERF_SAMPLE_BRANCH_HV |
                CT_PERF_SAMPLE_BRANCH_NO_FLAGS | CT_PERF_SAMPLE_BRANCH_NO_CYCLES |
                CT_PERF_SAMPLE_BRANCH_TYPE_SAVE | CT_PERF_SAMPLE_BRANCH_HW_INDEX,
};

static const uint8_t perf_types[CT_CTR_TYPES] = {
    [CT_CTR_EXCEPTION] = CT_PERF_BR_SYSCALL,  [CT_CTR_INTERRUPT] = CT_PERF_BR_IRQ,
    [CT_CTR_TRAP_RETURN] = CT_PERF_BR_ERET,   [CT_CTR_NOT_TAKEN] = CT_PERF_BR_COND,
    [CT_CTR_TAKEN] = CT_PERF_BR_COND,         [CT_CTR_INDIRECT_CALL] = CT_PERF_BR_IND_CALL,
    [CT_CTR_DIRECT_CALL] = CT_PERF_BR_CALL,   [CT_CTR_INDIRECT_JUMP] = CT_PERF_BR_IND,
    [CT_CTR_DIRECT_JUMP] = CT_PERF_BR_UNCOND, [CT_CTR_COROUTINE_SWAP] = CT_PERF_BR_UNKNOWN,
    [CT_CTR_RETURN] = CT_PERF_BR_RET,         [CT_CTR_INDIRECT_LINK] = CT_PERF_BR_IND,
    [CT_CTR_DIRECT_LINK] = CT_PERF_BR_UNCOND,
};

_Static_assert(CT_CTR_TARGET_MISPREDICTED == CT_PERF_ENTRY_MISPREDICTED, "the bit is copied in place");

enum ct_pmu_status ct_ctr_filter_init(struct ct_ctr_filter *filter, uint64_t branch_filter)
{
    uint64_t known = MODIFIERS, types = 0;
    for (size_t i = 0; i < sizeof admitted_types / sizeof *admitted_types; i++) {
        known |= admitted_types[i].branch_filter;
        types |= branch_filter & admitted_types[i].branch_filter ? admitted_types[i].types : 0;
    }
    uint64_t control = CT_CTR_FREEZE_ON_OVERFLOW | CT_CTR_INHIBIT(CT_CTR_TAKEN_TYPES & ~types);
    control |= branch_filter & CT_PERF_SAMPLE_BRANCH_USER ? CT_CTR_USER : 0;
    control |= branch_filter & CT_PERF_SAMPLE_BRANCH_KERNEL ? CT_CTR_SUPERVISOR : 0;
    control |= branch_filter & CT_PERF_SAMPLE_BRANCH_CALL_STACK ? CT_CTR_CALL_STACK : 0;
    if (branch_filter & ~known || !types || !(control & CT_CTR_MODES))
        return CT_PMU_BAD_FILTER;
    filter->control = control;
    filter->mispredicted = branch_filter & CT_PERF_SAMPLE_BRANCH_NO_FLAGS ? 0 : CT_CTR_TARGET_MISPREDICTED;
    filter->cycles_valid = branch_filter & CT_PERF_SAMPLE_BRANCH_NO_CYCLES ? 0 : CT_CTR_DATA_CYCLES_VALID;
    return CT_PMU_OK;
}

static int32_t flags_of_type(unsigned long type)
{
    return (int32_t)ct_branch_type_flags((enum ct_perf_branch_type)perf_types[type]);
}

/* The event gets what the hardware would record for it alone: in user mode no trap or trap return, and in
 * supervisor mode those with the user's end zeroed. */
void ct_ctr_filter_fit(struct ct_ctr_filter *filter, uint64_t control, struct ct_address_range user_code)
{
    unsigned types = ~(unsigned)(filter->control >> 32);
    filter->hides_a_mode = (control ^ filter->control) & CT_CTR_MODES;
    filter->visible = user_code;
    filter->partial_types = 0;
    if (filter->hides_a_mode) {
        if (filter->control & CT_CTR_SUPERVISOR) {
            filter->visible = (struct ct_address_range){user_code.start + user_code.size, -user_code.size};
            filter->partial_types = types & CT_CTR_TRAP_TYPES;
        }
        types &= ~(unsigned)CT_CTR_TRAP_TYPES;
    }
    for (unsigned type = 0; type < CT_CTR_TYPES; type++)
        filter->type_flags[type] = types >> type & 1 ? flags_of_type(type) : -1;
}

#define RARELY(condition) __builtin_expect(!!(condition), 0)

static inline uint64_t cycles_flags(unsigned long data)
{
    unsigned long field = data >> CT_CTR_DATA_CYCLES_SHIFT, one = 1 << CT_CTR_MANTISSA_BITS;
    /* With an exponent of 0 or 1 the field equals the count. */
    if (!RARELY(field >= 2 * one))
        return ct_branch_cycles_flags(field);
    unsigned long mantissa = field % one, exponent = field / one % 16;
    return ct_branch_cycles_flags(exponent ? (one + mantissa) << (exponent - 1) : mantissa);
}

static inline bool holds(struct ct_address_range range, uintptr_t address)
{
    return address - range.start < range.size;
}

/* Completes an entry that is mispredicted, or that the sieve holds back. False to drop it. */
static inline bool finish_unusual(const struct ct_ctr_filter *filter, unsigned long type,
                                  struct ct_branch_entry *entry)
{
    bool partial = filter->partial_types >> type & 1;
    bool hidden = filter->hides_a_mode && !holds(filter->visible, (uintptr_t)entry->from);
    if (!partial && (hidden || filter->type_flags[type] < 0))
        return false;
    entry->flags = (uint64_t)flags_of_type(type) | (entry->to & filter->mispredicted);
    entry->to &= ~(uint64_t)CT_CTR_TARGET_MISPREDICTED;
    if (hidden)
        entry->from = 0;
    if (partial && !holds(filter->visible, (uintptr_t)entry->to))
        entry->to = 0;
    return true;
}

/* Most of the overflow handler's time. It is expanded for each value of HIDES_A_MODE. */
static inline __attribute__((always_inline)) size_t copy_records(const struct ct_ctr_filter *filter,
                                                                 bool hides_a_mode, unsigned depth,
                                                                 struct ct_branch_entry *first)
{
    struct ct_branch_entry *out = first;
    struct ct_address_range visible = filter->visible;
    unsigned long cycles_valid = filter->cycles_valid, end = CT_CTR_NEWEST + (unsigned long)depth;
#pragma GCC unroll 2
    for (unsigned long selected = CT_CTR_NEWEST; selected != end; selected++) {
        ct_csr_write(CT_CSR_SISELECT, selected);
        unsigned long source = ct_csr_read(CT_CSR_SIREG) ^ CT_CTR_SOURCE_VALID;
        unsigned long target = ct_csr_read(CT_CSR_SIREG2), data = ct_csr_read(CT_CSR_SIREG3);
        unsigned long type = data & CT_CTR_DATA_TYPE;
        struct ct_branch_entry entry = {source, target, (uint64_t)filter->type_flags[type]};
        /* One test for an invalid record, a misprediction and an unwanted type: each sets a bit 0. */
        if (RARELY((entry.from | entry.to | entry.flags) & 1 || (hides_a_mode && !holds(visible, source)))) {
            if (source & CT_CTR_SOURCE_VALID)
                break;
            if (!finish_unusual(filter, type, &entry))
                continue;
        }
        if (__builtin_expect(!!(data & cycles_valid), 1))
            entry.flags |= cycles_flags(data);
        *out++ = entry;
    }
    return (size_t)(out - first);
}

size_t ct_ctr_filter_read(const struct ct_ctr_filter *filter, unsigned depth, struct ct_branch_entry *out)
{
    /* The interrupted code may be between selecting a register and using it. */
    unsigned long selected = ct_csr_read(CT_CSR_SISELECT);
    size_t count = filter->hides_a_mode ? copy_records(filter, true, depth, out)
                                        : copy_records(filter, false, depth, out);
    ct_csr_write(CT_CSR_SISELECT, selected);
    return count;
}
