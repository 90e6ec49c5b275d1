/* Strings of atoms, a bit each, oldest lowest. Eight bytes past a string's end are read and written. */
#ifndef CT_PROTOCOL_BITS_H
#define CT_PROTOCOL_BITS_H

#include "base/cursor.h"

/* COUNT is at most 56, here and below. */
static inline uint64_t ct_bits_at(const uint8_t *bits, uint64_t position, unsigned count)
{
    return ct_load(bits + position / 8, 8) >> position % 8 & ((1ULL << count) - 1);
}

struct ct_bit_writer {
    uint8_t *byte;
    uint64_t pending; /* what that byte holds so far */
    unsigned filled;
};

static inline void ct_put_bits(struct ct_bit_writer *writer, uint64_t bits, unsigned count)
{
    writer->pending |= bits << writer->filled;
    memcpy(writer->byte, &writer->pending, sizeof writer->pending);
    writer->filled += count;
    writer->byte += writer->filled / 8;
    writer->pending >>= writer->filled & ~7U;
    writer->filled %= 8;
}

#endif
