/* N-Trace messages. Each byte has six bits of payload above a tag that says whether a field or the message
 * ends there. */
#ifndef CT_PROTOCOL_NTRACE_MESSAGE_H
#define CT_PROTOCOL_NTRACE_MESSAGE_H

#include "base/cursor.h"
#include "capture/trace_layout.h"

/* A message's TCODE. Those marked are SiFive's. */
enum ct_message_code {
    CT_MESSAGE_OWNERSHIP = 2,
    CT_MESSAGE_DIRECT = 3,
    CT_MESSAGE_INDIRECT = 4,
    CT_MESSAGE_DATA = 7, /* SiFive */
    CT_MESSAGE_ERROR = 8,
    CT_MESSAGE_SYNC = 9,
    CT_MESSAGE_DIRECT_SYNC = 11,
    CT_MESSAGE_INDIRECT_SYNC = 12,
    CT_MESSAGE_WRITE = 23, /* SiFive */
    CT_MESSAGE_FULL = 27,
    CT_MESSAGE_HISTORY = 28,
    CT_MESSAGE_HISTORY_SYNC = 29,
    CT_MESSAGE_REPEAT = 30,
    CT_MESSAGE_STOP = 33,
    CT_MESSAGE_EVENT = 34,      /* SiFive */
    CT_MESSAGE_EVENT_SYNC = 35, /* SiFive */
    CT_MESSAGE_FIRST_VENDOR = 56,
    CT_MESSAGE_LAST_VENDOR = 62,
    /* These three are no messages. */
    CT_MESSAGE_IDLE = 64,
    CT_MESSAGE_BAD,        /* its size is 1, and the next starts after a byte that ends a message */
    CT_MESSAGE_INCOMPLETE, /* the bytes end */
};

/* A bit for each code. */
#define CT_BRANCH_MESSAGES                                                                                   \
    (1ULL << CT_MESSAGE_DIRECT | 1ULL << CT_MESSAGE_INDIRECT | 1ULL << CT_MESSAGE_HISTORY)

/* What a CT_MESSAGE_FULL holds. The runs are SiFive's. */
enum { CT_FULL_COUNT, CT_FULL_HISTORY, CT_FULL_REPEATED, CT_FULL_UNTAKEN_RUN = 8, CT_FULL_TAKEN_RUN };

enum { CT_MESSAGE_MAX_SIZE = 48, CT_MESSAGE_MOST_FIELDS = 4 };

struct ct_message {
    uint64_t fields[CT_MESSAGE_MOST_FIELDS]; /* those of variable length; a timestamp follows the others */
    uint16_t source;
    uint8_t code, size;
    uint8_t reason; /* the field of 4 bits: SYNC, RCODE, ETYPE or EVCODE */
    uint8_t type;   /* that of 2 bits: B-TYPE or CDF */
    uint8_t field_count;
    uint8_t second_bits; /* how long fields[1] was, which is where an address is */
    bool has_timestamp;
};

/* By code. One with no fields is reserved, or a vendor's. */
extern const struct ct_message_layout {
    bool has_reason, has_type;
    uint8_t field_count;
    char name[29];
} ct_message_layouts[64];

static inline bool ct_ends_message(uint8_t byte)
{
    return (byte & 3) == 3;
}

/* The payloads of eight bytes, side by side. */
static inline uint64_t ct_message_payloads(uint64_t word)
{
    word = (word >> 2 & 0x003f003f003f003f) | (word >> 4 & 0x0fc00fc00fc00fc0);
    word = (word & 0x00000fff00000fff) | (word >> 4 & 0x00fff00000fff000);
    return (word & 0xffffff) | (word >> 8 & 0xffffff000000);
}

/* These return the field's size, or 0 if it is bad. Bits past the 64th are dropped. */
unsigned ct_read_long_field(const uint8_t *bytes, uint64_t *value);

static inline unsigned ct_read_field(const uint8_t *bytes, uint64_t *value)
{
    uint64_t word = ct_load(bytes, 8), tags = word & 0x0303030303030303;
    if (__builtin_expect(!tags, false))
        return ct_read_long_field(bytes, value);
    unsigned bit = (unsigned)__builtin_ctzll(tags), size = bit / 8 + 1;
    *value = ct_message_payloads(word) & ((1ULL << 6 * size) - 1);
    return bit % 2 ? 0 : size;
}

/* What is not a well-formed message of a known layout. */
void ct_read_odd_message(const uint8_t *bytes, unsigned source_bits, struct ct_message *message);

/* CT_MESSAGE_MAX_SIZE bytes can be read. */
static inline __attribute__((always_inline)) void
ct_read_whole_message(const uint8_t *bytes, unsigned source_bits, struct ct_message *message)
{
    enum { LATEST_FIELD = CT_MESSAGE_MAX_SIZE - 16 };
    const struct ct_message_layout *layout = &ct_message_layouts[message->code = bytes[0] >> 2];
    unsigned size = 1, count = 0, length = !(bytes[0] & 3) && layout->field_count;
    while (length && !ct_ends_message(bytes[size - 1])) {
        length = count < CT_MESSAGE_MOST_FIELDS && size <= LATEST_FIELD
                     ? ct_read_field(bytes + size, &message->fields[count])
                     : 0;
        if (++count == 2)
            message->second_bits = (uint8_t)(6 * length);
        size += length;
    }
    if (__builtin_expect(!length, false)) {
        ct_read_odd_message(bytes, source_bits, message);
        return;
    }
    uint64_t first = message->fields[0];
    message->source = (uint16_t)(first & ((1U << source_bits) - 1));
    first >>= source_bits;
    message->reason = (uint8_t)(layout->has_reason * (first & 15));
    first >>= 4 * layout->has_reason;
    message->type = (uint8_t)(layout->has_type * (first & 3));
    message->fields[0] = first >> 2 * layout->has_type;
    unsigned needed = layout->field_count + (message->code >= CT_MESSAGE_STOP
                                                 ? message->type
                                                 : (unsigned)(message->code == CT_MESSAGE_FULL &&
                                                              message->reason == CT_FULL_REPEATED));
    message->size = (uint8_t)size;
    message->field_count = (uint8_t)needed;
    message->has_timestamp = count > needed;
    if (__builtin_expect(count - needed > 1, false))
        *message = (struct ct_message){.code = CT_MESSAGE_BAD, .size = 1};
}

/* For any number of AVAILABLE bytes but 0. */
void ct_read_message(const uint8_t *bytes, size_t available, unsigned source_bits,
                     struct ct_message *message);

#endif
