#include "analysis/stacks/history.h"

/* Makes room for EXTRA below the newest. It grows with use, because most threads do little. */
static bool make_room(struct ct_history *history, size_t kept, size_t extra)
{
    if (history->start && (size_t)(history->newest - history->start) >= extra)
        return true;
    size_t count = ct_history_count(history, kept);
    struct ct_branch_entry *old = history->start, *newest = history->newest;
    if (!old || (size_t)(history->end - old) < 2 * count + extra) {
        size_t capacity = 2 * (count + extra) + 1;
        if (!(history->start = malloc(capacity * sizeof *old))) {
            history->start = old;
            return false;
        }
        history->end = history->start + capacity;
    }
    history->newest = history->end - count;
    if (count)
        memmove(history->newest, newest, count * sizeof *newest);
    if (old != history->start)
        free(old);
    return true;
}

bool ct_history_add(struct ct_history *history, size_t kept, const struct ct_branch_entry *branches,
                    size_t count)
{
    if (count >= kept)
        history->newest = history->end;
    if (!count || !make_room(history, kept, count))
        return !count;
    history->newest -= count;
    memcpy(history->newest, branches, count * sizeof *branches);
    return true;
}

static inline void keep(void *context, const struct ct_branch *branch, uint64_t place)
{
    (void)place;
    struct ct_branch_entry **newest = context;
    *--*newest = (struct ct_branch_entry){branch->source, branch->target, 0};
}

/* It starts only as far back as it takes to fill the history. */
bool ct_history_follow_span(struct ct_history *history, size_t kept, struct ct_branch_span span)
{
    const struct ct_step *step =
        ct_step_holding(span.step, (size_t)(span.last - span.step) + 1, span.until - 1);
    size_t surely = 0, in_last = step->path->taken;
    while (step > span.step && surely < kept)
        surely += (--step)->path->taken;
    if (step > span.step)
        history->newest = history->end;
    if (!make_room(history, kept, surely + in_last))
        return false;
    struct ct_branch_entry *newest = history->newest;
    for (span.step = step; ct_take_branches(&span, false, keep, &newest);)
        continue;
    history->newest = newest;
    return true;
}

/* Only a 32-bit kernel has no half of the address space to itself. */
bool ct_is_kernel_address(const struct ct_space *space, uint64_t address)
{
    if (address >> 31 != 1)
        return address >> 63;
    const struct ct_mapping *mapping = ct_space_find(space, address);
    return mapping && mapping->is_kernel;
}

size_t ct_stack_chain(struct ct_stack stack, const struct ct_sample *sample, bool with_ip, uint64_t *chain,
                      size_t slots)
{
    uint64_t kernel =
        sample->cpumode == CT_PERF_MISC_GUEST_KERNEL ? CT_PERF_CONTEXT_GUEST_KERNEL : CT_PERF_CONTEXT_KERNEL;
    uint64_t marker = 0;
    size_t used = 0;
    for (const struct ct_branch *call = NULL; with_ip || (call = ct_stack_pop(&stack)); with_ip = false) {
        uint64_t address = call ? ct_return_address(call) : sample->ip;
        uint64_t context = ct_is_kernel_address(sample->space, address) ? kernel : CT_PERF_CONTEXT_USER;
        if (used + (context != marker) >= slots)
            break;
        if (context != marker)
            chain[used++] = marker = context;
        chain[used++] = address;
    }
    return used;
}
