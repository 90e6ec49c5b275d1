#include "pmu/ctr.h"

#include "pmu/hardware.h"

/* WARL: a write of an unsupported code may read back as anything, a reserved code included. */
static unsigned select_depth(unsigned wanted)
{
    for (unsigned code = CT_CTR_DEPTH_CODES; code-- > 0;) {
        unsigned depth = (unsigned)CT_CTR_DEPTH_MIN << code;
        if (wanted && wanted != depth)
            continue;
        ct_csr_write(CT_CSR_SCTRDEPTH, code);
        if ((ct_csr_read(CT_CSR_SCTRDEPTH) & CT_CTR_DEPTH_FIELD) == code)
            return depth;
    }
    return 0;
}

static void probe_fields(struct ct_ctr *ctr)
{
    /* On RV32 the inhibits lie beyond the register, and so read back as unwritable. */
    uint64_t wanted =
        CT_CTR_MODES | CT_CTR_CALL_STACK | CT_CTR_FREEZE_ON_OVERFLOW | CT_CTR_INHIBIT(CT_CTR_TAKEN_TYPES);
    ct_csr_write(CT_CSR_SCTRCTL, (unsigned long)wanted);
    ctr->writable = ct_csr_read(CT_CSR_SCTRCTL) & wanted;
    ct_csr_write(CT_CSR_SCTRCTL, 0);

    ct_csr_write(CT_CSR_SIREG3, CT_CTR_RETURN);
    ctr->has_types = (ct_csr_read(CT_CSR_SIREG3) & CT_CTR_DATA_TYPE) == CT_CTR_RETURN;
    ct_sctrclr();
}

enum ct_pmu_status ct_ctr_probe(struct ct_ctr *ctr, unsigned depth, struct ct_address_range user_code)
{
    *ctr = (struct ct_ctr){.user_code = user_code};
    if (!ct_csr_exists(CT_CSR_SCTRCTL) || !ct_csr_exists(CT_CSR_SISELECT))
        return CT_PMU_OK;
    ct_csr_write(CT_CSR_SISELECT, CT_CTR_NEWEST);
    if (!ct_csr_exists(CT_CSR_SIREG3))
        return CT_PMU_OK;
    probe_fields(ctr);
    ctr->depth = select_depth(depth);
    return depth && !ctr->depth ? CT_PMU_BAD_DEPTH : CT_PMU_OK;
}

static void record_union(struct ct_ctr *ctr)
{
    uint64_t any = 0, all = UINT64_MAX, inhibits = CT_CTR_INHIBIT(CT_CTR_TAKEN_TYPES);
    for (const struct ct_ctr_filter *filter = ctr->filters; filter; filter = filter->next) {
        any |= filter->control;
        all &= filter->control;
    }
    uint64_t control = any & (all | ~inhibits);
    for (struct ct_ctr_filter *filter = ctr->filters; filter; filter = filter->next)
        ct_ctr_filter_fit(filter, control, ctr->user_code);
    if (control == ctr->control)
        return;
    /* Records from under the old control would have holes, or pass a sieve that no longer expects them. */
    ctr->control = control;
    ct_csr_write(CT_CSR_SCTRCTL, 0);
    ct_sctrclr();
    ct_csr_write(CT_CSR_SCTRCTL, (unsigned long)control);
}

/* Whether each of two filters can pick its own records out of their union. */
static bool separable(const struct ct_ctr *ctr, uint64_t differences)
{
    if (differences & CT_CTR_CALL_STACK || (differences && !ctr->has_types))
        return false;
    return !(differences & CT_CTR_MODES) || ctr->user_code.size;
}

enum ct_pmu_status ct_ctr_add(struct ct_ctr *ctr, struct ct_ctr_filter *filter)
{
    if (!ctr->depth)
        return CT_PMU_NO_CTR;
    if (filter->control & ~ctr->writable)
        return CT_PMU_UNWRITABLE_FILTER;
    if (ctr->users && !separable(ctr, filter->control ^ ctr->control))
        return CT_PMU_FILTER_CONFLICT;
    if (ctr->users++ == 0)
        ct_csr_clear(CT_CSR_SCTRSTATUS, CT_CTR_FROZEN);
    filter->next = ctr->filters;
    ctr->filters = filter;
    record_union(ctr);
    return CT_PMU_OK;
}

void ct_ctr_delete(struct ct_ctr *ctr, struct ct_ctr_filter *filter)
{
    struct ct_ctr_filter **link = &ctr->filters;
    while (*link != filter)
        link = &(*link)->next;
    *link = filter->next;
    ctr->users--;
    record_union(ctr);
}

static void save(const struct ct_ctr *ctr, struct ct_ctr_stack *stack)
{
    unsigned count = 0;
    for (; count < ctr->depth && count < stack->capacity; count++) {
        ct_csr_write(CT_CSR_SISELECT, CT_CTR_NEWEST + count);
        unsigned long source = ct_csr_read(CT_CSR_SIREG);
        if (!(source & CT_CTR_SOURCE_VALID))
            break;
        stack->records[count] =
            (struct ct_ctr_record){source, ct_csr_read(CT_CSR_SIREG2), ct_csr_read(CT_CSR_SIREG3)};
    }
    stack->count = count;
    stack->control = ctr->control;
}

/* Entries are numbered from the write pointer, so its value need not be restored. */
static void restore(const struct ct_ctr *ctr, const struct ct_ctr_stack *stack)
{
    for (unsigned i = 0; i < stack->count && i < ctr->depth; i++) {
        ct_csr_write(CT_CSR_SISELECT, CT_CTR_NEWEST + i);
        ct_csr_write(CT_CSR_SIREG, stack->records[i].source);
        ct_csr_write(CT_CSR_SIREG2, stack->records[i].target);
        ct_csr_write(CT_CSR_SIREG3, stack->records[i].data);
    }
}

void ct_ctr_switch(const struct ct_ctr *ctr, struct ct_ctr_stack *previous, struct ct_ctr_stack *next)
{
    if (ctr->users) {
        /* Freezing and thawing in one function keeps the kernel's own calls and returns paired. */
        ct_csr_set(CT_CSR_SCTRSTATUS, CT_CTR_FROZEN);
        if (previous && ctr->control & CT_CTR_CALL_STACK)
            save(ctr, previous);
        ct_sctrclr();
        if (next && next->control == ctr->control)
            restore(ctr, next);
        ct_csr_clear(CT_CSR_SCTRSTATUS, CT_CTR_FROZEN);
    }
    /* Once the task runs, with or without recording, its saved stack is out of date. */
    if (next)
        next->count = 0;
}
