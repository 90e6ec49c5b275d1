/* A short program for a debugger to step through, with no C library. On RISC-V it needs start.S. */
#define KEEP __attribute__((noinline))

volatile int total = 1234;
const char title[] = "constant";

KEEP float ratio(const volatile int *pointer)
{
    static volatile float result = 5;
    total = *pointer;
    return result;
}

// NOLINTNEXTLINE(misc-no-recursion)
KEEP int descend(int depth)
{
    volatile int local = depth;
    if (depth)
        total += descend(depth - 1);
    else
        ratio(&local);
    return total;
}

KEEP int main(void)
{
    int (*volatile function)(int) = descend;
    total = function(2);
    total = descend(1);
    return title[total & 1] == 0;
}

#ifndef __riscv
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's entry
void _start(void)
{
    main();
#ifdef __aarch64__
    __asm__ volatile("mov x8, #93; svc #0");
#elif defined(__arm__)
    __asm__ volatile("mov r7, #1; svc #0");
#endif
}
#endif
