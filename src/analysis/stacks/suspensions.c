#include "analysis/stacks/suspensions.h"

static void take_out(struct ct_suspensions *suspensions, unsigned index)
{
    struct ct_suspension *item = &suspensions->items[index];
    memmove(item, item + 1, (--suspensions->count - index) * sizeof *item);
}

void ct_suspend(struct ct_suspensions *suspensions, uint64_t address, const struct ct_call *stack)
{
    if (suspensions->count == CT_LENGTH(suspensions->items))
        take_out(suspensions, 0);
    suspensions->items[suspensions->count++] = (struct ct_suspension){address, stack};
}

/* One more than how many of the stack's frames are returned through, or 0 if a return contradicts it. */
static unsigned fit_of(const struct ct_call *stack, const struct ct_branch *changes, size_t count)
{
    unsigned fit = 1;
    for (size_t i = 0; stack && i < count && !ct_branch_pushes(&changes[i]); i++) {
        if (ct_return_address(&stack->branch) == changes[i].target) {
            stack = stack->caller;
            fit++;
        } else if (!(changes[i].flags & CT_FLAG_MAY_BE_JUMP)) {
            return 0;
        }
    }
    return fit;
}

static uint32_t shared_depth(const struct ct_call *a, const struct ct_call *b)
{
    uint32_t depth = 0;
    for (; a && b && a->branch.source == b->branch.source; a = a->caller, b = b->caller)
        depth++;
    return depth;
}

/* A handler may also repeat or step over the instruction that it was called for. */
static bool resumes_at(const struct ct_suspensions *suspensions, unsigned index, uint64_t address)
{
    uint64_t slack = index + 1 == suspensions->count ? 4 : 0;
    return address - suspensions->items[index].address + slack <= 2 * slack;
}

struct ct_resumption ct_resume(struct ct_suspensions *suspensions, uint64_t address,
                               const struct ct_branch *changes, size_t count)
{
    unsigned fits[CT_LENGTH(suspensions->items)], best = 1, all = suspensions->count;
    for (unsigned i = 0; i < all; i++) {
        fits[i] =
            resumes_at(suspensions, i, address) ? fit_of(suspensions->items[i].stack, changes, count) : 0;
        fits[i] = fits[i] ? 2 * fits[i] + (suspensions->items[i].address == address) : 0;
        best = CT_MAX(best, fits[i]);
    }
    struct ct_resumption found = {0};
    for (unsigned i = all; i-- > 0;) {
        const struct ct_call *stack = suspensions->items[i].stack;
        if (fits[i] != best || (found.is_known && stack == found.stack))
            continue;
        if (!found.is_known)
            found = (struct ct_resumption){stack, ct_call_depth(stack), true, i + 1 == all};
        /* Either may be the one that is left, so neither is kept. */
        found.sure_depth = CT_MIN(found.sure_depth, shared_depth(found.stack, stack));
        take_out(suspensions, i);
    }
    return found;
}
