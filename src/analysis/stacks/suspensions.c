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
    return suspensions->items[index].address &&
           address - suspensions->items[index].address + slack <= 2 * slack;
}

struct ct_resumption ct_resume(struct ct_suspensions *suspensions, uint64_t address,
                               const struct ct_branch *changes, size_t count)
{
    unsigned fits[CT_LENGTH(suspensions->items)], best = 1, all = suspensions->count;
    bool has_yields = false;
    for (unsigned i = 0; i < all; i++) {
        has_yields |= !suspensions->items[i].address;
        bool is_here = resumes_at(suspensions, i, address);
        fits[i] = is_here ? fit_of(suspensions->items[i].stack, changes, count) : 0;
        /* Where tasks yield, a return that contradicts the one just interrupted may be a switch. */
        fits[i] += !fits[i] && is_here && has_yields && i + 1 == all;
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

/* The call of a task that yielded which returns to ADDRESS, or NULL. What lies below a handler may have gone
 * on since. */
static const struct ct_call *awaiting(const struct ct_suspension *task, uint64_t address)
{
    enum { REACH = 64 };
    const struct ct_call *call = task->address ? NULL : task->stack;
    for (unsigned i = 0; call && i < REACH && !ct_enters_handler(&call->branch); i++, call = call->caller)
        if (ct_return_address(&call->branch) == address)
            return call;
    return NULL;
}

struct ct_resumption ct_resume_yielded(struct ct_suspensions *suspensions, uint64_t address)
{
    struct ct_resumption found = {0};
    unsigned shallowest = 0;
    for (unsigned i = 0; i < suspensions->count; i++) {
        const struct ct_call *call = awaiting(&suspensions->items[i], address);
        if (!call)
            continue;
        uint32_t sure_depth = found.is_known
                                  ? CT_MIN(found.sure_depth, shared_depth(found.stack, call->caller))
                                  : ct_call_depth(call->caller);
        if (!found.is_known || call->depth <= ct_call_depth(found.stack)) {
            found.stack = call->caller;
            shallowest = i;
        }
        found.sure_depth = sure_depth;
        found.is_known = true;
    }
    if (found.is_known && found.sure_depth == ct_call_depth(found.stack))
        take_out(suspensions, shallowest);
    return found;
}

bool ct_follow_to_switch(const struct ct_suspensions *suspensions, struct ct_stack *stack,
                         const struct ct_branch *branch)
{
    stack->surprise = CT_NO_SURPRISE;
    ct_stack_follow(stack, branch);
    if (!stack->surprise || branch->flags != (CT_FLAG_BRANCH | CT_FLAG_RETURN))
        return false;
    for (unsigned i = 0; i < suspensions->count; i++)
        if (awaiting(&suspensions->items[i], branch->target))
            return true;
    return stack->surprise == CT_OTHER_STACK;
}

struct switch_search {
    const struct ct_suspensions *suspensions;
    struct ct_stack *stack;
    uint64_t found;
};

static void look_for_switch(void *context, const struct ct_branch *branch, uint64_t place)
{
    struct switch_search *search = context;
    if (place < search->found && ct_follow_to_switch(search->suspensions, search->stack, branch))
        search->found = place;
}

uint64_t ct_find_switch(const struct ct_suspensions *suspensions, struct ct_stack *stack,
                        const struct ct_slice *slice, const struct ct_branch *changes, size_t count)
{
    const struct ct_call *start = stack->base;
    size_t passed = 0;
    while (passed < count && !ct_follow_to_switch(suspensions, stack, &changes[passed]))
        passed++;
    if (changes && passed == count)
        return slice->end;
    ct_stack_set(stack, start);
    struct switch_search search = {suspensions, stack, slice->end};
    struct ct_branch_span span =
        ct_branches_between(ct_first_step(&slice->steps), slice->steps.count, 0, UINT64_MAX);
    while (ct_take_branches(&span, true, look_for_switch, &search) && search.found == slice->end)
        continue;
    return search.found;
}
