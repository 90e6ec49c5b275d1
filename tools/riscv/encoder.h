/* Models of RISC-V's trace encoders. They share no code with the decoders, which they are there to check. */
#ifndef TOOLS_RISCV_ENCODER_H
#define TOOLS_RISCV_ENCODER_H

#include "emulator/run.h"

/* The fields of tracegen.riscv.Encoder, and what belongs to one run. */
struct settings {
    uint64_t etrace, reference, esp32, sifive, old_packets;
    uint64_t history, repeats, return_stack, loaded_jumps, count_limit, ownership;
    uint64_t address_bits, dropped_bits, privilege_bits, context_bits, cause_bits, full_addresses;
    uint64_t source_bits, sources, timestamps, sync_bytes, interrupt_period, total_bytes;
    uint64_t handler; /* the address of a NOP and an MRET, which are taken to run at each trap */
};

extern struct settings settings;

enum trap { NO_TRAP, SYSTEM_CALL, INTERRUPT };
enum { USER = 0, MACHINE = 3, CONTEXT = 77 };

/* A block as it ran. */
struct visit {
    const struct block *block;
    uint64_t next;  /* where it led, or would have but for the trap; 0 at the end */
    enum trap trap; /* after it */
    unsigned privilege;
    uint64_t time;
};

static inline bool is_taken(const struct visit *visit)
{
    return visit->next != visit->block->end;
}

void encode_ntrace(const struct visit *visit);
void encode_etrace(const struct visit *visit);

/* To standard output. */
void emit(const uint8_t *bytes, unsigned size);
extern uint64_t emitted;

#endif
