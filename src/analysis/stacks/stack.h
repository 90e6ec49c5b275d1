/* The one call-stack engine. A stack has no limit of depth, and no names: those are looked up last.
 *
 * A call or an exception pushes a frame. A return pops through the newest frame that it matches. longjmp and
 * C++ exceptions leave frames without returning from them; trace has no stack pointer, so they are known by
 * an indirect branch from one function into the middle of another that is on the stack. */
#ifndef CT_ANALYSIS_STACKS_STACK_H
#define CT_ANALYSIS_STACKS_STACK_H

#include "analysis/stacks/branch.h"
#include "engine/chunk.h"

/* A whole stack, interned by its newest call and the stack before that. NULL is the empty one. */
struct ct_call {
    struct ct_key key;
    const struct ct_call *caller;
    struct ct_branch branch;
    uint32_t depth;
    _Atomic(const void *) note; /* what the job has worked out about it, or NULL */
};

static inline uint32_t ct_call_depth(const struct ct_call *call)
{
    return call ? call->depth : 0;
}

/* One thread's cache of what symbols and unwind tables say about the targets of jumps. A zeroed one is empty.
 */
struct ct_landings {
    struct ct_landing {
        uint64_t position;
        uint32_t into : 30; /* the function that it lies in; 0 at its start, and where none is known */
        uint32_t has_symbol : 1;
        uint32_t may_return : 1; /* it is in no known function, and just after a call */
        uint32_t size;           /* of that function */
    } slots[8192];
};

/* A stack that is changing: an interned one, and calls on top of that. Set `landings` in a zeroed one. */
struct ct_stack {
    const struct ct_call *base;
    CT_VEC(struct ct_branch) calls;
    struct ct_landings *landings;
    bool is_partial; /* calls from skipped trace may be missing, so what might return to one empties it */
    bool failed;     /* memory ran out */
    /* Raised by a return that no frame expects, and further if it shows that the stack was another's. */
    enum { CT_NO_SURPRISE, CT_UNEXPECTED_RETURN, CT_OTHER_STACK } surprise;
};

static inline size_t ct_stack_depth(const struct ct_stack *stack)
{
    return ct_call_depth(stack->base) + stack->calls.count;
}

static inline void ct_stack_set(struct ct_stack *stack, const struct ct_call *base)
{
    stack->base = base;
    stack->calls.count = 0;
}

/* Goes through a copy of a stack, newest call first. NULL after the oldest. */
static inline const struct ct_branch *ct_stack_pop(struct ct_stack *stack)
{
    if (stack->calls.count)
        return &stack->calls.items[--stack->calls.count];
    const struct ct_call *call = stack->base;
    stack->base = call ? call->caller : NULL;
    return call ? &call->branch : NULL;
}

/* A call to the next instruction only reads the program counter. */
static inline bool ct_branch_pushes(const struct ct_branch *branch)
{
    return branch->flags & CT_FLAG_CALL && branch->target != ct_return_address(branch);
}

/* For any return or indirect jump. Returns how many frames it removed. */
size_t ct_stack_leave(struct ct_stack *stack, const struct ct_branch *branch);

/* Field by field: a copy of the whole would wait for the stores that have just made it. */
static inline void ct_branch_copy(struct ct_branch *to, const struct ct_branch *from)
{
    to->source = from->source;
    to->target = from->target;
    to->source_region = from->source_region;
    to->target_region = from->target_region;
    to->source_offset = from->source_offset;
    to->target_offset = from->target_offset;
    to->flags = from->flags;
    to->source_size = from->source_size;
    to->isa = from->isa;
}

/* Returns how many frames BRANCH removed. Inlined, it works out only what each case needs of the branch. */
static inline __attribute__((always_inline)) size_t ct_stack_follow(struct ct_stack *stack,
                                                                    const struct ct_branch *branch)
{
    if (ct_branch_pushes(branch)) {
        if (CT_RESERVE(stack->calls, 1))
            ct_branch_copy(&stack->calls.items[stack->calls.count++], branch);
        else
            stack->failed = true;
        return 0;
    }
    if (!(branch->flags & CT_FLAG_RETURN))
        return 0;
    if (branch->flags & CT_FLAG_MAY_BE_JUMP || !stack->calls.count ||
        ct_return_address(&stack->calls.items[stack->calls.count - 1]) != branch->target) {
        struct ct_branch copy;
        ct_branch_copy(&copy, branch);
        return ct_stack_leave(stack, &copy);
    }
    stack->calls.count--;
    return 1;
}

void ct_stack_follow_span(struct ct_stack *stack, struct ct_branch_span span);

/* Appends those of the steps' branches that may change a stack, less the calls that return among them. They
 * have the same effect on any stack as all of them. False when memory runs out. */
bool ct_stack_summarize(struct ct_landings *landings, const struct ct_step *steps, size_t count,
                        ct_words *summary);

/* Interns all of it in CALLS, and returns it. */
const struct ct_call *ct_stack_intern(struct ct_stack *stack, struct ct_index *calls,
                                      struct ct_walker *walker);

#endif
