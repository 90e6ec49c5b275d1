/* Writes a log for any protocol. It finds the thread and the code that a context stands for, and puts a
 * decoder's questions to that code. In an address, bit 0 is set for T32. */
#ifndef CT_FLOW_RECORDER_H
#define CT_FLOW_RECORDER_H

#include "flow/clues.h"
#include "flow/log.h"

/* What is the same for a whole decode. */
struct ct_decode_settings {
    const struct ct_capture *capture;
    const struct ct_machine *machine;
    struct ct_clues *clues; /* if set, the kernel's are listed there and no code is followed */
    bool has_clock;         /* timestamps are wanted as ticks, or can be compared with the records' times */
    bool times_are_moments; /* the second */
    bool times_fit_records; /* and that has been checked */
    bool lacks_code;        /* only timestamps are wanted */
    bool logs[CT_METERS];
    bool logs_every_timestamp; /* and not just enough of them to put lanes in order */
    bool tells_targets;        /* see CT_ASK_TOWARDS */
    bool cuts_at_syncs;        /* so that steps can be shared out in small, even amounts */
};

/* Who is running, as far as the trace says. It has no padding. */
struct ct_context {
    int32_t thread;
    bool names_thread;
    bool is_guest;
    uint8_t level;    /* of privilege; 0 for user code */
    uint8_t security; /* enum ct_security */
};

/* For how long the thread is the one that was running at the earliest moment. */
enum ct_thread_lasts { CT_THREAD_IN_DOUBT, CT_THREAD_UNTIL_RESTART, CT_THREAD_UNTIL_EXCEPTION };

/* On the code, by the latest trial; see protocol/trial.h. A mismatch after one that it passed calls for
 * another. */
enum ct_verdict { CT_UNTRIED, CT_FITS, CT_DOES_NOT_FIT };

/* What lasts from one chunk of a buffer to the next, for every protocol. It starts zeroed. */
struct ct_core_state {
    uint64_t time;      /* of the latest timestamp */
    uint64_t timestamp; /* as traced */
    /* Moments that the code that ran since has shown, or 0: none that follows ran earlier, and the place is
     * as it was at the second. */
    uint64_t earliest, chosen;
    struct ct_context context;
    uint8_t thread_lasts;
    bool is_pinned; /* the thread has had no chance to change its own mappings since the earliest moment */
    bool has_context, has_timestamp;
    uint8_t verdict;
    bool was_paused;  /* since the latest timestamp */
    bool has_run;     /* some instruction of the buffer */
    bool started;     /* CT_EVENT_BUFFER_START has been made */
    bool starts_anew; /* and is to be followed by CT_EVENT_TRACE_ON */
};

bool ct_core_states_agree(const struct ct_core_state *a, const struct ct_core_state *b);

/* The caller fills in the first group and zeroes the rest, for each batch. */
struct ct_recorder {
    const struct ct_decode_settings *settings;
    const struct ct_buffer *buffer;
    const struct ct_trace_unit *unit;
    struct ct_core_state *core;
    struct ct_walker *walker; /* its `failed` says that memory ran out, here too */
    struct ct_log *log;

    uint64_t taken_branches, cycles, undecoded_bytes;
    const char *refusal; /* why the trace cannot be decoded at all, or NULL */
    bool located;
    bool has_doubt;            /* the place is only one of the walker's candidates */
    size_t trial_end;          /* during one, how many steps the log has when enough have been tried */
    bool is_deciding, misfits; /* see ct_recorder_decide() */
    uint64_t trace_start;      /* one more than the moment at which the buffer's trace can have begun, or 0 */
    struct ct_place place;
    uint64_t view_since, view_until; /* the moments for which the place holds */
    uint64_t latest_tick;            /* the value of the latest of time */
    uint64_t marker;                 /* one more than the instructions before a waiting time marker, or 0 */
    /* Where the latest step leads, or any address if `leads_anywhere`. Only that needs no event before it. */
    uint64_t next;
    bool leads_anywhere, after_step;
};

static inline bool ct_recorder_failed(const struct ct_recorder *recorder)
{
    return recorder->walker->failed;
}

