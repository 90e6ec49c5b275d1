/* An interpreter, whose switch becomes a jump table. */
#include <stdio.h>

static volatile unsigned sink;

__attribute__((noinline)) unsigned run(unsigned steps)
{
    unsigned value = 1;
    for (unsigned step = 0; step < steps; step++) {
        switch (step % 7) {
        case 0:
            sink = value;
            break;
        case 1:
            if (value % 3)
                sink = step;
            break;
        case 2:
            value *= sink | 1;
            break;
        case 3:
            value += sink;
            /* fall through */
        case 4:
            value ^= value >> 3;
            break;
        case 5:
            sink = sink + 1;
            break;
        default:
            value++;
        }
    }
    return value;
}

int main(void)
{
    static volatile unsigned steps = 20000;
    printf("%u\n", run(steps));
    return 0;
}
