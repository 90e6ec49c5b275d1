#include "analysis/stacks/branch_flags.h"

#include "flow/scan.h"

/* As in perf, only a plain direct branch shows that it is conditional. */
#define KIND(bits)                                                                                           \
    ((bits)&CT_IS_EXCEPTION_RETURN ? CT_FLAG_RETURN | CT_FLAG_INTERRUPT                                      \
     : (bits)&CT_IS_RETURN         ? CT_FLAG_RETURN                                                          \
     : (bits)&CT_IS_CALL           ? CT_FLAG_CALL                                                            \
     : (bits)&CT_IS_INDIRECT       ? CT_FLAG_RETURN | CT_FLAG_MAY_BE_JUMP                                    \
     : (bits)&CT_IS_CONDITIONAL    ? CT_FLAG_CONDITIONAL                                                     \
                                   : 0)
#define FLAGS(bits)                                                                                          \
    ((bits)&CT_IS_BRANCH ? CT_FLAG_BRANCH | KIND(bits) | ((bits)&CT_IS_TAKEN ? 0 : CT_FLAG_NOT_TAKEN) : 0)
#define FLAGS_4(bits) FLAGS(bits), FLAGS((bits) + 1), FLAGS((bits) + 2), FLAGS((bits) + 3)
#define FLAGS_16(bits) FLAGS_4(bits), FLAGS_4((bits) + 4), FLAGS_4((bits) + 8), FLAGS_4((bits) + 12)
#define FLAGS_64(bits) FLAGS_16(bits), FLAGS_16((bits) + 16), FLAGS_16((bits) + 32), FLAGS_16((bits) + 48)

const uint32_t ct_range_flags[CT_IS_SKIPPED] = {FLAGS_64(0), FLAGS_64(64)};

bool ct_follows_system_call(const struct ct_space *space, enum ct_isa isa, uint64_t address)
{
    struct ct_instruction before;
    return ct_instruction_at(space, isa, address - (isa == CT_ISA_T32 ? 2 : 4), &before) &&
           before.class == CT_SUPERVISOR_CALL;
}

uint32_t ct_exception_flags(const struct ct_slice *exception, uint64_t address)
{
    switch (exception->exception.kind) {
    case CT_EXCEPTION_RESET:
    case CT_EXCEPTION_INTERRUPT:
        return CT_FLAG_BRANCH | CT_FLAG_CALL | CT_FLAG_INTERRUPT | CT_FLAG_ASYNC;
    case CT_EXCEPTION_TRANSACTION_FAILURE:
        return CT_FLAG_BRANCH | CT_FLAG_TX_ABORT;
    case CT_EXCEPTION_CALL:
        if (ct_follows_system_call(exception->place.space, exception->exception.isa, address))
            return CT_FLAG_BRANCH | CT_FLAG_CALL | CT_FLAG_SYSCALLRET;
        break;
    default:
        break;
    }
    return CT_FLAG_BRANCH | CT_FLAG_CALL | CT_FLAG_INTERRUPT;
}
