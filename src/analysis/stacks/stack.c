#include "analysis/stacks/stack.h"

#include "analysis/source/functions.h"
#include "base/table.h"

/* A return that matches no frame must not cost the whole of a runaway stack each time. */
enum { REACH = 1 << 16 };

static bool follows_call(const struct ct_branch *branch)
{
    const struct ct_mapping *mapping = &branch->target_region->mapping;
    for (uint32_t size = 2; size <= 4 && size <= branch->target_offset; size += 2) {
        enum ct_isa isa = branch->target_region->mode.isa;
        struct ct_scan scan;
        ct_scan(&(struct ct_location){mapping, mapping->start + branch->target_offset - size,
                                      isa == CT_ISA_A32 ? branch->isa : isa, 0},
                size, 1, &scan);
        if (scan.range.size == size && scan.range.flags & CT_IS_CALL)
            return true;
    }
    return false;
}

/* It takes no branch, so that one can stay in registers. */
static __attribute__((noinline)) struct ct_landing examine(const struct ct_region *region, uint32_t offset,
                                                           uint8_t isa)
{
    const struct ct_branch *branch =
        &(struct ct_branch){.target_region = region, .target_offset = offset, .isa = isa};
    uint64_t position = region->position + offset;
    const struct ct_mapping *mapping = &branch->target_region->mapping;
    uint64_t own = ct_mapping_address(mapping, mapping->start + branch->target_offset);
    struct ct_function function = ct_function_at(mapping->binary, own);
    const struct ct_symbol *symbol = function.symbol;
    uint64_t size = (symbol ? symbol->end : function.end) - function.entry;
    if (!function.known || (symbol && !symbol->is_function) || size >> 30)
        return (struct ct_landing){position, .may_return = follows_call(branch)};
    return (struct ct_landing){position, (own - function.entry) & ((1U << 30) - 1), symbol != NULL,
                               .size = (uint32_t)size};
}

static inline __attribute__((always_inline)) struct ct_landing landing_of(struct ct_landings *landings,
                                                                          const struct ct_branch *branch)
{
    if (!branch->target_region)
        return (struct ct_landing){.may_return = true};
    uint64_t position = branch->target_region->position + branch->target_offset;
    struct ct_landing *landing =
        &landings->slots[(ct_key_hash((struct ct_key){position, 0}) >> 40) % CT_LENGTH(landings->slots)];
    if (landing->position != position)
        *landing = examine(branch->target_region, branch->target_offset, branch->isa);
    return *landing;
}

/* Whether it goes from one function into the middle of another. */
static inline bool breaks_in(const struct ct_branch *branch, struct ct_landing landing)
{
    return (landing.into != 0) & (branch->source - (branch->target - landing.into) >= landing.size);
}

/* Pops through the newest call that returns to one of SIZE addresses from FIRST, if there is one. */
static size_t pop_through(struct ct_stack *stack, uint64_t first, uint64_t size)
{
    struct ct_stack rest = *stack;
    size_t pops = 1;
    for (const struct ct_branch *call; pops <= REACH && (call = ct_stack_pop(&rest)); pops++) {
        if (ct_return_address(call) - first < size) {
            *stack = rest;
            return pops;
        }
    }
    return 0;
}

/* Firmware's tasks may switch by an ordinary return. */
static bool may_switch_tasks(const struct ct_branch *branch)
{
    return branch->target_region->mapping.binary->kind == CT_BINARY_MEMORY &&
           !(branch->flags & (CT_FLAG_MAY_BE_JUMP | CT_FLAG_INTERRUPT));
}

/* A linker's thunk also returns to the start of a function, but too early to have changed stacks. */
static bool starts_task(struct ct_stack *stack, const struct ct_branch *branch, struct ct_landing landing)
{
    enum { THUNK_RETURN = 6 };
    struct ct_branch back = {
        .target_region = branch->source_region, .target_offset = branch->source_offset, .isa = branch->isa};
    if (landing.into || !landing.has_symbol || !may_switch_tasks(branch))
        return false;
    uint32_t into = landing_of(stack->landings, &back).into;
    return into > THUNK_RETURN;
}

static size_t abandon(struct ct_stack *stack)
{
    size_t depth = ct_stack_depth(stack);
    ct_stack_set(stack, NULL);
    stack->surprise = CT_OTHER_STACK;
    return depth;
}

size_t ct_stack_leave(struct ct_stack *stack, const struct ct_branch *branch)
{
    bool may_be_jump = branch->flags & CT_FLAG_MAY_BE_JUMP;
    size_t pops = may_be_jump ? 0 : pop_through(stack, branch->target, 1);
    stack->surprise = pops || may_be_jump ? CT_NO_SURPRISE : CT_UNEXPECTED_RETURN;
    if (pops || !ct_stack_depth(stack))
        return pops;
    struct ct_landing landing = landing_of(stack->landings, branch);
    bool may_return = may_be_jump && landing.may_return, is_stray = !may_return && breaks_in(branch, landing);
    if (starts_task(stack, branch, landing))
        return abandon(stack);
    /* A call that never returns can be its function's last instruction. */
    if ((may_return && (pops = pop_through(stack, branch->target, 1))) ||
        (is_stray && (pops = pop_through(stack, branch->target - landing.into + 1, landing.size))))
        return pops;
    if (stack->is_partial && (!may_be_jump || may_return || is_stray))
        return abandon(stack);
    if (!is_stray || !landing.has_symbol)
        return 0;
    /* The function may have been entered before the trace began. Within a binary, split functions look alike,
     * and what only the unwind table calls one function may have several entries. */
    const struct ct_binary *binary = branch->target_region->mapping.binary;
    bool is_within = branch->source_region && branch->source_region->mapping.binary == binary;
    return !is_within || (may_switch_tasks(branch) && follows_call(branch)) ? abandon(stack) : 0;
}

