/* Instruction lengths and branch classification. */
#ifndef CT_ISA_INSTRUCTION_H
#define CT_ISA_INSTRUCTION_H

#include "isa/range.h"

#include <stddef.h>

struct ct_instruction {
    uint64_t target;    /* of a direct branch */
    uint8_t target_isa; /* differs from the instruction's own for BLX */
    uint8_t size;
    uint8_t flags; /* ct_instruction_flags; a T32 branch in an IT block is not seen to be conditional */
    enum ct_instruction_class {
        CT_PLAIN,          /* or a branch */
        CT_BARRIER,        /* ISB and TSTART, which the trace marks as it marks branches */
        CT_MEMORY_BARRIER, /* DMB and DSB in AArch32, which some trace units mark */
        CT_WAIT,           /* WFI, WFE and their timed forms, which some trace units mark */
        CT_SUPERVISOR_CALL,
        CT_OTHER_CALL, /* HVC and SMC */
        CT_UNDEFINED,
        CT_IF_THEN, /* T32's IT; `target` is how many instructions it covers */
    } class;
};

/* A quick test that most A64 instructions pass: it is outside the branch and system group, and is not UDF. */
static inline bool ct_a64_is_plain(uint32_t opcode)
{
    return (opcode >> 26 & 7) != 5 && opcode >> 16;
}

/* Whether two A64 instructions add registers and jump to the sum, as a switch does and a tail call does not.
 */
static inline bool ct_a64_jumps_to_sum(uint32_t first, uint32_t second)
{
    return first >> 24 == 0x8b && second == (0xd61f0000 | (first & 0x1f) << 5);
}

/* Decodes the instruction at ADDRESS from the AVAILABLE bytes at CODE. False if they do not hold all of it,
 * or for CT_ISA_OTHER. */
bool ct_instruction_decode(enum ct_isa isa, const uint8_t *code, size_t available, uint64_t address,
                           struct ct_instruction *instruction);

#endif
