/* Writes a track for any protocol: finds the thread and the code that a context stands for, and keeps the
 * decoder's place in the graph. */
#ifndef CT_FLOW_RECORDER_H
#define CT_FLOW_RECORDER_H

#include "flow/track.h"
#include "machine/machine.h"
#include "protocol/etm4/packet.h"

/* What is the same for a whole decode. */
struct ct_decode_settings {
    const struct ct_capture *capture;
    const struct ct_machine *machine;
    struct ct_graph_options graph;
    bool has_clock; /* timestamps can be compared with the records' times */
    bool marks_times, marks_cycles;
};

/* What lasts from one stretch of a buffer to the next. It starts zeroed. */
struct ct_core_state {
    uint64_t time;             /* of the latest timestamp, or later if the code that ran shows it */
    struct ct_context context; /* CT_CONTEXT_HAS_VMID and CT_CONTEXT_HAS_ID say whether any packet had them */
    bool has_context, has_timestamp;
    bool resumes;     /* after a pause, and neither a timestamp nor code has come since */
    bool started;     /* CT_MARK_BUFFER_START has been made */
    bool starts_anew; /* and is to be followed by CT_MARK_TRACE_ON */
};

/* The caller fills in the first group and zeroes the rest, for each stretch. */
struct ct_recorder {
    const struct ct_decode_settings *settings;
    const struct ct_buffer *buffer;
    const struct ct_trace_unit *unit;
    struct ct_core_state *core;
    struct ct_graph **graph; /* the thread's own, made and replaced as needed */
    struct ct_track *track;

    bool failed; /* memory ran out */
    bool located, knows_graph;
    struct ct_place place;
    uint64_t view_since, view_until; /* the moments for which the place holds */
    uint32_t block;                  /* where execution is, or 0 */
    bool awaits_target;              /* the track's last token ends in a branch to somewhere unknown */
};

void ct_note_context(struct ct_recorder *recorder, const struct ct_context *context);
void ct_note_timestamp(struct ct_recorder *recorder, uint64_t timestamp);
void ct_note_time_marker(struct ct_recorder *recorder);
void ct_note_cycles(struct ct_recorder *recorder, uint64_t cycles); /* the decoder adds them to the track */
void ct_note_trace_on(struct ct_recorder *recorder);
void ct_note_gap(struct ct_recorder *recorder, enum ct_gap_cause cause, uint64_t address);

/* Ends the buffer. */
void ct_note_end(struct ct_recorder *recorder);

/* Ends the present run of tokens, so that a reader can skip it by its totals. */
void ct_note_cut(struct ct_recorder *recorder);

/* Any other event. Its `tokens` and `instructions` are filled in. */
void ct_note_mark(struct ct_recorder *recorder, struct ct_mark mark);

/* Brings `place` up to date, and returns the space that code is read from. */
const struct ct_space *ct_recorder_locate(struct ct_recorder *recorder);

/* Makes `block` the one at ADDRESS, in a graph that can be asked about it. False when memory runs out. */
bool ct_recorder_go_to(struct ct_recorder *recorder, uint64_t address, enum ct_isa isa, unsigned rules);

/* Adds LINK's step, if it has one, and moves to where it leads. */
static inline void ct_note_link(struct ct_recorder *recorder, const struct ct_link *link)
{
    struct ct_track *track = recorder->track;
    if (link->token && !CT_PUSH(track->tokens, link->token))
        recorder->failed = true;
    track->instructions += link->instructions;
    track->taken_branches += link->taken;
    recorder->block = link->to;
    recorder->awaits_target = link->outcome & CT_NEEDS_TARGET;
}

/* Adds a range that another decoder found. Its flags are complete, CT_IS_TAKEN and CT_IS_SKIPPED included. */
void ct_note_range(struct ct_recorder *recorder, const struct ct_range *range);

#endif
