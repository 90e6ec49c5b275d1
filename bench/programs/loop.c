/* Tight loops, whose trace is almost all atoms: a sieve and a small matrix product. It needs no C library. */
#include <stdint.h>

#ifndef ROUNDS
#define ROUNDS 24
#endif
#ifndef LIMIT
#define LIMIT 100000
#endif

enum { SIDE = 64 };

static uint8_t composite[LIMIT];
static uint32_t matrix[SIDE][SIDE], product[SIDE][SIDE];

static uint32_t sieve(uint8_t mark)
{
    uint32_t primes = 0;
    for (uint32_t n = 2; n < LIMIT; n++) {
        if (composite[n] == mark)
            continue;
        matrix[primes / SIDE % SIDE][primes % SIDE] = n;
        primes++;
        for (uint32_t multiple = 2 * n; multiple < LIMIT; multiple += n)
            composite[multiple] = mark;
    }
    return primes;
}

static uint32_t square(uint32_t rows)
{
    for (uint32_t i = 0; i < rows; i++)
        for (int j = 0; j < SIDE; j++)
            for (int k = 0; k < SIDE; k++)
                product[i][j] += matrix[i][k] * matrix[k][j];
    return product[0][0];
}

int main(void)
{
    volatile uint32_t sum = 0;
    for (int round = 1; round <= ROUNDS; round++)
        sum += square(sieve((uint8_t)round) / 160 % SIDE);
    return 0;
}