/* Fails the whole decode with a MESSAGE that lasts. */
static inline void ct_refuse(struct ct_recorder *recorder, const char *message)
{
    recorder->refusal = message;
}

void ct_note_context(struct ct_recorder *recorder, struct ct_context context);
void ct_note_timestamp(struct ct_recorder *recorder, uint64_t timestamp);
void ct_note_cycles(struct ct_recorder *recorder, uint64_t cycles);
void ct_note_trace_on(struct ct_recorder *recorder);
void ct_note_restart(struct ct_recorder *recorder); /* before that, if the unit may have been off */
void ct_note_gap(struct ct_recorder *recorder, enum ct_gap_cause cause, uint64_t address);

/* The next timestamp is really the time of this point. */
void ct_note_time_marker(struct ct_recorder *recorder);

/* A point from which the trace could be decoded afresh. */
void ct_note_sync(struct ct_recorder *recorder);

/* An exception or an exception return. Its `at` is filled in. */
void ct_note_event(struct ct_recorder *recorder, struct ct_event event);

/* Ends the buffer. */
void ct_note_end(struct ct_recorder *recorder);

/* Brings `place` up to date, and returns the space that code is read from. */
const struct ct_space *ct_recorder_locate(struct ct_recorder *recorder);

/* Whether several threads, or several mappings, may have run the code at ADDRESS. Running it is then a gap,
 * unless later trace is used to decide. The second is only for a thread that is known. */
bool ct_recorder_doubts(struct ct_recorder *recorder, uint64_t address);
bool ct_recorder_doubts_only_code(struct ct_recorder *recorder, uint64_t address);

/* Whether FOLLOW goes through some trace with no mismatch. It leaves no mark. */
bool ct_recorder_try(struct ct_recorder *recorder, void (*follow)(void *context), void *context);

/* FOLLOW goes through some trace that ran in one thread and space, from the same start each time. It is
 * tried in each candidate, and then followed in those that fit. TIMESTAMP is NULL, or comes after that trace;
 * with IS_WITHIN, before any pause. */
void ct_recorder_decide(struct ct_recorder *recorder, const uint64_t *timestamp, bool is_within,
                        void (*follow)(void *context), void *context);

/* One that is not possible is damaged, and is ignored. One that leaps is far ahead of the latest, with no
 * record to vouch for it, so that only later ones can show whether it is damaged: by taking the LEAP back. */
bool ct_timestamp_is_possible(struct ct_recorder *recorder, uint64_t timestamp);
bool ct_timestamp_leaps(struct ct_recorder *recorder, uint64_t timestamp);
bool ct_timestamp_takes_back(const struct ct_recorder *recorder, uint64_t timestamp, uint64_t leap);

/* Whether it gives a moment. */
bool ct_timestamp_places(struct ct_recorder *recorder, uint64_t timestamp);

/* Asks QUESTION of the code at ADDRESS, adds the step if anything ran, and sets `next`. Never NULL. */
const struct ct_path *ct_recorder_run(struct ct_recorder *recorder, uint64_t address, struct ct_mode mode,
                                      uint64_t question);

/* For a fast path that adds steps itself: the window that execution goes on in, or NULL. It then says where
 * its last step leads. */
const struct ct_code_window *ct_recorder_enter(struct ct_recorder *recorder, uint64_t address,
                                               struct ct_mode mode);
void ct_recorder_leave(struct ct_recorder *recorder, const struct ct_step *last);

/* Whether timestamps from FIRST to LAST would do nothing but move the time: the place holds for them all,
 * and none is the first after a pause. A fast path may then log those that it needs to, by the instructions
 * before them, and pass on to the last. */
bool ct_timestamps_are_plain(const struct ct_recorder *recorder, uint64_t first, uint64_t last);
void ct_log_timestamp(struct ct_recorder *recorder, uint64_t instructions, uint64_t timestamp);
/* The same for COUNT that differ, and that the caller has put past the end of the log's ticks. */
void ct_log_timestamps(struct ct_recorder *recorder, size_t count);
void ct_pass_timestamps(struct ct_recorder *recorder, uint64_t last);

void ct_log_cycles(struct ct_recorder *recorder, uint64_t instructions, uint64_t cycles);

#endif
