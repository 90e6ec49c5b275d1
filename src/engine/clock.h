/* The one way from an instruction to its time, or to the cycles before it: between two ticks, a meter's
 * reading is shared out evenly over the instructions. */
#ifndef CT_ENGINE_CLOCK_H
#define CT_ENGINE_CLOCK_H

#include "flow/log.h"

/* A meter over one slice. Instructions are counted as in its log. */
struct ct_clock {
    const struct ct_tick *ticks; /* `lift` is added to their values */
    size_t count;
    uint64_t lift;
    /* The ticks on either side, which may lie outside the log. No reading is less than the first. */
    struct ct_tick before, after;
};

/* Reads a clock at instructions that never go backwards. */
struct ct_dial {
    const struct ct_clock *clock;
    size_t next; /* the first tick that has not been passed */
};

struct ct_dial ct_dial_at(const struct ct_clock *clock, uint64_t instructions);

static inline struct ct_tick ct_clock_tick(const struct ct_clock *clock, size_t index)
{
    struct ct_tick tick = index < clock->count ? clock->ticks[index] : clock->after;
    tick.value = CT_MAX(tick.value + (index < clock->count ? clock->lift : 0), clock->before.value);
    return tick;
}

static inline uint64_t ct_between_ticks(struct ct_tick from, struct ct_tick until, uint64_t instructions)
{
    uint64_t span = until.value - from.value, length = until.instructions - from.instructions;
    uint64_t done = instructions - from.instructions;
    if ((int64_t)done >= (int64_t)length)
        return until.value;
    if (__builtin_expect((span | length) >> 16 == 0, true))
        return from.value + (uint32_t)(span * done) / (uint32_t)length;
    return from.value + (uint64_t)((unsigned __int128)span * done / length);
}

/* Where ticks are dense, how many have passed cannot be predicted, so the first few are counted. */
static inline __attribute__((always_inline)) uint64_t ct_dial_read(struct ct_dial *dial,
                                                                   uint64_t instructions)
{
    const struct ct_clock *clock = dial->clock;
    const struct ct_tick *ticks = clock->ticks;
    size_t next = dial->next;
    if (next + 2 < clock->count)
        next += (size_t)(ticks[next].instructions <= instructions) +
                (ticks[next + 1].instructions <= instructions) +
                (ticks[next + 2].instructions <= instructions);
    while (next < clock->count && ticks[next].instructions <= instructions)
        next++;
    dial->next = next;
    if (__builtin_expect(
            next && next < clock->count && ticks[next - 1].value + clock->lift >= clock->before.value, true))
        return clock->lift + ct_between_ticks(ticks[next - 1], ticks[next], instructions);
    return ct_between_ticks(next ? ct_clock_tick(clock, next - 1) : clock->before, ct_clock_tick(clock, next),
                            instructions);
}

static inline uint64_t ct_clock_read(const struct ct_clock *clock, uint64_t instructions)
{
    struct ct_dial dial = ct_dial_at(clock, instructions);
    return ct_dial_read(&dial, instructions);
}

/* The first instruction from FIRST up to END at which the clock reads VALUE or more, or else END. */
uint64_t ct_clock_reach(const struct ct_clock *clock, uint64_t value, uint64_t first, uint64_t end);

#endif
