/* How far one source's N-Trace has been followed. */
#ifndef CT_PROTOCOL_NTRACE_PROGRESS_H
#define CT_PROTOCOL_NTRACE_PROGRESS_H

#include "protocol/riscv/hart.h"

/* A longer count is left out of a question where that can be done, or there would be no end of paths. */
enum { CT_NTRACE_LONGEST_IN_KEY = 512 };

/* What a message says of the way to its address. */
struct ct_leg {
    uint64_t outcomes; /* as atoms */
    uint32_t size;     /* in bytes */
    uint16_t code, type;
};

/* It has no padding. */
struct ct_ntrace_progress {
    struct ct_hart_state hart;
    int64_t owed;         /* bytes that have been counted but not followed; negative if the other way round */
    struct ct_leg latest; /* for a repeat; its code is 0 if there is none */
    uint64_t timestamp;
    uint64_t missing_code; /* where the older return addresses were lost for want of code, or 0 */
    uint32_t next_thread;  /* one more than a context that has been written on the way ahead, or 0 */
    uint16_t uses_history; /* since the sync, so every conditional branch has an outcome */
    uint16_t is_inside;    /* a bad message */
};

/* A history has its oldest outcome highest, under a 1. */
static inline uint64_t ct_history_outcomes(uint64_t history)
{
    unsigned count = ct_atom_count(history);
    uint32_t bits = __builtin_bswap32((uint32_t)history);
    bits = (bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f);
    bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
    bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
    return (bits | 1ULL << 32) >> (32 - count);
}

static inline uint64_t ct_message_address(const struct ct_encoder *encoder, uint64_t field, unsigned bits)
{
    if (encoder->extends_addresses && bits < 64)
        field |= -(field >> (bits - 1)) << (bits - 1);
    return ct_widened_address(encoder, field << 1);
}

#endif
