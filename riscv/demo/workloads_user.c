/* link.ld takes objects whose names end in _user.o for U-mode code. They call nothing of the kernel's. */
#include "demo/workloads.h"

#include "demo/frame.h"

#include <stdbool.h>
#include <stddef.h>

/* Keeps the calls that the profile is meant to show. */
#define OUT_OF_LINE __attribute__((noinline))

static _Noreturn void finish(unsigned long result)
{
    register unsigned long a0 __asm__("a0") = result, a7 __asm__("a7") = CALL_EXIT;
    for (;;)
        __asm__ volatile("ecall" ::"r"(a0), "r"(a7));
}

static OUT_OF_LINE bool ascending(uint32_t first, uint32_t second)
{
    return first < second;
}

static OUT_OF_LINE bool descending(uint32_t first, uint32_t second)
{
    return first > second;
}

static OUT_OF_LINE void quicksort(uint32_t *values, size_t count, bool (*precedes)(uint32_t, uint32_t))
{
    if (count < 2)
        return;
    size_t split = 0;
    for (size_t i = 0; i < count; i++)
        if (i == count - 1 || precedes(values[i], values[count - 1])) {
            uint32_t moved = values[i];
            values[i] = values[split];
            values[split++] = moved;
        }
    quicksort(values, split - 1, precedes);
    quicksort(values + split, count - split, precedes);
}

void sorter_main(void)
{
    enum { COUNT = 1000, ROUNDS = 25 };
    uint32_t values[COUNT], seed = 1;
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT; i++)
            values[i] = seed = seed * 1664525 + 1013904223;
        quicksort(values, COUNT, round % 4 ? ascending : descending);
    }
    finish(values[0]);
}

enum opcode { STOP_AT_ONE, SKIP_IF_ODD, HALVE, TRIPLE, INCREMENT, REPEAT };

/* Returns the number of steps. */
static OUT_OF_LINE unsigned long interpret(const uint8_t *code, unsigned long value)
{
    for (unsigned long pc = 0, steps = 0;; steps++)
        switch (code[pc++]) {
        case STOP_AT_ONE:
            if (value == 1)
                return steps;
            break;
        case SKIP_IF_ODD:
            pc += value % 2 * 2;
            break;
        case HALVE:
            value /= 2;
            break;
        case TRIPLE:
            value *= 3;
            break;
        case INCREMENT:
            value++;
            break;
        default:
            pc = 0;
        }
}

void interpreter_main(void)
{
    static uint8_t collatz[] = {STOP_AT_ONE, SKIP_IF_ODD, HALVE, REPEAT, TRIPLE, INCREMENT, REPEAT};
    unsigned long steps = 0;
    for (unsigned long start = 1; start < 1500; start++)
        steps += interpret(collatz, start);
    finish(steps);
}

static OUT_OF_LINE bool is_prime(unsigned number)
{
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

void primes_main(void)
{
    unsigned long count = 0;
    for (unsigned number = 2; number < 40000; number++)
        count += is_prime(number);
    finish(count);
}
