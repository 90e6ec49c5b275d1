/* A program whose call counts, loop trips and dead code can be read off its source. */
#include <stdlib.h>

#define KEEP __attribute__((noipa))

static volatile int sink;

static inline __attribute__((always_inline)) void inlined(int trips)
{
    for (int i = 0; i < trips; i++)
        sink ^= i;
}

KEEP static void spin(int trips)
{
    for (int i = 0; i < trips; i++)
        sink += i;
}

KEEP static int often(int value)
{
    return value + 1;
}

KEEP static int seldom(int value)
{
    return value - 1;
}

KEEP static int never(int value)
{
    if (value > 3)
        return value * 5;
    return 0;
}

KEEP static void choose(int (*function)(int), int value)
{
    sink = function(value);
}

KEEP static void recurse(int depth)
{
    if (depth > 0)
        recurse(depth - 1);
    sink++;
}

KEEP static void outer(int round)
{
    spin(100);
    inlined(50 + sink % 1);
    if (round % 4 == 0)
        choose(seldom, round);
    else
        choose(round % 4 == 1 ? abs : often, round);
    switch (round) {
    case 7:
        recurse(5);
        break;
    case 1000:
        sink = never(round);
        break;
    default:
        sink--;
    }
}

int main(void)
{
    for (int round = 0; round < 40; round++)
        outer(round);
    return 0;
}
