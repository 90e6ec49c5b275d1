/* Bounds-checked reading of little-endian data. A read past the end gives zeros and sets `overrun`, so a
 * parser checks once, when it has read everything. */
#ifndef CT_BASE_CURSOR_H
#define CT_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "coretrail runs on little-endian hosts");

/* The value of SIZE bytes, up to 8, at any alignment. */
static inline uint64_t ct_load(const void *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

struct ct_cursor {
    const uint8_t *at, *end;
    bool overrun;
};

static inline struct ct_cursor ct_cursor_over(const void *bytes, size_t size)
{
    return (struct ct_cursor){bytes, size ? (const uint8_t *)bytes + size : bytes, false};
}

static inline size_t ct_cursor_left(const struct ct_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* Steps over SIZE bytes and returns their start, or NULL if there are fewer. */
static inline const uint8_t *ct_take(struct ct_cursor *cursor, uint64_t size)
{
    const uint8_t *start = cursor->at;
    if (size > ct_cursor_left(cursor)) {
        cursor->at = cursor->end;
        cursor->overrun = true;
        return NULL;
    }
    if (size)
        cursor->at += size;
    return start;
}

/* The same for COUNT items, where COUNT comes from the input and the product may overflow. */
static inline const uint8_t *ct_take_array(struct ct_cursor *cursor, uint64_t count, size_t item_size)
{
    uint64_t size;
    return ct_take(cursor, __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

static inline uint64_t ct_take_number(struct ct_cursor *cursor, size_t size)
{
    const uint8_t *bytes = ct_take(cursor, size);
    return bytes ? ct_load(bytes, size) : 0;
}

#define ct_take_u8(cursor) ((uint8_t)ct_take_number(cursor, 1))
#define ct_take_u16(cursor) ((uint16_t)ct_take_number(cursor, 2))
#define ct_take_u32(cursor) ((uint32_t)ct_take_number(cursor, 4))
#define ct_take_u64(cursor) ct_take_number(cursor, 8)

/* LEB128. Bits past the 64th are dropped. */
static inline uint64_t ct_take_uleb(struct ct_cursor *cursor)
{
    if (cursor->at != cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    uint64_t value = 0;
    for (size_t shift = 0;; shift += 7) {
        uint8_t byte = ct_take_u8(cursor);
        value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
        if (byte < 0x80)
            return value;
    }
}

static inline int64_t ct_take_sleb(struct ct_cursor *cursor)
{
    const uint8_t *start = cursor->at;
    uint64_t value = ct_take_uleb(cursor);
    size_t bits = 7 * (size_t)(cursor->at - start);
    return (int64_t)(bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value);
}

/* Text that ends with a NUL, or NULL if there is none. */
static inline const char *ct_take_text(struct ct_cursor *cursor)
{
    size_t left = ct_cursor_left(cursor);
    return (const char *)ct_take(cursor, left ? strnlen((const char *)cursor->at, left) + 1 : 1);
}

/* BITS must not be 0. */
static inline unsigned ct_highest_bit(uint64_t bits)
{
    return 63U - (unsigned)__builtin_clzll(bits);
}

#endif
