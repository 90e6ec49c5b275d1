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
    size_t next;
    struct ct_tick from, until;
};

struct ct_dial ct_dial_at(const struct ct_clock *clock, uint64_t instructions);

static inline struct ct_tick ct_clock_tick(const struct ct_clock *clock, size_t index)
{
    struct ct_tick tick = index < clock->count ? clock->ticks[index] : clock->after;
    tick.value = CT_MAX(tick.value + (index < clock->count ? clock->lift : 0), clock->before.value);
    return tick;
}

static inline bool ct_tick_has_passed(const struct ct_tick *tick, uint64_t instructions)
{
    return (int64_t)(instructions - tick->instructions) >= 0;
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

static inline uint64_t ct_dial_read(struct ct_dial *dial, uint64_t instructions)
{
    while (dial->next < dial->clock->count && ct_tick_has_passed(&dial->until, instructions)) {
        dial->from = dial->until;
        dial->until = ct_clock_tick(dial->clock, ++dial->next);
    }
    return ct_between_ticks(dial->from, dial->until, instructions);
}

static inline uint64_t ct_clock_read(const struct ct_clock *clock, uint64_t instructions)
{
    struct ct_dial dial = ct_dial_at(clock, instructions);
    return ct_between_ticks(dial.from, dial.until, instructions);
}

/* The first instruction from FIRST up to END at which the clock reads VALUE or more, or else END. */
uint64_t ct_clock_reach(const struct ct_clock *clock, uint64_t value, uint64_t first, uint64_t end);

#endif
