/* Executed code as the decoder reports it. */
#ifndef CT_ISA_RANGE_H
#define CT_ISA_RANGE_H

#include <stdbool.h>
#include <stdint.h>

enum ct_isa {
    CT_ISA_A64,
    CT_ISA_A32,
    CT_ISA_T32,
    CT_ISA_RISCV, /* RV64 */
    CT_ISA_OTHER,
    CT_ISA_RV32,      /* which has C.JAL where RV64 has C.ADDIW */
    CT_ISA_RV32_ZCMP, /* and returns and table jumps where others have C.FSDSP */
    CT_ISAS,
};

static inline bool ct_is_riscv(enum ct_isa isa)
{
    return isa == CT_ISA_RISCV || isa > CT_ISA_OTHER;
}

/* Of every instruction, or 0 where sizes differ. */
static inline unsigned ct_fixed_size(enum ct_isa isa)
{
    return isa == CT_ISA_A64 || isa == CT_ISA_A32 ? 4 : 0;
}

/* What an instruction does to the flow of control. */
enum ct_instruction_flags {
    CT_IS_BRANCH = 1 << 0,
    CT_IS_INDIRECT = 1 << 1,
    CT_IS_CALL = 1 << 2,   /* it sets the link register */
    CT_IS_RETURN = 1 << 3, /* RET, or an AArch32 idiom for it. With CT_IS_CALL, a coroutine yields. */
    CT_IS_EXCEPTION_RETURN = 1 << 4,
    CT_IS_CONDITIONAL = 1 << 5,
    CT_IS_TAKEN = 1 << 6,   /* in a range: its last instruction is a branch, and was taken */
    CT_IS_SKIPPED = 1 << 7, /* in a range: the trace marks its last instruction as not executed */
};

/* Instructions that ran one after another. It ends at any branch, taken or not, at a barrier that the trace
 * marks, or where an exception cut it short. It is never empty. */
struct ct_range {
    uint64_t start;
    uint16_t size; /* in bytes; longer stretches without a branch come as several ranges */
    uint16_t instructions;
    uint8_t last_size; /* of the last instruction */
    uint8_t isa;       /* enum ct_isa */
    uint8_t flags;     /* ct_instruction_flags of the last instruction */
    bool continues;    /* the trace does not cut here: the range is too long, or passed an untaken branch */
};

static inline uint64_t ct_range_end(const struct ct_range *range)
{
    return range->start + range->size;
}

static inline uint64_t ct_range_last(const struct ct_range *range)
{
    return ct_range_end(range) - range->last_size;
}

#endif
