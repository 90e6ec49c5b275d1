/* Decoded execution, as a session gives it: some steps of one thread, or an event. */
#ifndef CT_ENGINE_SLICE_H
#define CT_ENGINE_SLICE_H

#include "engine/clock.h"

enum ct_slice_kind {
    CT_SLICE_STEPS,
    CT_SLICE_BUFFER_START, /* a buffer begins on this lane, in the thread that `place` names */
    CT_SLICE_BUFFER_END,   /* and ends; a clean end is not a discontinuity */
    CT_SLICE_TRACE_OFF,    /* in time order, it comes before each CT_SLICE_TRACE_ON, when the pause began */
    CT_SLICE_TRACE_ON,     /* a discontinuity that is no fault: tracing was off for a while */
    CT_SLICE_GAP,          /* a discontinuity where execution was lost */
    CT_SLICE_EXCEPTION,
    CT_SLICE_EXCEPTION_RETURN, /* the range before it ended in one; given even if its flags already say so */
};

/* At least one. A copy is good for as long as their load is held. */
struct ct_steps {
    const struct ct_step *many; /* or NULL */
    struct ct_step one;         /* part of a step that was cut */
    size_t count;
};

static inline const struct ct_step *ct_first_step(const struct ct_steps *steps)
{
    return steps->many ? steps->many : &steps->one;
}

struct ct_slice {
    enum ct_slice_kind kind;
    uint32_t lane; /* one unit's trace in one stream, numbered from 0; its slices are in program order */
    uint64_t rank; /* its lane's */
    /* Perf time, at its start. In timeless order it is the buffer's, which may be 0. */
    uint64_t time;
    uint64_t moment; /* for the machine and for ordering among records; it never goes backwards */
    struct ct_place place;
    bool is_last_of_stream; /* its buffer */
    bool is_foreign;        /* it is another shard's, and only leads up to this one's */
    bool follows_gap;       /* its lane has had no steps since one */
    struct ct_load *load;
    union {
        struct {
            struct ct_steps steps;
            uint64_t first, end;     /* its instructions, as the steps count them */
            const uint64_t *summary; /* from the session's summarizer; NULL if the steps were cut */
            size_t summary_size;
            struct ct_clock clocks[CT_METERS]; /* those that the session keeps */
        };
        struct {
            enum ct_exception_kind kind;
            uint16_t number;
            uint8_t isa; /* of the code that it left */
            bool has_return_address;
            uint64_t return_address; /* the preferred one */
        } exception;
        struct {
            enum ct_gap_cause cause;
            bool continues;   /* no instruction has run since a gap of this cause, so it is not a new one */
            uint64_t address; /* where execution had got to, or 0 */
        } gap;
    };
};

/* The step that holds an instruction, among COUNT from FIRST. */
static inline const struct ct_step *ct_step_holding(const struct ct_step *first, size_t count,
                                                    uint64_t instruction)
{
    for (size_t half; (half = count / 2); count -= half)
        first += first[half].before <= instruction ? half : 0;
    return first;
}

#endif
