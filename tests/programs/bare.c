/* A small program without a C library. With --gc-sections, the linker discards `longer` and `shorter`. */
static volatile unsigned sink;

static inline unsigned twice(unsigned value)
{
    sink = value;
    return 2 * value;
}

void shorter(void)
{
}

void longer(unsigned value)
{
    _Pragma("GCC unroll 40") for (unsigned i = 0; i < 40; i++) sink = twice(value + i);
}

__attribute__((noinline)) unsigned first(unsigned value)
{
    return value ? twice(value) : twice(sink) + 1;
}

void start(void)
{
    for (;;)
        sink = first(sink);
}
