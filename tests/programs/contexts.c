/* Functions that behave differently for each caller. A comment "enters A @ B N" says that B is entered N
 * times when A has called it. */
#define SEPARATE __attribute__((noinline))

static volatile unsigned sink;

SEPARATE unsigned leaf(unsigned value)
{
    if (value & 1)
        sink = value;
    else
        sink += 3;
    return sink;
}

static inline __attribute__((always_inline)) unsigned twice(unsigned value)
{
    sink = 2;
    return leaf(value) + leaf(value + 2);
}

SEPARATE unsigned odd(unsigned value)
{
    return leaf(2 * value + 1) + 1; /* enters odd @ leaf 340 */
}

SEPARATE unsigned even(unsigned value)
{
    return twice(2 * value) + 1; /* enters twice @ leaf 120 */
}

unsigned (*volatile kinds[])(unsigned) = {odd, even};

SEPARATE unsigned tail(unsigned value)
{
    sink = 5;
    return leaf(value); /* enters tail @ leaf 7 */
}

// NOLINTNEXTLINE(misc-no-recursion)
SEPARATE unsigned descend(unsigned depth)
{
    sink = depth ? descend(depth - 1) : leaf(0); /* enters descend @ descend 9 */
    return sink;
}

SEPARATE unsigned never(unsigned value)
{
    return value * sink;
}

SEPARATE unsigned work(unsigned passes)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < passes; i++)
        sum += odd(i); /* enters work @ odd 340 */
    for (unsigned i = 0; i < passes / 3; i++)
        sum += kinds[i % 5 > 1](i); /* enters work @ even 60 */
    for (unsigned i = 0; i < passes / 42; i++)
        sum += tail(i);
    return sum ? sum + 1 : never(sum) + 1;
}

int main(void)
{
    static volatile unsigned passes = 300, depth = 9;
    sink = work(passes);
    sink = descend(depth);
    return 0;
}
