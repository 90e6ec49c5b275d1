/* ETMv3 and PTM packets, one at a time. The two share most of them, but ETMv3 has an atom for every
 * instruction, and PTM for every waypoint. */
#ifndef CT_PROTOCOL_ETM3_PACKET_H
#define CT_PROTOCOL_ETM3_PACKET_H

#include "base/cursor.h"
#include "capture/trace_layout.h"

enum ct_etm3_kind {
    CT_ETM3_BAD,        /* reserved, malformed or data trace; its size is 1 */
    CT_ETM3_INCOMPLETE, /* the bytes end inside it; its size is all of them */
    CT_ETM3_PADDING,    /* zeros beyond the five that an A-sync needs */
    CT_ETM3_ASYNC,
    CT_ETM3_ISYNC,
    CT_ETM3_ATOMS,
    CT_ETM3_BRANCH,   /* or an exception; in PTM a branch stands for an E atom too */
    CT_ETM3_WAYPOINT, /* the instruction at the address was the last to run, and has no atom */
    CT_ETM3_CYCLES,
    CT_ETM3_CONTEXT_ID,
    CT_ETM3_VMID,
    CT_ETM3_TIMESTAMP,
    CT_ETM3_EXCEPTION_ENTRY,
    CT_ETM3_EXCEPTION_EXIT,
    CT_ETM3_TRIGGER,
    CT_ETM3_IGNORE,
};

enum { CT_ETM3_ASYNC_SIZE = 6, CT_ETM3_MAX_SIZE = 32 };

enum ct_etm3_reason { CT_ETM3_PERIODIC, CT_ETM3_TRACE_ON, CT_ETM3_OVERFLOW, CT_ETM3_DEBUG_EXIT };

/* Each is how many low bits of an address its packets leave out. */
enum ct_etm3_state { CT_ETM3_JAZELLE, CT_ETM3_THUMB, CT_ETM3_ARM };

/* What a trace unit's registers say about its packets. */
struct ct_etm3_format {
    struct ct_etm3_header {
        uint16_t atoms; /* oldest lowest, 1 for E */
        uint8_t atom_count;
        uint8_t cycles : 4, kind : 4;
    } headers[256];
    uint8_t id_size, timestamp_bits;
    bool is_ptm, m_profile, counts_cycles, has_gray_timestamps;
    bool has_short_exceptions; /* an address of two to four bytes can lead to exception bytes */
};

void ct_etm3_format_init(struct ct_etm3_format *format, const struct ct_trace_unit *unit);

/* What packets are compressed against. It starts zeroed. */
struct ct_etm3_history {
    uint64_t timestamp; /* as traced, perhaps in Gray code */
    uint32_t address;
    uint32_t state; /* enum ct_etm3_state */
};

struct ct_etm3_packet {
    uint64_t value;   /* a timestamp, or an ID */
    uint32_t address; /* bit 0 is set for T32 */
    uint32_t cycles;
    uint32_t atoms;     /* with one more 1 above the newest, or 0 */
    uint16_t exception; /* as flow/exception.h numbers them */
    uint8_t kind, size, reason;
    bool is_jazelle;
    bool is_exception, cancels; /* the second: the last instruction that was traced did not complete */
    bool has_security, is_non_secure;
};

/* Reads the packet at BYTES, of which SIZE are trace, at least one. CT_ETM3_MAX_SIZE must be readable. */
void ct_etm3_read(const struct ct_etm3_format *format, struct ct_etm3_history *history, const uint8_t *bytes,
                  size_t size, struct ct_etm3_packet *packet);

/* A branch address. */
struct ct_etm3_target {
    uint32_t address, state;
    uint32_t size;
    uint8_t marks; /* of its last byte: either of them says that it is more than a plain branch */
};

enum { CT_ETM3_HAS_EXCEPTION_BYTES = 0x40, CT_ETM3_IS_OLD_EXCEPTION = 0x80 };

/* ADDRESS and STATE are the history's. */
static inline struct ct_etm3_target ct_etm3_read_target(const uint8_t *bytes, uint32_t address,
                                                        uint32_t state, bool has_short_exceptions)
{
    uint32_t word = (uint32_t)ct_load(bytes, 4), ends = ~word & 0x80808080;
    uint32_t value =
        (word >> 1 & 0x3f) | (word >> 2 & 0x1fc0) | (word >> 3 & 0xfe000) | (word >> 4 & 0x7f00000);
    if (__builtin_expect(!ends, false)) {
        uint32_t last = bytes[4];
        state = last & 0x80   ? CT_ETM3_ARM
                : last & 0x20 ? CT_ETM3_JAZELLE
                : last & 0x10 ? CT_ETM3_THUMB
                              : CT_ETM3_ARM;
        return (struct ct_etm3_target){(value | last << 27) << state, state, 5, last & 0xc0};
    }
    uint32_t size = (uint32_t)__builtin_ctz(ends) / 8 + 1, may_mark = has_short_exceptions & (size > 1);
    uint32_t given = (1U << (7 * size - 1 - may_mark + state)) - 1;
    return (struct ct_etm3_target){(address & ~given) | (value << state & given), state, size,
                                   (uint8_t)(bytes[size - 1] & may_mark * CT_ETM3_HAS_EXCEPTION_BYTES)};
}

/* PTM's cycle count, which starts in the middle of the byte at *AT. */
static inline uint32_t ct_ptm_take_cycles(const uint8_t **at)
{
    uint32_t byte = *(*at)++, cycles = byte >> 2 & 15;
    bool goes_on = byte & 0x40;
    for (unsigned shift = 4; goes_on && shift < 32; shift += 7, goes_on = byte & 0x80)
        cycles |= ((byte = *(*at)++) & 0x7f) << shift;
    return cycles;
}

#endif
