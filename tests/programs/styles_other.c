/* The second unit of styles.c. */
#include <stdio.h>

#ifdef DISTINCT_NAMES
#define helper other_helper
#endif

extern volatile unsigned sink;

static __attribute__((noinline)) unsigned helper(unsigned value)
{
    return value + (value << 7);
}

static inline unsigned complain(unsigned value)
{
    for (unsigned i = 0; i < sink; i++)
        printf("%u cannot be\n", value + i);
    return sink;
}

__attribute__((noinline)) unsigned other(unsigned value)
{
    if (value == 0)
        return complain(value) * 3;
    return helper(value) ^ 5;
}
