/* For the targets that take a bare buffer. Decoding it in pieces must change nothing. */
#ifndef FUZZ_BARE_H
#define FUZZ_BARE_H

#include "engine/trace.h"
#include "support.h"

/* To code.elf. */
void write_code(uint64_t address, const uint8_t *code, size_t size);

void try_commands(const uint8_t *bytes, size_t size, const struct ct_raw_options *raw);

/* Opening a capture takes far longer than decoding a few bytes, so inputs go straight to the decoder of a
 * capture that stays open. These say which get the commands too, give that capture's first unit, and decode
 * with it. */
bool is_for_commands(const uint8_t *bytes, size_t size);
struct ct_trace_unit *lasting_unit(struct ct_trace **trace, const struct ct_raw_options *raw);
void try_decoder(const struct ct_trace *trace, const uint8_t *bytes, size_t size);

/* All of that. The code is that of riscv.elf. */
void try_riscv_trace(const uint8_t *bytes, size_t size, struct ct_raw_options encoder,
                     struct ct_trace **trace);

#endif
