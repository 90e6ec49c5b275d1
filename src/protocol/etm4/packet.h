/* ETMv4 and ETE packets, one at a time. */
#ifndef CT_PROTOCOL_ETM4_PACKET_H
#define CT_PROTOCOL_ETM4_PACKET_H

#include "base/cursor.h"
#include "capture/trace_layout.h"
#include "protocol/flow.h"

enum ct_packet_kind {
    CT_PACKET_BAD,        /* reserved or malformed; its size is 1 */
    CT_PACKET_INCOMPLETE, /* the bytes end inside it; its size is all of them */
    CT_PACKET_PADDING,    /* zeros beyond the eleven that an A-sync needs */
    CT_PACKET_ASYNC,
    CT_PACKET_DISCARD,
    CT_PACKET_OVERFLOW,
    CT_PACKET_TRACE_INFO, /* `count` is the speculation depth */
    CT_PACKET_TRACE_ON,
    CT_PACKET_TIMESTAMP, /* `value` is the whole timestamp */
    CT_PACKET_TIMESTAMP_MARKER,
    CT_PACKET_EXCEPTION, /* `count` is its type; the next address packet gives the return address */
    CT_PACKET_RESET,     /* ETE's exceptions without an address */
    CT_PACKET_TRANSACTION_FAILURE,
    CT_PACKET_EXCEPTION_RETURN,
    CT_PACKET_FUNCTION_RETURN,
    CT_PACKET_TRANSACTION_START,
    CT_PACKET_TRANSACTION_COMMIT,
    CT_PACKET_INSTRUMENTATION, /* `value` */
    CT_PACKET_CYCLE_COUNT,     /* `value` cycles, 0 if unknown; it commits `count` elements */
    CT_PACKET_COMMIT,          /* `count` elements */
    CT_PACKET_CANCEL,          /* `atoms` first, then it cancels `count` elements, then `mispredict` */
    CT_PACKET_IGNORE,
    CT_PACKET_EVENT, /* `count` has a bit for each */
    CT_PACKET_CONTEXT,
    CT_PACKET_ADDRESS, /* perhaps with a context */
    CT_PACKET_SOURCE_ADDRESS,
    CT_PACKET_Q, /* `count` instructions, perhaps with an address */
    CT_PACKET_ATOMS,
};

enum { CT_PACKET_MAX_SIZE = 32, CT_ASYNC_SIZE = 12, CT_COMMIT_HEADER = 0x2d, CT_FIRST_ATOM_HEADER = 0xc0 };

/* The most elements that may wait to be committed. Real cores have a few dozen. */
enum { CT_MAX_WAITING = 1 << 16 };

/* By header. The atoms end at bit 62, oldest lowest, and the low half has their count; 0 for other packets.
 */
extern const uint64_t ct_header_atoms[256];

static inline uint32_t ct_packet_atoms(uint8_t header)
{
    return (uint32_t)((ct_header_atoms[header] | 1ULL << 63) >> (63 - (uint32_t)ct_header_atoms[header]));
}

/* In an address, bit 0 is set for instruction set 1, which is T32. */
struct ct_packet {
    uint64_t value; /* or the address */
    uint32_t atoms, count;
    struct ct_packet_context context;
    uint8_t kind, size;
    bool has_address, has_context, mispredict;
    bool at_target; /* an exception's address is also the target of the branch before it */
};

bool ct_packets_agree(const struct ct_packet *a, const struct ct_packet *b);

/* What a trace unit's registers say about its packets. */
struct ct_packet_format {
    uint8_t kinds[256]; /* by header */
    uint8_t version;    /* 0x40 for ETMv4.0, 0x50 for ETE */
    uint8_t vmid_size, id_size;
    bool cycle_counts_commit;
    bool has_timestamps, has_cycle_counts; /* it was set to trace them */
    uint32_t max_speculation;
};

void ct_packet_format_init(struct ct_packet_format *format, const struct ct_trace_unit *unit);

/* What packets are compressed against. It starts zeroed. */
struct ct_packet_history {
    uint64_t addresses[3];
    uint64_t timestamp, cycle_threshold;
};

/* Reads the packet at BYTES, of which SIZE are trace, at least one. CT_PACKET_MAX_SIZE must be readable. */
void ct_packet_read(const struct ct_packet_format *format, struct ct_packet_history *history,
                    const uint8_t *bytes, size_t size, struct ct_packet *packet);

/* How an address is packed, as masks and factors, so that all forms unpack without a jump. */
struct ct_address_form {
    _Alignas(32) uint64_t kept; /* the bits that come from an address of the history */
    uint64_t whole;             /* the payload bits that stay where they are */
    int32_t recalled;           /* which address: 0 for the newest, and then -1 and -2 */
    uint32_t moved;             /* the payload bits that move up, of the first two bytes */
    uint32_t set, factor;
};

/* By the low four bits of a target address packet's header, and whether a short one has a third byte. */
extern const struct ct_address_form ct_address_forms[16][2];

static inline const struct ct_address_form *ct_address_form(uint8_t header, uint64_t payload)
{
    return &ct_address_forms[header & 15][payload >> 7 & 1];
}

/* The first byte has seven bits, and so moves one place further than the second. */
static inline uint64_t ct_address_unpack(const struct ct_address_form *form, uint64_t payload,
                                         uint64_t recalled)
{
    uint32_t low = (((uint32_t)payload & form->moved) + ((uint32_t)payload & 0x7f)) * form->factor;
    return (recalled & form->kept) | ((low | form->set) | (payload & form->whole));
}

#endif
