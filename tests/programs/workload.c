/* A little of everything that shapes a trace: loops, recursion, a jump table, calls through pointers and into
 * a library, tail calls, longjmp, a signal and threads.
 * usage: workload [ROUNDS [THREADS]] */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))

enum { MAX_THREADS = 8, NUMBERS = 64 };

static int rounds;
static volatile sig_atomic_t signals;

KEEP static unsigned fibonacci(unsigned n)
{
    if (n < 2)
        return n;
    volatile unsigned sum = fibonacci(n - 1) + fibonacci(n - 2);
    return sum;
}

KEEP static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

KEEP static unsigned sort_numbers(unsigned seed)
{
    int numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = rand_r(&seed) % 1000;
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
    return (unsigned)numbers[NUMBERS / 2];
}

KEEP static unsigned tail_call(unsigned n)
{
    return fibonacci(n % 8);
}

KEEP static unsigned dispatch(unsigned value)
{
    static const void *const steps[] = {&&add, &&multiply, &&shift, &&call};
    goto *steps[value % 4];
add:
    return value + 7;
multiply:
    return value * 3 + 2;
shift:
    return value >> 1;
call:
    return value + tail_call(value);
}

KEEP static unsigned descend(jmp_buf escape, unsigned depth, unsigned bottom)
{
    if (depth == bottom)
        longjmp(escape, 1);
    volatile unsigned result = depth > 100 ? 0 : descend(escape, depth + 1, bottom);
    return result;
}

KEEP static unsigned jump_out(unsigned bottom)
{
    jmp_buf escape;
    if (!setjmp(escape))
        descend(escape, 0, bottom);
    return fibonacci(3);
}

KEEP static void *work(void *result)
{
    unsigned sum = 0;
    for (int round = 0; round < rounds; round++) {
        sum += fibonacci(10) + sort_numbers(sum) + jump_out(sum % 20);
        for (unsigned i = 0; i < 50; i++)
            sum += dispatch(sum + i);
    }
    *(unsigned *)result = sum;
    return NULL;
}

KEEP static void on_signal(int number)
{
    signals += number == SIGUSR1;
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? atoi(argv[1]) : 10;
    int count = argc > 2 ? atoi(argv[2]) % MAX_THREADS : 0;
    pthread_t threads[MAX_THREADS];
    unsigned results[MAX_THREADS];
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, &results[i + 1]);
    work(&results[0]);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%u %d\n", results[0], (int)signals);
    return 0;
}
