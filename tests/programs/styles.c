/* With styles_other.c, what trips readers of DWARF: a line of many blocks, code that a profile moves out as
 * cold, static functions of one name, and a long function that the linker can discard. */
#include <stdio.h>

#define TEST(n)                                                                                              \
    if (value >> (n) % 31 & 1)                                                                               \
        sink = (n);
#define FIVE(n) TEST(n) TEST((n) + 1) TEST((n) + 2) TEST((n) + 3) TEST((n) + 4)
#define TEN(n) FIVE(n) FIVE((n) + 5)
#define FORTY(n) TEN(n) TEN((n) + 10) TEN((n) + 20) TEN((n) + 30)
#define FORTY_AND_A_LOOP                                                                                     \
    FORTY(0)                                                                                                 \
    for (unsigned i = 0; i < (value & 127); i++)                                                             \
        table[i] += (unsigned char)i;

volatile unsigned sink;
unsigned char table[128];

unsigned other(unsigned value);

#ifdef UNUSED
void unused(unsigned value)
{
    FORTY(1) FORTY(2) FORTY(3) FORTY(4) FORTY(5) FORTY(6) FORTY(7) FORTY(8)
}
#endif

static __attribute__((noinline)) unsigned helper(unsigned value)
{
    return value * 2654435761U + 1;
}

static inline unsigned mix(unsigned value)
{
    if (value == sink - 1000) {
        printf("%u is unlikely\n", value);
        printf("%u is as well\n", sink);
    }
    return value ^ value >> 15;
}

__attribute__((noinline)) unsigned crowded(unsigned value)
{
    FORTY_AND_A_LOOP
    return mix(value);
}

int main(void)
{
    static volatile unsigned passes = 300;
    unsigned value = 1;
    for (unsigned pass = 0; pass < passes; pass++)
        value = other(crowded(helper(value)));
    printf("%u %u\n", value, table[9]);
    return 0;
}
