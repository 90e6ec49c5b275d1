/* Serves 40,000 requests, of which 4 rebuild the table. With REGRESSED, the checksum does more work. */
#define KEEP __attribute__((noipa))

#ifndef REGRESSED
#define REGRESSED 0
#endif

enum { REQUESTS = 40000, REBUILD_EVERY = 10000, SLOTS = 256 };

static volatile unsigned table[SLOTS];

KEEP static unsigned mix(unsigned key)
{
    return key * 2654435761U >> 24;
}

KEEP static unsigned checksum(unsigned key)
{
    for (unsigned i = 0; i < (REGRESSED ? 6 : 1) + key % 2; i++)
        key += table[i];
    return key;
}

KEEP static void rebuild(void)
{
    for (unsigned i = 0; i < SLOTS; i++)
        table[mix(i)] = 0;
}

KEEP static unsigned look_up(unsigned key)
{
    if (key % REBUILD_EVERY == REBUILD_EVERY / 2)
        rebuild();
    return table[mix(key)];
}

KEEP static unsigned serve(unsigned request)
{
    return checksum(request + look_up(request));
}

int main(void)
{
    unsigned sum = 0;
    for (unsigned request = 0; request < REQUESTS; request++)
        sum += serve(request);
    return sum == 1;
}