static inline __attribute__((always_inline)) void follow(void *stack, const struct ct_branch *branch,
                                                         uint64_t place)
{
    (void)place;
    ct_stack_follow(stack, branch);
}

void ct_stack_follow_span(struct ct_stack *stack, struct ct_branch_span span)
{
    do
        ct_look_ahead(span.step, span.last);
    while (ct_take_branches(&span, true, follow, stack));
}

/* A branch, for as long as a later one may cancel it. Few are left, so only those are spelt out. */
struct mark {
    uint64_t return_address; /* odd unless it is a call */
    uint32_t step, range;
};

enum { NO_CALL = 1 };

static inline struct mark *mark_inner_calls(struct mark *top, const struct ct_step *step, uint32_t index)
{
    const struct ct_path *path = step->path;
    for (uint32_t calls = path->inner_calls; calls; calls &= calls - 1) {
        uint32_t range = (uint32_t)__builtin_ctz(calls);
        *top++ = (struct mark){step->bias + ct_path_range_end(&path->ranges[range]), index, range};
    }
    return top;
}

static inline struct mark *mark_last_branch(struct mark *top, const struct ct_step *step, uint32_t index,
                                            struct ct_landings *landings)
{
    const struct ct_path *path = step->path;
    uint32_t flags = ct_range_flags[path->last_flags & ~CT_IS_SKIPPED], range = path->range_count - 1U;
    if (flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN) && top[-1].return_address == ct_step_start(step + 1))
        return top - 1;
    if (flags & CT_FLAG_NOT_TAKEN || !(flags & (CT_FLAG_CALL | CT_FLAG_RETURN)))
        return top;
    if (flags & CT_FLAG_MAY_BE_JUMP) {
        struct ct_branch branch = ct_branch_at(step, range);
        struct ct_landing landing = landing_of(landings, &branch);
        if (!breaks_in(&branch, landing) && !landing.may_return)
            return top;
    }
    *top = (struct mark){
        flags & CT_FLAG_CALL ? step->bias + ct_path_range_end(&path->ranges[range]) : NO_CALL, index, range};
    return top + 1;
}

bool ct_stack_summarize(struct ct_landings *landings, const struct ct_step *steps, size_t count,
                        ct_words *summary)
{
    enum {
        MARK_WORDS = sizeof(struct mark) / sizeof(uint64_t),
        BRANCH_WORDS = sizeof(struct ct_branch) / sizeof(uint64_t),
        AT_ONCE = 64, /* steps */
    };
    size_t first = summary->count;
    if (!CT_REACH(*summary, first + MARK_WORDS - 1))
        return false;
    summary->items[first] = NO_CALL;
    for (uint32_t i = 0, last = (uint32_t)count - 1; i <= last;) {
        if (!CT_RESERVE(*summary, (size_t)(AT_ONCE + 1) * CT_MOST_ATOMS * MARK_WORDS))
            return false;
        struct mark *top = (struct mark *)(summary->items + summary->count);
        for (uint32_t end = CT_MIN(i + AT_ONCE, last); i < end; i++) {
            ct_look_ahead(steps + i, steps + last);
            top = mark_last_branch(mark_inner_calls(top, steps + i, i), steps + i, i, landings);
        }
        if (i == last)
            top = mark_inner_calls(top, steps + last, i++);
        summary->count = (size_t)((uint64_t *)top - summary->items);
    }
    size_t marks = (summary->count - first) / MARK_WORDS - 1;
    if (!CT_RESERVE(*summary, marks * BRANCH_WORDS))
        return false;
    summary->count = first + marks * BRANCH_WORDS;
    /* From the last, since they take the marks' place. */
    for (uint64_t *words = summary->items + first; marks--;) {
        struct mark mark;
        memcpy(&mark, words + (marks + 1) * MARK_WORDS, sizeof mark);
        struct ct_branch branch = ct_branch_at(steps + mark.step, mark.range);
        memcpy(words + marks * BRANCH_WORDS, &branch, sizeof branch);
    }
    return true;
}

/* Addresses alone do not tell, since processes have different code at the same ones. */
static bool same_call(const struct ct_branch *a, const struct ct_branch *b)
{
    return a->source == b->source && a->target == b->target && a->source_region == b->source_region &&
           a->source_offset == b->source_offset && a->target_region == b->target_region &&
           a->flags == b->flags;
}

const struct ct_call *ct_stack_intern(struct ct_stack *stack, struct ct_index *calls,
                                      struct ct_walker *walker)
{
    CT_EACH (branch, stack->calls) {
        struct ct_key key = {
            (uintptr_t)stack->base,
            ct_hash_mix(ct_hash_mix((uintptr_t)branch->source_region, branch->source), branch->target)};
        struct ct_call *call = ct_index_find(calls, key);
        if (!call || !same_call(&call->branch, branch)) {
            if (!(call = ct_walker_take(walker, sizeof *call))) {
                stack->failed = true;
                break;
            }
            call->key = key;
            call->caller = stack->base;
            call->branch = *branch;
            call->depth = ct_call_depth(stack->base) + 1;
            ct_index_publish(calls, &call->key);
        }
        stack->base = call;
    }
    stack->calls.count = 0;
    return stack->base;
}
