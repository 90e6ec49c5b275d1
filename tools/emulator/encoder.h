/* A model of one ETMv4 or ETE trace unit: execution goes in and packets come out. */
#ifndef TOOLS_EMULATOR_ENCODER_H
#define TOOLS_EMULATOR_ENCODER_H

#include "base/vec.h"
#include "run.h"

enum {
    EXCEPTION_CALL = 2,
    EXCEPTION_TRAP = 3,
    EXCEPTION_SYSTEM_ERROR = 4,
    EXCEPTION_INSTRUCTION_FAULT = 11,
    EXCEPTION_DATA_FAULT = 12,
    EXCEPTION_IRQ = 14,
    EXCEPTION_FIQ = 15,
};
enum { RETURN_STACK_DEPTH = 15, ADDRESS_HISTORY = 3 };

struct encoder_options {
    uint64_t timestamps, context_ids, vmids, return_stack, broadcast; /* flags */
    uint64_t speculation;     /* the greatest depth; with it, cycle counts commit */
    uint64_t cycle_threshold; /* 0 for no cycle counts */
    uint64_t seed;            /* unless 0, any legal encoding is chosen in place of the shortest */
};

/* An address with bit 0 set for T32. */
typedef uint64_t location;

static inline location locate(uint64_t address, const struct block *block)
{
    return address | (block->isa == ISA_T32);
}

struct encoder {
    const struct encoder_options *options;
    CT_VEC(uint8_t) bytes;
    size_t sync_offset; /* of the newest A-sync in the bytes */
    uint64_t random;
    unsigned level; /* the exception level */
    uint64_t atoms; /* not yet written, the oldest in bit 0 */
    unsigned atom_count;
    unsigned uncommitted;
    location history[ADDRESS_HISTORY];
    location returns[RETURN_STACK_DEPTH];
    unsigned return_count;
    uint64_t timestamp; /* the last one written since the Trace Info, or 0 */
    uint64_t cycles;    /* not yet written */
    uint64_t cycles_written;
};

/* A pseudo-random number below LIMIT. */
unsigned encoder_random(struct encoder *encoder, unsigned limit);
/* Adds the cycles that BLOCK takes, and returns them. */
uint64_t encoder_spend_cycles(struct encoder *encoder, const struct block *block);

/* Trace starts, or starts again, at BLOCK. */
void encode_trace_on(struct encoder *encoder, const struct block *block, uint32_t tid);
/* A periodic sync point, between a waypoint and BLOCK. */
void encode_sync(struct encoder *encoder, const struct block *block, uint32_t tid);
/* BLOCK, which ends in a waypoint, ran and was followed by NEXT. */
void encode_waypoint(struct encoder *encoder, const struct block *block, const struct block *next,
                     bool taken);
void encode_exception(struct encoder *encoder, unsigned type, location preferred_return);
/* An ERET, as ETMv4 traces it. */
void encode_exception_return(struct encoder *encoder);
/* An exception or an ERET led to BLOCK. */
void encode_arrival(struct encoder *encoder, const struct block *block, unsigned level, uint32_t tid);
/* An A64 kernel has switched threads. */
void encode_context(struct encoder *encoder, uint32_t tid);
void encode_timestamp(struct encoder *encoder, uint64_t time);
/* Writes and commits all that is held back. */
void encode_flush(struct encoder *encoder);

#endif
