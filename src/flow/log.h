/* What decoders write, for every protocol: steps through code, the events between them, and clock ticks. */
#ifndef CT_FLOW_LOG_H
#define CT_FLOW_LOG_H

#include "flow/path.h"
#include "flow/place.h"

#include <coretrail/totals.h>

/* One run of a path. Unless an event comes between two steps, the first led to the second. */
struct ct_step {
    const struct ct_path *path; /* it has at least one range */
    uint64_t bias;              /* what turns its offsets into run-time addresses */
    uint64_t before;            /* how many instructions the log has before it */
};

static inline uint64_t ct_step_start(const struct ct_step *step)
{
    return step->bias + ct_position_offset(step->path->key.first);
}

enum ct_event_kind {
    CT_EVENT_CUT,   /* nothing but an end to the steps before it */
    CT_EVENT_PLACE, /* `value` is its index */
    CT_EVENT_BUFFER_START,
    CT_EVENT_BUFFER_END,
    CT_EVENT_TRACE_ON,
    CT_EVENT_GAP,       /* `detail` is the cause, `value` the address */
    CT_EVENT_EXCEPTION, /* `detail` is the kind, `value` the return address */
    CT_EVENT_EXCEPTION_RETURN,
};

enum ct_meter { CT_METER_TIME, CT_METER_CYCLES, CT_METERS };

/* A meter's reading: a time, or all of the log's cycles so far. */
struct ct_tick {
    uint64_t instructions; /* before it in the log */
    uint64_t value;
};

/* How much a log holds before some point. */
struct ct_log_position {
    uint64_t instructions;
    uint32_t steps, ticks[CT_METERS];
};

struct ct_event {
    struct ct_log_position at;
    uint64_t value;
    uint16_t number; /* of an exception; see flow/exception.h */
    uint8_t kind, detail;
    uint8_t isa;
    bool has_return_address;
};

/* A zeroed one is empty. */
struct ct_log {
    CT_VEC(struct ct_step) steps;
    CT_VEC(struct ct_event) events;
    CT_VEC(struct ct_place) places;
    CT_VEC(struct ct_tick) ticks[CT_METERS];
    uint64_t instructions, cycles;
};

static inline struct ct_log_position ct_log_end(const struct ct_log *log)
{
    return (struct ct_log_position){
        log->instructions,
        (uint32_t)log->steps.count,
        {(uint32_t)log->ticks[CT_METER_TIME].count, (uint32_t)log->ticks[CT_METER_CYCLES].count}};
}

/* Drops all that was added since START was copied from it. Both of these keep the memory. */
static inline void ct_log_rewind(struct ct_log *log, const struct ct_log *start)
{
    log->steps.count = start->steps.count;
    log->events.count = start->events.count;
    log->places.count = start->places.count;
    for (enum ct_meter meter = 0; meter < CT_METERS; meter++)
        log->ticks[meter].count = start->ticks[meter].count;
    log->instructions = start->instructions;
    log->cycles = start->cycles;
}

static inline void ct_log_empty(struct ct_log *log)
{
    ct_log_rewind(log, &(struct ct_log){0});
}

static inline void ct_log_free(struct ct_log *log)
{
    free(log->steps.items);
    free(log->events.items);
    free(log->places.items);
    free(log->ticks[CT_METER_TIME].items);
    free(log->ticks[CT_METER_CYCLES].items);
}

#endif
