/* The two functions that a compiler may call even in freestanding code, and all that the driver needs. */
#include <stddef.h>
#include <stdint.h>

typedef unsigned long __attribute__((may_alias)) word;

void *memcpy(void *restrict destination, const void *restrict source, size_t size)
{
    uint8_t *out = destination;
    const uint8_t *in = source;
    if (((uintptr_t)out | (uintptr_t)in) % sizeof(word) == 0)
        for (; size >= sizeof(word); size -= sizeof(word), out += sizeof(word), in += sizeof(word))
            *(word *)out = *(const word *)in;
    while (size--)
        *out++ = *in++;
    return destination;
}

void *memset(void *destination, int value, size_t size)
{
    for (uint8_t *out = destination; size--;)
        *out++ = (uint8_t)value;
    return destination;
}
