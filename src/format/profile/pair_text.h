/* The two addresses of a run or an edge as text, of which a profile has hundreds of thousands. */
#ifndef CT_FORMAT_PROFILE_PAIR_TEXT_H
#define CT_FORMAT_PROFILE_PAIR_TEXT_H

#include "analysis/counts/counts.h"
#include "base/text.h"

/* Room for a pair, a count and what stands between them. */
enum { CT_LONGEST_PAIR_LINE = 80 };

/* In hex, with JOINT between them. An address in another binary is 0. */
static inline char *ct_put_pair(char *out, uint64_t from, const char *joint, uint64_t to)
{
    from = from == CT_OUTSIDE ? 0 : from;
    to = to == CT_OUTSIDE ? 0 : to;
    if ((from | to) >> 32)
        return ct_put_hex(ct_put_text(ct_put_hex(out, from), joint), to);
    /* Both at once, a digit in each lane. */
    typedef int8_t bytes __attribute__((vector_size(16)));
    typedef uint64_t words __attribute__((vector_size(16)));
    unsigned first = ct_hex_digits(from), second = ct_hex_digits(to);
    words both = {__builtin_bswap64(from << (64 - 4 * first) | to << (32 - 4 * second))};
    bytes digits = 15 & __builtin_shufflevector((bytes)(both >> 4), (bytes)both, 0, 16, 1, 17, 2, 18, 3, 19,
                                                4, 20, 5, 21, 6, 22, 7, 23);
    digits += '0' + ((digits > 9) & ('a' - '9' - 1));
    memcpy(out, &digits, 8);
    out = ct_put_text(out + first, joint);
    memcpy(out, (char *)&digits + 8, 8);
    return out + second;
}

#endif
