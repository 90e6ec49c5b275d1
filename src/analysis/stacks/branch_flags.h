/* What kind of branch a range or an exception ends in, as perf's ct_branch_flags. */
#ifndef CT_ANALYSIS_STACKS_BRANCH_FLAGS_H
#define CT_ANALYSIS_STACKS_BRANCH_FLAGS_H

#include "engine/slice.h"

#include <coretrail/samples.h>

/* perf takes any indirect branch that is no call for a return. This marks those that are no return
 * instruction, and is not shown in samples. */
#define CT_FLAG_MAY_BE_JUMP (1U << 31)

enum {
    CT_FLAGS_EXCEPTION_RETURN = CT_FLAG_BRANCH | CT_FLAG_RETURN | CT_FLAG_INTERRUPT,
    CT_FLAGS_SYSTEM_RETURN = CT_FLAG_BRANCH | CT_FLAG_RETURN | CT_FLAG_SYSCALLRET,
};

/* By a range's ct_instruction_flags, less CT_IS_SKIPPED. */
extern const uint32_t ct_range_flags[CT_IS_SKIPPED];

static inline bool ct_flags_are_taken(uint32_t flags)
{
    return (flags & (CT_FLAG_BRANCH | CT_FLAG_NOT_TAKEN)) == CT_FLAG_BRANCH;
}

/* Whether the instruction before ADDRESS can be read, and is an SVC. */
bool ct_follows_system_call(const struct ct_space *space, enum ct_isa isa, uint64_t address);

/* For an exception that returns to ADDRESS. */
uint32_t ct_exception_flags(const struct ct_slice *exception, uint64_t address);

#endif
