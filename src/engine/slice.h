/* Decoded execution in order. Threads decode ahead; the caller pulls slices, which are the same for any
 * number of threads. */
#ifndef CT_ENGINE_SLICE_H
#define CT_ENGINE_SLICE_H

#include "engine/trace.h"
#include "flow/place.h"
#include "isa/range.h"

enum ct_slice_kind {
    CT_SLICE_STEPS,
    CT_SLICE_BUFFER_START, /* a buffer begins on this lane, in the thread that `place` names */
    CT_SLICE_BUFFER_END,   /* and ends; a clean end is not a discontinuity */
    CT_SLICE_TRACE_OFF,    /* in time order, it comes before each CT_SLICE_TRACE_ON, when the pause began */
    CT_SLICE_TRACE_ON,     /* a discontinuity that is no fault: tracing was off for a while */
    CT_SLICE_GAP,          /* a discontinuity where execution was lost */
    CT_SLICE_EXCEPTION,
    CT_SLICE_EXCEPTION_RETURN, /* the range before it ended in one; given even if its flags already say so */
    CT_SLICE_CYCLES,           /* the cycles that this lane took since its previous cycle count */
};

struct ct_slice {
    enum ct_slice_kind kind;
    uint32_t lane; /* one unit's trace in one stream, numbered from 0; its slices are in program order */
    uint32_t buffer;
    uint64_t time;   /* perf time. In timeless order it is the buffer's, which may be 0 */
    uint64_t moment; /* for the machine and for ordering among records; it never goes backwards */
    const struct ct_place *place;
    union {
        struct {
            const uint32_t *tokens; /* indexes into `steps`, in the order they ran; at least one */
            uint32_t token_count;
            uint64_t instructions;
            const struct ct_step *steps;
            const uint32_t *paths;
            const struct ct_range *ranges;
            struct ct_graph *graph; /* that holds those; it may differ from one slice to the next */
        };
        struct {
            enum ct_exception_kind kind;
            uint8_t isa; /* of the code that it left */
            bool has_return_address;
            uint64_t return_address; /* the preferred one */
        } exception;
        struct {
            enum ct_gap_cause cause;
            bool continues;   /* no instruction has run since a gap of this cause, so it is not a new one */
            uint64_t address; /* where execution had got to, or 0 */
        } gap;
        uint64_t value; /* cycles */
    };
};

static inline const struct ct_range *ct_step_range(const struct ct_slice *slice, const struct ct_step *step,
                                                   uint32_t index)
{
    return &slice->ranges[slice->paths[step->first + index]];
}

static inline const struct ct_range *ct_first_range(const struct ct_slice *slice, uint32_t token)
{
    return ct_step_range(slice, &slice->steps[token], 0);
}

struct ct_session_options {
    bool timeless; /* whole buffers in the order of their AUX records, even if the trace has timestamps */
    bool time_from_trace; /* order by timestamps even if they are not perf's clock, as --itrace=T asks */
    bool lenient;         /* walk on where trace and code disagree */
    bool cycles;          /* give CT_SLICE_CYCLES */
    bool keeps_runs;      /* give slices a `graph` whose steps know their ends */
    /* Decode only that share of the buffers or samples, if the count is not 0. */
    unsigned shard, shard_count;
    bool may_be_empty; /* getting no instruction at all is not an error */
};

struct ct_session;
struct ct_session *ct_session_open(struct ct_trace *trace, const struct ct_session_options *options,
                                   struct ct_error *error);

/* Whether slices come in time order across lanes, with times from the trace. */
bool ct_session_is_timed(const struct ct_session *session);

/* The next slice, valid with all that it points to until the next call. NULL on failure, and at the end, when
 * ERROR's status is CT_OK and the trace's totals and notices are up to date. */
const struct ct_slice *ct_session_next(struct ct_session *session, struct ct_error *error);

/* Shortens the latest slice, which began before TIME, to the steps that did. The rest comes again later. */
void ct_session_cut(struct ct_session *session, uint64_t time);

/* Makes the session give the slices of one AUX sample's payload next, timelessly and from a reset decoder,
 * and then end again; the totals add up. For captures with `has_aux_samples`, which have no buffers.
 * SAMPLE's payload is copied. */
bool ct_session_load_sample(struct ct_session *session, const struct ct_sample *sample,
                            struct ct_error *error);

/* For a caller that loads samples, or that stops early: brings the totals and notices up to date. Fails if no
 * instruction was decoded, unless that was allowed. */
bool ct_session_finish(struct ct_session *session, struct ct_error *error);

void ct_session_close(struct ct_session *session);

/* Passes VISIT the slices of all the capture's buffers, or of all its AUX samples' payloads. */
typedef bool ct_slice_visitor(void *context, const struct ct_slice *slice, struct ct_error *error);
bool ct_each_slice(struct ct_trace *trace, const struct ct_session_options *options, ct_slice_visitor *visit,
                   void *context, struct ct_error *error);

#endif
