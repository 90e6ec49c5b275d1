#include "base/text.h"

#include <stddef.h>

/* Eight digits at once: spread the nibbles over bytes, then add '0', and 39 more to those above 9. */
static uint64_t eight_hex_digits(uint32_t value)
{
    uint64_t digits = value;
    digits = (digits | digits << 16) & 0x0000ffff0000ffffULL;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ffULL;
    digits = (digits | digits << 4) & 0x0f0f0f0f0f0f0f0fULL;
    uint64_t letters = (digits + 0x0606060606060606ULL) >> 4 & 0x0101010101010101ULL;
    return __builtin_bswap64(digits + 0x3030303030303030ULL + letters * 39);
}

char *ct_put_hex(char *out, uint64_t value)
{
    unsigned length = ct_hex_digits(value);
    value <<= 64 - 4 * length;
    uint64_t digits[2] = {eight_hex_digits((uint32_t)(value >> 32)), eight_hex_digits((uint32_t)value)};
    memcpy(out, digits, sizeof digits);
    return out + length;
}

char *ct_put_decimal(char *out, uint64_t value)
{
    char *end = out + 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        end++;
    for (char *digit = end; digit > out; value /= 10)
        *--digit = (char)('0' + value % 10);
    return end;
}

/* The length of the printable character at TEXT, or 0. The ranges are table 3-7 of the Unicode standard. */
static size_t printable_length(const unsigned char *text)
{
    unsigned lead = text[0];
    if (lead < 0x80)
        return lead >= ' ' && lead != 0x7f;
    size_t length = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    unsigned low = lead == 0xc2 || lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (text[i] < low || text[i] > high)
            return 0;
    return length;
}

void ct_make_printable(char *text)
{
    while (*text) {
        size_t length = printable_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}
