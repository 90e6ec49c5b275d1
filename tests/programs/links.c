/* The ways in which RISC-V code uses its two link registers. Built with -msave-restore, functions call
 * millicode through t0, and return through more of it. */
#ifndef ROUNDS
#define ROUNDS 12
#endif
#define KEEP __attribute__((noipa))

static volatile unsigned sum;

/* A coroutine: `produce` is called once, and then each side swaps links to let the other go on. */
unsigned consume(unsigned count);
__asm__(".pushsection .text\n"
        ".type produce, %function\n"
        "produce: addi a1, a1, 3\n"
        "    jalr t0, ra\n"
        "    j produce\n"
        ".size produce, . - produce\n"
        ".type consume, %function\n"
        "consume: mv a2, ra\n"
        "    jal produce\n"
        "1:  jalr ra, t0\n"
        "    addi a0, a0, -1\n"
        "    bnez a0, 1b\n"
        "    mv ra, a2\n"
        "    ret\n"
        ".size consume, . - consume\n"
        ".popsection");

KEEP static unsigned leaf(unsigned value)
{
    if (value % 3 == 0)
        sum += value;
    return value + 1;
}

KEEP static unsigned tail_call(unsigned value)
{
    return leaf(value * 5);
}

KEEP static unsigned recurse(unsigned depth)
{
    if (depth)
        sum += recurse(depth - 1);
    return leaf(depth) + depth;
}

int main(void)
{
    static unsigned (*const volatile functions[])(unsigned) = {tail_call, recurse, consume};
    for (unsigned i = 0; i < ROUNDS; i++)
        sum += functions[i % 3](i + 1);
    return 0;
}
