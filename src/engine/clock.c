#include "engine/clock.h"

struct ct_dial ct_dial_at(const struct ct_clock *clock, uint64_t instructions)
{
    /* Most readings are at one end, and ticks that another core wrote are slow to search. */
    size_t low = 0, high = clock->count;
    if (high && clock->ticks[high - 1].instructions <= instructions)
        low = high;
    for (size_t middle = 0; low < high; middle = low + CT_MIN(low, (high - low) / 2)) {
        if (clock->ticks[middle].instructions <= instructions)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct ct_dial){clock, low};
}

uint64_t ct_clock_reach(const struct ct_clock *clock, uint64_t value, uint64_t first, uint64_t end)
{
    if (ct_clock_read(clock, end) < value)
        return end;
    while (first < end) {
        uint64_t middle = first + (end - first) / 2;
        if (ct_clock_read(clock, middle) < value)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}
