#include "base/text.h"

#include "base/cursor.h"

char *ct_put_long_decimal(char *out, uint64_t value)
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

bool ct_is_printable(const char *text)
{
    for (size_t length; (length = printable_length((const unsigned char *)text));)
        text += length;
    return !*text;
}

/* Of eight bytes. One that is below a space or above a tilde sets a top bit. */
static bool is_printable_ascii(uint64_t bytes)
{
    const uint64_t ones = 0x0101010101010101;
    return !(((bytes - ones * ' ') | (bytes + ones) | bytes) & ones * 0x80);
}

void ct_make_printable(char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        if (end - text >= 8 && is_printable_ascii(ct_load(text, 8))) {
            text += 8;
            continue;
        }
        size_t length = printable_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}
