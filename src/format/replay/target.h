/* What gdb is told of an architecture.
 *
 * gdb unwinds from a stack pointer, which trace does not have. So it is given a program that holds nothing
 * but unwind rules for every address, and these go by a hidden register: a frame's label. A caller's label is
 * CT_LABEL_STEP above its callee's, and the word at a label is where that frame returns to. The frame
 * of an interruption lies halfway. Labels are odd, so that no variable is at one. */
#ifndef CT_FORMAT_REPLAY_TARGET_H
#define CT_FORMAT_REPLAY_TARGET_H

#include "analysis/calls/tape.h"

enum { CT_LABEL_STEP = 8 };

struct ct_gdb_target {
    const char *name;
    uint16_t machine;
    uint8_t word;           /* in bytes */
    uint16_t sp, pc, label; /* DWARF's numbers; any that gdb does not know will do for the second */
    bool has_thumb_bit;     /* in a register that comes after the label */
    const struct ct_gdb_registers *registers;
};

const struct ct_gdb_target *ct_gdb_target_of(const struct ct_tape *tape);

static inline uint64_t ct_outermost_label(const struct ct_gdb_target *target)
{
    return target->word == 8 ? 0xdeadffffffff1 : 0xfdfffff1;
}

/* The address of the frame that lies between a handler and what it interrupted. */
static inline uint64_t ct_interruption_address(const struct ct_gdb_target *target)
{
    return ct_outermost_label(target) + 7;
}

static inline uint64_t ct_unwinder_address(const struct ct_gdb_target *target)
{
    return ct_outermost_label(target) + 15;
}

/* Among the registers, for a client that reads no description. */
size_t ct_bytes_before_pc(const struct ct_gdb_target *target);

/* The program counter is register 0, and the label is 1. */
void ct_describe_target(struct ct_writer *writer, const struct ct_gdb_target *target);

/* An ELF file. */
void ct_write_unwinder(struct ct_writer *writer, const struct ct_gdb_target *target, bool has_build_id);

#endif
