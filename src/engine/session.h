/* Decoded execution in order. Threads decode ahead; the caller pulls slices, which are the same for any
 * number of threads, and hands the work on them back to the threads through a reducer. */
#ifndef CT_ENGINE_SESSION_H
#define CT_ENGINE_SESSION_H

#include "engine/reducer.h"
#include "engine/trace.h"

struct ct_session_options {
    bool timeless; /* whole buffers in the order of their AUX records, even if the trace has timestamps */
    bool time_from_trace; /* order by timestamps even if they are not perf's clock, as --itrace=T asks */
    bool any_clock;       /* the same for durations, without taking them for perf's clock */
    bool only_order;      /* times need be no finer than it takes to put lanes in order */
    bool tells_targets;   /* see CT_ASK_TOWARDS */
    bool cycles;          /* keep the clock of cycles */
    bool in_small_slices; /* for a caller whose work on them is large */
    struct ct_need need;  /* a shard comes in timeless order */
    bool may_be_empty;    /* getting no instruction at all is not an error */
};

/* Decoding begins with the first slice that is asked for. */
struct ct_session;
struct ct_session *ct_session_open(struct ct_trace *trace, const struct ct_session_options *options,
                                   struct ct_error *error);
void ct_session_close(struct ct_session *session);

/* Whether slices come in time order across lanes, with the clock of time. */
bool ct_session_is_timed(const struct ct_session *session);

/* Whether those times can be compared with the moments of records. */
bool ct_session_times_are_moments(const struct ct_session *session);

/* From the first slice on: whether trace before it was skipped, as the need allowed. */
bool ct_session_has_skipped(const struct ct_session *session);

/* Both are for before the first slice. The session's one reduction lasts until it is closed. */
void ct_session_summarize(struct ct_session *session, ct_summarizer *summarize, void *context);
struct ct_reduction *ct_session_reduce(struct ct_session *session, const struct ct_reducer *reducer,
                                       struct ct_error *error);

const struct ct_machine *ct_session_machine(const struct ct_session *session);

/* The caller's thread's. */
struct ct_walker *ct_session_walker(struct ct_session *session);

/* The next slice, valid until the next call. NULL on failure, and at the end of the capture's present round,
 * when ERROR's status is CT_OK. */
const struct ct_slice *ct_session_next(struct ct_session *session, struct ct_error *error);

/* Keeps the steps in LOAD, which may be NULL, and lets go of those in *HELD, which it replaces. */
void ct_session_hold(struct ct_session *session, struct ct_load **held, struct ct_load *load);

/* Shortens the latest slice, which is of steps, so that it holds no range that starts at or after
 * INSTRUCTION, but for its first. The rest comes again later. */
bool ct_session_cut(struct ct_session *session, uint64_t instruction, struct ct_error *error);

/* The same for a TIME. It does nothing to an event, or in timeless order. */
bool ct_session_cut_at(struct ct_session *session, uint64_t time, struct ct_error *error);

/* At the end of a round: waits for all work that was submitted, and reads the next round if there is one. */
bool ct_session_advance(struct ct_session *session, bool *more, struct ct_error *error);

/* Makes the session give the slices of one AUX sample's payload next, timelessly and from a reset decoder,
 * and then end again; the totals add up. For captures with `has_aux_samples`, which have no buffers.
 * SAMPLE's payload lasts until then. */
bool ct_session_load_sample(struct ct_session *session, const struct ct_sample *sample,
                            struct ct_error *error);

/* After the last round: brings the totals and notices up to date. Fails if no instruction was decoded, unless
 * that was allowed. */
bool ct_session_finish(struct ct_session *session, struct ct_error *error);

/* Passes VISIT the slices of all the capture's buffers, or of all its AUX samples' payloads. */
typedef bool ct_slice_visitor(void *context, const struct ct_slice *slice, struct ct_error *error);
bool ct_session_visit(struct ct_session *session, ct_slice_visitor *visit, void *context,
                      struct ct_error *error);

/* The same, and then finishes the reduction, if there is one, and the session. */
bool ct_session_run(struct ct_session *session, ct_slice_visitor *visit, void *context,
                    struct ct_error *error);

/* The same in a session of its own. */
bool ct_each_slice(struct ct_trace *trace, const struct ct_session_options *options, ct_slice_visitor *visit,
                   void *context, struct ct_error *error);

#endif
