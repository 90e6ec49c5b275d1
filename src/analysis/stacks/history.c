#include "analysis/stacks/history.h"

#include "machine/machine.h"

#include <string.h>

void ct_history_free(struct ct_history *history)
{
    free(history->start);
    free(history->returns.items);
}

/* It grows with use, because most threads of a system-wide trace do little. */
bool ct_history_make_room(struct ct_history *history, size_t kept)
{
    enum { FIRST_CAPACITY = 16, LEAST_SPARE = 512 };
    size_t count = ct_history_branch_count(history);
    struct ct_branch_entry *old = history->start, *newest = history->newest;
    if (count < kept + CT_MAX(kept, LEAST_SPARE)) {
        size_t capacity = CT_MAX(2 * count, FIRST_CAPACITY);
        struct ct_branch_entry *larger = malloc(capacity * sizeof *larger);
        if (!larger)
            return false;
        history->start = larger;
        history->end = larger + capacity;
    }
    count = CT_MIN(count, kept);
    history->newest = history->end - count;
    if (count)
        memcpy(history->newest, newest, count * sizeof *newest);
    if (old != history->start)
        free(old);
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

size_t ct_history_chain(const struct ct_history *history, size_t frames, const struct ct_sample *sample,
                        bool with_ip, uint64_t *chain, size_t slots)
{
    uint64_t kernel =
        sample->cpumode == CT_PERF_MISC_GUEST_KERNEL ? CT_PERF_CONTEXT_GUEST_KERNEL : CT_PERF_CONTEXT_KERNEL;
    uint64_t marker = 0;
    size_t used = 0;
    for (size_t left = frames + with_ip; left > 0; left--) {
        uint64_t address = left > frames ? sample->ip : history->returns.items[left - 1];
        uint64_t context = ct_is_kernel_address(sample->space, address) ? kernel : CT_PERF_CONTEXT_USER;
        if (used + (context != marker) >= slots)
            break;
        if (context != marker)
            chain[used++] = marker = context;
        chain[used++] = address;
    }
    return used;
}
