/* A model of one trace unit: execution goes in and packets come out. */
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

enum { PROTOCOL_ETM4, PROTOCOL_ETM3, PROTOCOL_PTM };

struct encoder_options {
    uint64_t protocol;
    uint64_t short_exceptions, cancels;                               /* flags for ETMv3 */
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
    location unmarked; /* for PTM, the last instruction that ran if it was no waypoint, or 0 */
};

/* A pseudo-random number below LIMIT. */
unsigned encoder_random(struct encoder *encoder, unsigned limit);
/* Adds the cycles that BLOCK takes, and returns them. */
uint64_t encoder_spend_cycles(struct encoder *encoder, const struct block *block);

/* Whether to pass over the shortest encoding this time. */
bool encoder_varies(struct encoder *encoder);
void encoder_put(struct encoder *encoder, uint64_t byte);
void encoder_put_fixed(struct encoder *encoder, uint64_t value, unsigned size);
void encoder_put_variable(struct encoder *encoder, uint64_t value);
/* The bits that differ from the last timestamp's. */
void encoder_put_time(struct encoder *encoder, uint64_t time);
/* BLOCK's branch was taken. */
void encoder_push_return(struct encoder *encoder, const struct block *block);

/* The rest writes ETMv4 and ETE. Trace starts, or starts again, at BLOCK. */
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

/* Those of them that every protocol has. */
struct encoding {
    void (*trace_on)(struct encoder *encoder, const struct block *block, uint32_t tid);
    void (*sync)(struct encoder *encoder, const struct block *block, uint32_t tid);
    /* The instructions of BLOCK ran, short of any waypoint. */
    void (*straight)(struct encoder *encoder, const struct block *block);
    void (*waypoint)(struct encoder *encoder, const struct block *block, const struct block *next,
                     bool taken);
    void (*exception)(struct encoder *encoder, unsigned type, location preferred_return);
    void (*timestamp)(struct encoder *encoder, uint64_t time);
    void (*flush)(struct encoder *encoder);
};

extern const struct encoding etm4_encoding, etm3_encoding;

#endif
