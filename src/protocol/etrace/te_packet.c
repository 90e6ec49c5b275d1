#include "protocol/etrace/te_packet.h"

#include "protocol/bits.h"

/* A packet's bytes after its header, with the last bit repeated for as long as any fields can be. */
struct fields {
    uint8_t bytes[2 * CT_TE_MAX_SIZE];
    unsigned at, end; /* in bits */
};

static uint64_t take(struct fields *fields, unsigned count)
{
    unsigned low = CT_MIN(count, 32);
    uint64_t value = ct_bits_at(fields->bytes, fields->at, low) |
                     ct_bits_at(fields->bytes, fields->at + low, count - low) << 32;
    fields->at += count;
    return value;
}

/* A flag is set by differing from the bit before it. */
static bool take_flag(struct fields *fields)
{
    return ct_bits_at(fields->bytes, fields->at - 1, 1) != take(fields, 1);
}

static uint64_t take_address(const struct ct_encoder *encoder, struct fields *fields)
{
    return take(fields, encoder->address_bits - encoder->dropped_bits) << encoder->dropped_bits;
}

static bool is_newer_esp32(const struct ct_encoder *encoder)
{
    return encoder->encapsulation == CT_ENCAPSULATION_ESP32 && !encoder->has_old_packets;
}

/* These chips put the flags first, and the address in the whole bytes that are left. */
static void read_late_address(const struct ct_encoder *encoder, struct fields *fields,
                              struct ct_te_packet *packet)
{
    bool notify = take(fields, 1), updiscon = take(fields, 1);
    fields->at = (fields->at + 7) / 8 * 8;
    unsigned bits = fields->end - fields->at;
    if (bits - 1 >= 32) {
        packet->kind = CT_TE_BAD;
        return;
    }
    uint64_t field = take(fields, bits), top = field >> (bits - 1);
    packet->address = field << encoder->dropped_bits;
    packet->extension = -top << (bits + encoder->dropped_bits);
    packet->notifies = notify != top;
    packet->follows_jump = updiscon != notify;
}

static void read_support(const struct ct_encoder *encoder, struct fields *fields, struct ct_te_packet *packet)
{
    packet->is_enabled = take(fields, 1);
    fields->at += !encoder->has_old_packets;
    packet->status = (uint8_t)take(fields, 2);
    if (encoder->encapsulation == CT_ENCAPSULATION_REFERENCE)
        packet->options = (uint8_t)take(fields, 5);
    else if (is_newer_esp32(encoder))
        packet->options = take(fields, 6) & CT_TE_FULL_ADDRESSES;
}

static void read_format_3(const struct ct_encoder *encoder, struct fields *fields,
                          struct ct_te_packet *packet)
{
    packet->kind = (uint8_t)take(fields, 2);
    if (packet->kind == CT_TE_SUPPORT) {
        read_support(encoder, fields, packet);
        return;
    }
    if (packet->kind != CT_TE_CONTEXT)
        packet->outcomes = ct_te_outcomes(take(fields, 1), 1);
    packet->privilege = (uint8_t)take(fields, encoder->privilege_bits);
    uint64_t time = take(fields, encoder->time_bits);
    if (encoder->time_bits && !encoder->timestamp_bits) {
        packet->time = time;
        packet->time_bits = encoder->time_bits;
    }
    packet->context = take(fields, encoder->context_bits);
    if (packet->kind == CT_TE_TRAP) {
        packet->cause = (uint16_t)take(fields, encoder->cause_bits);
        packet->is_interrupt = take(fields, 1);
        packet->names_handler = encoder->has_old_packets || take(fields, 1);
    }
    if (packet->kind != CT_TE_CONTEXT)
        packet->address = take_address(encoder, fields);
}

static void read_payload(const struct ct_encoder *encoder, struct fields *fields, struct ct_te_packet *packet)
{
    unsigned format = (unsigned)take(fields, 2), branches = format == 1 ? (unsigned)take(fields, 5) : 0;
    if (format == 0) {
        packet->kind = CT_TE_OPTIONAL;
    } else if (format == 3) {
        read_format_3(encoder, fields, packet);
    } else if (format == 1 && !branches) {
        packet->kind = CT_TE_BRANCHES;
        packet->outcomes = ct_te_outcomes(take(fields, CT_TE_FULL_MAP), CT_TE_FULL_MAP);
    } else {
        packet->kind = CT_TE_ADDRESS;
        packet->outcomes = ct_te_outcomes(take(fields, ct_te_map_bits(branches)), branches);
        if (is_newer_esp32(encoder)) {
            read_late_address(encoder, fields, packet);
            return;
        }
        packet->address = take_address(encoder, fields);
        packet->notifies = take_flag(fields);
        packet->follows_jump = take_flag(fields);
    }
}

/* Of the whole packet; 0 if HEADER is none, and 1 for padding. */
static unsigned size_of(const struct ct_encoder *encoder, uint8_t header)
{
    unsigned length = header & 31, has_time = header >> 7;
    switch (encoder->encapsulation) {
    case CT_ENCAPSULATION_REFERENCE:
        return !header ? 1 : length && header - length == encoder->usual_header ? 1 + length : 0;
    case CT_ENCAPSULATION_ESP32:
        return !header ? 1 : header >= 4 && header <= 13 ? header : 0;
    default:
        if (!length || (has_time && !encoder->timestamp_bits))
            return !length;
        return 1 + encoder->source_bits / 8U + has_time * encoder->timestamp_bits / 8U + length;
    }
}

void ct_te_read(const struct ct_encoder *encoder, const uint8_t *bytes, size_t available,
                struct ct_te_packet *packet)
{
    unsigned size = size_of(encoder, bytes[0]);
    *packet = (struct ct_te_packet){.kind = !size       ? CT_TE_BAD
                                            : size == 1 ? CT_TE_PADDING
                                                        : CT_TE_INCOMPLETE,
                                    .size = (uint8_t)CT_MIN(CT_MAX(size, 1), available)};
    if (size <= 1 || size > available)
        return;
    struct fields fields = {.end = 8 * (size - 1)};
    memset(fields.bytes, bytes[size - 1] >> 7 ? 0xff : 0, sizeof fields.bytes);
    memcpy(fields.bytes, bytes + 1, size - 1);
    packet->serial = (uint16_t)take(&fields, encoder->encapsulation == CT_ENCAPSULATION_ESP32 ? 16 : 0);
    packet->source = (uint16_t)take(&fields, encoder->source_bits);
    packet->time_bits = bytes[0] >> 7 ? encoder->timestamp_bits : 0;
    packet->time = take(&fields, packet->time_bits);
    read_payload(encoder, &fields, packet);
    /* An ESP32 cuts no field short. */
    if (packet->kind == CT_TE_BAD ||
        (encoder->encapsulation == CT_ENCAPSULATION_ESP32 && fields.at > fields.end))
        *packet = (struct ct_te_packet){.kind = CT_TE_BAD, .size = 1};
}
