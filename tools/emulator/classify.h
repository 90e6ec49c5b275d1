/* Branch classification for the plugin. It shares no code with the decoder, which it is there to check. */
#ifndef TOOLS_EMULATOR_CLASSIFY_H
#define TOOLS_EMULATOR_CLASSIFY_H

#include <stdbool.h>
#include <stdint.h>

/* Each returns enum block_flags. */
uint16_t classify_a64(uint32_t word);
/* WORD has the first halfword in its low bits. Any T32 branch may be conditional, through an IT block. */
uint16_t classify_t32(uint32_t word, unsigned size);
/* BEFORE is the instruction before it, or 0. */
uint16_t classify_riscv(uint32_t word, uint32_t before, bool is_rv32);

#endif
