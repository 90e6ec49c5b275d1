/* The fields of the Ssctr registers. */
#ifndef CT_PMU_CTR_REGISTERS_H
#define CT_PMU_CTR_REGISTERS_H

#include <stdint.h>

enum ct_ctr_type {
    CT_CTR_UNTYPED = 0, /* all that a hart without ctrdata.TYPE reports */
    CT_CTR_EXCEPTION = 1,
    CT_CTR_INTERRUPT = 2,
    CT_CTR_TRAP_RETURN = 3,
    CT_CTR_NOT_TAKEN = 4,
    CT_CTR_TAKEN = 5,
    CT_CTR_INDIRECT_CALL = 8,
    CT_CTR_DIRECT_CALL = 9,
    CT_CTR_INDIRECT_JUMP = 10,
    CT_CTR_DIRECT_JUMP = 11,
    CT_CTR_COROUTINE_SWAP = 12,
    CT_CTR_RETURN = 13,
    CT_CTR_INDIRECT_LINK = 14,
    CT_CTR_DIRECT_LINK = 15,
    CT_CTR_TYPES,
};

/* Sets of types, with bit N for type N. */
enum {
    CT_CTR_TRAP_TYPES = 1 << CT_CTR_EXCEPTION | 1 << CT_CTR_INTERRUPT | 1 << CT_CTR_TRAP_RETURN,
    CT_CTR_CALL_TYPES = 1 << CT_CTR_INDIRECT_CALL | 1 << CT_CTR_DIRECT_CALL,
    CT_CTR_JUMP_TYPES = 0xff << CT_CTR_INDIRECT_CALL,
    CT_CTR_TAKEN_TYPES =
        CT_CTR_TRAP_TYPES | 1 << CT_CTR_TAKEN | CT_CTR_JUMP_TYPES, /* each has an inhibit bit */
};

/* sctrctl */
enum {
    CT_CTR_USER = 1 << 0,
    CT_CTR_SUPERVISOR = 1 << 1,
    CT_CTR_MODES = CT_CTR_USER | CT_CTR_SUPERVISOR,
    CT_CTR_CALL_STACK = 1 << 7,          /* RASEMU */
    CT_CTR_FREEZE_ON_OVERFLOW = 1 << 12, /* LCOFIFRZ */
};
#define CT_CTR_INHIBIT(types) ((uint64_t)(types) << 32)

/* sctrstatus */
#define CT_CTR_FROZEN (1UL << 31)

/* sctrdepth: the depth is 16 << code. Codes above 4 are reserved. */
enum { CT_CTR_DEPTH_MIN = 16, CT_CTR_DEPTH_CODES = 5, CT_CTR_DEPTH_FIELD = 7 };

/* With CT_CTR_NEWEST + N in siselect, sireg, sireg2 and sireg3 hold record N's source, target and data. */
enum {
    CT_CTR_NEWEST = 0x200,
    CT_CTR_SOURCE_VALID = 1,
    CT_CTR_TARGET_MISPREDICTED = 1,
    CT_CTR_DATA_TYPE = 15,
    CT_CTR_DATA_CYCLES_VALID = 1 << 15,
    CT_CTR_DATA_CYCLES_SHIFT = 16,
    CT_CTR_MANTISSA_BITS = 12,
};

#endif
