/* A program to optimise with a profile. A comment "runs N" says how often its line runs. */
#include <stdio.h>

enum { PASSES = 20000 };

static volatile unsigned sink;

static inline __attribute__((always_inline)) unsigned rotate(unsigned value)
{
    sink = value; /* runs 18000 */
    return value << 5 | value >> 27;
}

static inline __attribute__((always_inline)) unsigned scramble(unsigned value)
{
    return rotate(value) * 2654435761U;
}

unsigned common(unsigned value)
{
    sink = 1; /* runs 18000 */
    return scramble(value) + 1;
}

unsigned rare(unsigned value)
{
    return value ^ 0x5bd1e995U; /* runs 2000 */
}

unsigned (*volatile steps[])(unsigned) = {common, rare};

/* The hint is wrong on purpose, which leaves BOLT something to put right. */
__attribute__((noinline)) unsigned drive(unsigned passes)
{
    unsigned value = 1;
    for (unsigned pass = 0; pass < passes; pass++) {
        unsigned (*step)(unsigned) = steps[pass % 10 == 0];
        value = step(value); /* runs 20000 */
        if (__builtin_expect(pass % 8 != 0, 0)) {
            sink = pass; /* runs 17500 */
            sink = value;
        }
        if (value == 0)
            fflush(NULL); /* runs 0 */
    }
    return value;
}

int main(void)
{
    static volatile unsigned passes = PASSES;
    printf("%u\n", drive(passes)); /* runs 1 */
    return 0;
}
