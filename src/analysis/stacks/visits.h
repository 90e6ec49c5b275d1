/* A trace as the frames that it ran through and the calls and returns between them. Each distinct step is
 * looked up once, so the cost follows the calls and not the branches. */
#ifndef CT_ANALYSIS_STACKS_VISITS_H
#define CT_ANALYSIS_STACKS_VISITS_H

#include "analysis/source/frames.h"
#include "analysis/stacks/walk.h"

/* Instructions in one frame, and then what a branch did to the stack. Either half may be missing. Between two
 * calls or returns, visits to the frames of one function are added up, and only the last keeps its place. */
struct ct_visit {
    uint32_t frame;    /* without instructions, it and what goes with it are known only for a push */
    uint32_t function; /* the frame's function number */
    uint32_t instructions;
    uint16_t pops;
    bool pushes;
    bool returns : 1;  /* it ends in a return instruction, which may have matched no frame */
    bool is_entry : 1; /* it starts at the first instruction of a function */
    bool is_vague : 1; /* as its frame is */
    bool restores : 1; /* its push is no call: see ct_run */
    bool begins : 1;   /* the trace, after a pause */
    bool ends : 1;     /* the trace */
};

static inline struct ct_visit ct_visit_to(const struct ct_frames *frames, const struct ct_site *site)
{
    const struct ct_frame *frame = ct_frame(frames, site->frame);
    return (struct ct_visit){site->frame, frame->function_number, .is_entry = site->is_entry,
                             .is_vague = frame->is_vague};
}

/* Gives VISIT every kind of event but runs, which come as CT_WALK_VISITS, and leaves the totals in the trace.
 * A thread that goes on where its trace stopped keeps its stack. Times come from the trace, and are in order,
 * unless it is timeless: see ct_trace_why_timeless(). */
bool ct_walk_visits(struct ct_trace *trace, const struct ct_session_options *options,
                    struct ct_frames *frames, ct_walk_visitor *visit, void *context, struct ct_error *error);

#endif
