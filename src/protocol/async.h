/* The A-sync of Arm's protocols: zeros, and then 0x80. */
#ifndef CT_PROTOCOL_ASYNC_H
#define CT_PROTOCOL_ASYNC_H

#include <stdint.h>
#include <string.h>

/* The offset of the first whole one in BYTES, or SIZE. Its LENGTH is at most 16. */
static inline size_t ct_find_async(const uint8_t *bytes, size_t size, size_t length)
{
    /* By its last byte, for memmem() crawls through the zeros that pad a buffer. */
    static const uint8_t zeros[16];
    for (size_t start = 0; start + length <= size; start++) {
        const uint8_t *last = memchr(bytes + start + length - 1, 0x80, size - start - length + 1);
        if (!last)
            break;
        start = (size_t)(last - bytes) + 1 - length;
        if (memcmp(bytes + start, zeros, length - 1) == 0)
            return start;
    }
    return size;
}

#endif
