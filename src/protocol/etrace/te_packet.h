/* E-Trace packets in their encapsulation. A payload is cut short where its last bit would only repeat. */
#ifndef CT_PROTOCOL_ETRACE_TE_PACKET_H
#define CT_PROTOCOL_ETRACE_TE_PACKET_H

#include "base/cursor.h"
#include "capture/trace_layout.h"

enum ct_te_kind {
    CT_TE_START, /* these four are the subformats of format 3 */
    CT_TE_TRAP,
    CT_TE_CONTEXT,
    CT_TE_SUPPORT,
    CT_TE_ADDRESS,  /* formats 1 and 2 */
    CT_TE_BRANCHES, /* format 1 with a full map and no address */
    CT_TE_OPTIONAL, /* format 0 */
    CT_TE_PADDING,
    CT_TE_BAD,        /* a byte that is no header */
    CT_TE_INCOMPLETE, /* the bytes end */
};

enum ct_te_status { CT_TE_GOES_ON, CT_TE_ENDED, CT_TE_LOST, CT_TE_ENDED_AFTER_JUMP };

/* As the reference model has them in a support packet. The newer ESP32 chips have the third too. */
enum {
    CT_TE_IMPLICIT_RETURNS = 1 << 0,
    CT_TE_IMPLICIT_EXCEPTIONS = 1 << 1,
    CT_TE_FULL_ADDRESSES = 1 << 2,
    CT_TE_JUMP_CACHE = 1 << 3,
    CT_TE_PREDICTION = 1 << 4,
};

enum { CT_TE_MAX_SIZE = 48, CT_TE_FULL_MAP = 31 };

struct ct_te_packet {
    uint64_t address;   /* in bytes: full, or a difference */
    uint64_t extension; /* the higher bits that it has only if it is a difference */
    uint64_t outcomes;  /* as atoms, so 1 is taken; a start or trap has one even if it is not at a branch */
    uint64_t time;
    uint16_t source, serial;
    uint8_t kind, size;
    uint8_t time_bits; /* 0 if it has no time */
    bool notifies, follows_jump;
    /* Only format 3 sets the rest. */
    uint64_t context;
    uint16_t cause;
    uint8_t privilege, status, options;
    bool is_interrupt, names_handler, is_enabled;
};

static inline uint64_t ct_te_low_bits(uint64_t value, unsigned count)
{
    return count < 64 ? value & ((1ULL << count) - 1) : value;
}

/* The outcomes in a map, where 0 is taken. */
static inline uint64_t ct_te_outcomes(uint64_t map, unsigned count)
{
    return (~map & ((1ULL << count) - 1)) | 1ULL << count;
}

static inline unsigned ct_te_map_bits(unsigned branches)
{
    unsigned smeared = branches | branches >> 1;
    return smeared | smeared >> 2 | branches >> 4;
}

/* For any number of AVAILABLE bytes but 0. */
void ct_te_read(const struct ct_encoder *encoder, const uint8_t *bytes, size_t available,
                struct ct_te_packet *packet);

/* The same for the commonest: formats 1 and 2 with nothing but a header before them, and too short to hold a
 * flag. False for any other. CT_TE_MAX_SIZE bytes can be read. */
static inline bool ct_te_read_short(const struct ct_encoder *encoder, const uint8_t *bytes,
                                    struct ct_te_packet *packet)
{
    unsigned length = bytes[0] ^ encoder->usual_header;
    if (length - 1 >= 8 || !encoder->is_plain)
        return false;
    int64_t payload = (int64_t)(ct_load(bytes + 1, 8) << (64 - 8 * length)) >> (64 - 8 * length);
    unsigned format = payload & 3, has_map = format & 1, branches = (unsigned)(payload >> 2) & 31 * has_map;
    unsigned first = 2 + 5 * has_map + ct_te_map_bits(branches);
    if (format - 1 > 1 || 8 * length > first + encoder->address_bits - encoder->dropped_bits)
        return false;
    bool is_full = has_map & !branches;
    packet->kind = is_full ? CT_TE_BRANCHES : CT_TE_ADDRESS;
    packet->size = (uint8_t)(length + 1);
    packet->outcomes = ct_te_outcomes((uint64_t)payload >> 7, is_full ? CT_TE_FULL_MAP : branches);
    packet->address = (uint64_t)(payload >> first) << encoder->dropped_bits;
    packet->extension = packet->time_bits = 0;
    packet->notifies = packet->follows_jump = false;
    return true;
}

#endif
