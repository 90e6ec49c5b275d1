/* Taken branches, and how to find them among steps. */
#ifndef CT_ANALYSIS_STACKS_BRANCH_H
#define CT_ANALYSIS_STACKS_BRANCH_H

#include "analysis/stacks/branch_flags.h"

/* A taken branch, an exception entry, or the start or end of trace. Each end is a run-time address, and the
 * same as an offset in a region, which is NULL where the code is not available. */
struct ct_branch {
    uint64_t source; /* the last instruction, or where an exception left from; 0 with TRACE_BEGIN */
    uint64_t target; /* 0 with TRACE_END */
    const struct ct_region *source_region, *target_region;
    uint32_t source_offset, target_offset;
    uint32_t flags; /* ct_branch_flags */
    uint8_t source_size, isa;
};

static inline uint64_t ct_return_address(const struct ct_branch *call)
{
    return call->source + call->source_size;
}

static inline bool ct_enters_handler(const struct ct_branch *call)
{
    return call->flags & (CT_FLAG_INTERRUPT | CT_FLAG_SYSCALLRET);
}

/* From the end of a RANGE of STEP, with no target yet. */
static inline struct ct_branch ct_branch_from(const struct ct_step *step, const struct ct_path_range *range)
{
    return (struct ct_branch){.source = step->bias + ct_path_range_last(range),
                              .source_region = step->path->region,
                              .source_offset = ct_path_range_last(range),
                              .flags = ct_range_flags[range->flags & ~CT_IS_SKIPPED],
                              .source_size = range->last_size,
                              .isa = range->isa};
}

static inline void ct_branch_to(struct ct_branch *branch, const struct ct_step *step, uint32_t offset)
{
    branch->target = step->bias + offset;
    branch->target_region = step->path->region;
    branch->target_offset = offset;
}

/* At the end of one of STEP's ranges. If that is the last, another step must follow. */
static inline __attribute__((always_inline)) struct ct_branch ct_branch_at(const struct ct_step *step,
                                                                           uint32_t index)
{
    const struct ct_path_range *range = &step->path->ranges[index];
    struct ct_branch branch = ct_branch_from(step, range);
    if (range == ct_last_range(step->path))
        ct_branch_to(&branch, step + 1, ct_position_offset(step[1].path->key.first));
    else
        ct_branch_to(&branch, step, range[1].start);
    return branch;
}

/* A branch's place among instructions is that of its target. These are the branches of some steps that have a
 * place from `from` up to `until`. The last step's last branch has no target among them, and is left out. */
struct ct_branch_span {
    const struct ct_step *step, *last; /* the first holds the instruction before `from`, or a later one */
    uint64_t from, until;
};

static inline struct ct_branch_span ct_branches_between(const struct ct_step *steps, size_t count,
                                                        uint64_t from, uint64_t until)
{
    const struct ct_step *first = from > steps->before + 1 ? ct_step_holding(steps, count, from - 1) : steps;
    return (struct ct_branch_span){first, steps + count - 1, from, until};
}

typedef void ct_branch_taker(void *context, const struct ct_branch *branch, uint64_t place);

/* Passes TAKE the branches of the span's first step, and moves on to its next. False if there is none. Both
 * are meant to be inlined, and then only the fields that TAKE reads are worked out. With ONLY_CALLS it may
 * leave out direct branches that are no calls. */
static inline __attribute__((always_inline)) bool
ct_take_branches(struct ct_branch_span *span, bool only_calls, ct_branch_taker *take, void *context)
{
    const struct ct_step *step = span->step;
    const struct ct_path *path = step->path;
    uint64_t length = span->until - span->from;
    for (uint32_t left = only_calls ? path->inner_calls : path->inner_branches; left; left &= left - 1) {
        const struct ct_path_range *range = &path->ranges[__builtin_ctz(left)];
        struct ct_branch branch = ct_branch_from(step, range);
        ct_branch_to(&branch, step, range[1].start);
        if (__builtin_expect(step->before + range[1].before - span->from < length, true))
            take(context, &branch, step->before + range[1].before);
    }
    if (step == span->last || step[1].before >= span->until)
        return false;
    if (path->last_flags & CT_IS_TAKEN && step[1].before >= span->from) {
        struct ct_branch branch = ct_branch_from(step, ct_last_range(path));
        ct_branch_to(&branch, step + 1, ct_position_offset(step[1].path->key.first));
        take(context, &branch, step[1].before);
    }
    span->step++;
    return true;
}

/* Asks for a later step's path, which is seldom in the cache. */
static inline void ct_look_ahead(const struct ct_step *step, const struct ct_step *last)
{
    enum { AHEAD = 6, LINE = 64 };
    const char *path = (const char *)CT_MIN(step + AHEAD, last)->path;
    __builtin_prefetch(path);
    __builtin_prefetch(path + LINE);
    __builtin_prefetch(path + 2 * LINE);
}

#endif
