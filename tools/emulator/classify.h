/* Branch classification for the plugin. It shares no code with the decoder, which it is there to check. */
#ifndef TOOLS_EMULATOR_CLASSIFY_H
#define TOOLS_EMULATOR_CLASSIFY_H

#include <stdint.h>

/* Each returns enum block_flags. */
uint16_t classify_a64(uint32_t word);
/* WORD has the first halfword in its low bits. Any T32 branch may be conditional, through an IT block. */
uint16_t classify_t32(uint32_t word, unsigned size);

#endif
