/* The record of one run of a program, which the plugin writes into a folder:
 *   blocks    an array of struct block
 *   thread.N  the 32-bit index of each block that the Nth thread entered, in order
 *   maps      "ADDRESS FILE_OFFSET PATH" for one address in each mapping that held code */
#ifndef TOOLS_EMULATOR_RUN_H
#define TOOLS_EMULATOR_RUN_H

#include <stdbool.h>
#include <stdint.h>

enum instruction_set { ISA_A64, ISA_A32, ISA_T32, ISA_RISCV };

/* What a block's last instruction is. */
enum block_flags {
    BLOCK_DIRECT = 1 << 0,
    BLOCK_INDIRECT = 1 << 1,
    BLOCK_CONDITIONAL = 1 << 2,
    BLOCK_CALL = 1 << 3,
    BLOCK_RETURN = 1 << 4,
    BLOCK_BARRIER = 1 << 5, /* an ISB has an atom but is no branch */
    BLOCK_SYSCALL = 1 << 6,
    BLOCK_ANONYMOUS = 1 << 7, /* no file holds the code, so it is left out of the trace */
    BLOCK_EXCEPTION_RETURN = 1 << 8,
    BLOCK_LOADED = 1 << 12, /* a RISC-V jump through the register that an AUIPC or LUI has just set */
    BLOCK_BRANCH = BLOCK_DIRECT | BLOCK_INDIRECT,
    BLOCK_WAYPOINT = BLOCK_BRANCH | BLOCK_BARRIER,
};

struct block {
    uint64_t start, end;
    uint32_t instructions;
    uint8_t last_size;
    uint8_t isa;
    uint16_t flags;
};

static inline uint64_t block_last(const struct block *block)
{
    return block->end - block->last_size;
}

#endif
