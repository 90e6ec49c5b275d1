/* What shapes RISC-V trace: long loops, deep recursion, a jump table, calls through pointers, a tail call and
 * a system call. With WITH_LIBRARY it calls into the C library too. */
#define KEEP __attribute__((noinline))

enum { NUMBERS = 24, GETPID = 172 };

static volatile unsigned sum;

KEEP static unsigned descend(unsigned depth)
{
    if (depth)
        sum += descend(depth - 1);
    return depth;
}

KEEP static unsigned tail_call(unsigned depth)
{
    return descend(depth % 40);
}

KEEP static unsigned system_call(unsigned value)
{
    register long number __asm__("a7") = GETPID;
    __asm__ volatile("ecall" : : "r"(number) : "a0");
    return value + 1;
}

KEEP static unsigned dispatch(unsigned value)
{
    static const void *const steps[] = {&&add, &&multiply, &&shift, &&call};
    static unsigned (*const volatile functions[])(unsigned) = {tail_call, system_call};
    goto *steps[value >> 8 & 3];
add:
    return value + 7;
multiply:
    return value * 5;
shift:
    return value >> 1;
call:
    return value + functions[value >> 10 & 1](value);
}

#ifdef WITH_LIBRARY
void qsort(void *items, __SIZE_TYPE__ count, __SIZE_TYPE__ size, int (*compare)(const void *, const void *));

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}
#endif

int main(void)
{
    static int numbers[NUMBERS];
    unsigned value = 1;
    for (unsigned i = 0; i < 10 * NUMBERS; i++) {
        value = dispatch(value * 1103515245 + 12345);
        numbers[i % NUMBERS] = (int)(value % 1000);
    }
    for (unsigned i = 0; i < 400; i++)
        sum += (unsigned)numbers[0];
#ifdef WITH_LIBRARY
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
#endif
    return 0;
}
