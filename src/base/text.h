/* Numbers as text without printf, for outputs of millions of lines, and text that is safe on a terminal. */
#ifndef CT_BASE_TEXT_H
#define CT_BASE_TEXT_H

#include <stdint.h>
#include <string.h>

/* Each ct_put function writes at OUT, adds no NUL, and returns the end of what it wrote. */

static inline unsigned ct_hex_digits(uint64_t value)
{
    return (unsigned)(67 - __builtin_clzll(value | 1)) / 4;
}

/* Lower case, without 0x. Needs 16 bytes of room whatever the value. */
char *ct_put_hex(char *out, uint64_t value);

char *ct_put_decimal(char *out, uint64_t value);

static inline char *ct_put_text(char *out, const char *text)
{
    return mempcpy(out, text, strlen(text));
}

/* Replaces each control character, C1 included, and each byte that is not UTF-8 with '?'. */
void ct_make_printable(char *text);

#endif
