/* Numbers as text without printf, for outputs of millions of lines, and text that is safe on a terminal. */
#ifndef CT_BASE_TEXT_H
#define CT_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Each ct_put function writes at OUT, adds no NUL, and returns the end of what it wrote. */

static inline unsigned ct_hex_digits(uint64_t value)
{
    return (unsigned)(67 - __builtin_clzll(value | 1)) / 4;
}

/* Eight digits at once: spread the nibbles over bytes, then add '0', and 39 more to those above 9. */
static inline uint64_t ct_eight_hex_digits(uint32_t value)
{
    uint64_t digits = value;
    digits = (digits | digits << 16) & 0x0000ffff0000ffffULL;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ffULL;
    digits = (digits | digits << 4) & 0x0f0f0f0f0f0f0f0fULL;
    uint64_t letters = (digits + 0x0606060606060606ULL) >> 4 & 0x0101010101010101ULL;
    return __builtin_bswap64(digits + 0x3030303030303030ULL + letters * 39);
}

/* Lower case, without 0x. Needs 16 bytes of room whatever the value. */
static inline char *ct_put_hex(char *out, uint64_t value)
{
    unsigned length = ct_hex_digits(value);
    value <<= 64 - 4 * length;
    memcpy(out, &(uint64_t){ct_eight_hex_digits((uint32_t)(value >> 32))}, 8);
    if (length > 8)
        memcpy(out + 8, &(uint64_t){ct_eight_hex_digits((uint32_t)value)}, 8);
    return out + length;
}

char *ct_put_long_decimal(char *out, uint64_t value);

/* Needs 4 bytes of room whatever the value. */
static inline char *ct_put_decimal(char *out, uint64_t value)
{
    if (value >= 10000)
        return ct_put_long_decimal(out, value);
    /* With no jump that depends on the length, which counts make unpredictable. */
    uint32_t small = (uint32_t)value, pairs = small / 100 | small % 100 << 16;
    uint32_t tens = pairs * 103 >> 10 & 0x000f000f, digits = tens | (pairs - 10 * tens) << 8;
    unsigned zeros = (unsigned)__builtin_ctz(digits | 1U << 24) / 8;
    memcpy(out, &(uint32_t){(digits | 0x30303030) >> 8 * zeros}, 4);
    return out + 4 - zeros;
}

static inline char *ct_put_text(char *out, const char *text)
{
    return mempcpy(out, text, strlen(text));
}

static inline const char *ct_last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Replaces each control character, C1 included, and each byte that is not UTF-8 with '?'. */
void ct_make_printable(char *text);
bool ct_is_printable(const char *text);

#endif
