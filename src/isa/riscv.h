/* What trace leaves to be read from RISC-V instructions. An opcode of 16 bits has zeros above them. */
#ifndef CT_ISA_RISCV_H
#define CT_ISA_RISCV_H

#include "isa/range.h"

/* Whether it returns through one link register and links in the other, as coroutines do. */
bool ct_riscv_swaps_links(uint32_t jump);

/* Whether JUMP goes through x0, or through a register that LOAD, the instruction before it at LOAD_ADDRESS,
 * sets to a constant. */
bool ct_riscv_loaded_target(enum ct_isa isa, uint32_t load, uint64_t load_address, uint32_t jump,
                            uint64_t *target);

bool ct_riscv_writes_context(uint32_t opcode); /* the `scontext` register */

#endif
