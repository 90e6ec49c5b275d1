/* Code that GCC copies, and a line with two outcomes. */
#include <stdio.h>

static volatile unsigned sink;

/* Each constant gets a clone. */
static __attribute__((noinline)) unsigned cloned(unsigned value, unsigned mode)
{
    sink = value;
    return mode == 1 ? value / 3 + sink : mode == 2 ? value % 7 * sink : value / mode;
}

#define CHOOSE(value)                                                                                        \
    if ((value) % 16 == 0)                                                                                   \
        fflush(stdout);                                                                                      \
    else                                                                                                     \
        sink = (value)

int main(void)
{
    static volatile unsigned passes = 1600;
    unsigned sum = 0;
    for (unsigned pass = 0; pass < passes; pass++) {
        sum += cloned(pass, 1) + cloned(pass, 2);
        CHOOSE(pass);
    }
    printf("%u\n", sum);
    return 0;
}
