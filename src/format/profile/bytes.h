/* A binary file that is put together in memory. Those that return a bool return false when memory runs out.
 */
#ifndef CT_FORMAT_PROFILE_BYTES_H
#define CT_FORMAT_PROFILE_BYTES_H

#include "base/vec.h"

#include <stdint.h>

typedef CT_VEC(uint8_t) ct_bytes;

enum { CT_LONGEST_NUMBER = 10 };

/* As unsigned LEB128. Returns its end. */
static inline uint8_t *ct_put_number(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline bool ct_add_bytes(ct_bytes *bytes, const void *more, size_t size)
{
    if (!CT_RESERVE(*bytes, size + 1))
        return false;
    memcpy(bytes->items + bytes->count, more, size);
    bytes->count += size;
    return true;
}

static inline bool ct_add_number(ct_bytes *bytes, uint64_t value)
{
    if (!CT_RESERVE(*bytes, CT_LONGEST_NUMBER))
        return false;
    bytes->count = (size_t)(ct_put_number(bytes->items + bytes->count, value) - bytes->items);
    return true;
}

#endif
