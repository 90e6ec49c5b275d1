/* Decoding a whole capture for its totals, or for its executed ranges. */
#ifndef CORETRAIL_TOTALS_H
#define CORETRAIL_TOTALS_H

#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why execution could not be followed for a while. */
enum ct_gap_cause {
    CT_GAP_OVERFLOW,   /* the trace unit's FIFO overflowed */
    CT_GAP_LOST,       /* the recording lost trace */
    CT_GAP_BAD_PACKET, /* the trace breaks its protocol */
    CT_GAP_NO_CODE,    /* the code at an address is not available */
    CT_GAP_MISMATCH,   /* the trace and the code disagree */
    CT_GAP_UNTRACED,   /* a Q element hides which way its instructions went */
    CT_GAP_AMBIGUOUS,  /* more than one thread or binary may have run */
    CT_GAP_CAUSES,
};

CT_API const char *ct_gap_cause_name(enum ct_gap_cause cause);

struct ct_totals {
    uint64_t trace_bytes;
    uint64_t instructions;
    uint64_t taken_branches;
    uint64_t exceptions;
    uint64_t cycles; /* 0 unless the trace has cycle counts */
    uint64_t gaps;
    uint64_t gaps_by_cause[16]; /* by ct_gap_cause, with room for more */
    uint64_t undecoded_bytes;   /* skipped while looking for a sync point */
    uint64_t missing_binaries;  /* that the trace ran in */
    uint64_t reserved[8];
};

CT_API bool ct_trace_totals(struct ct_trace *trace, struct ct_totals *totals, struct ct_error *error);

enum ct_loss_kind {
    CT_LOSS_GAPS,
    CT_LOSS_UNDECODED_BYTES, /* with no sync point before them */
    CT_LOSS_MISSING_BINARY,  /* that the trace ran in */
    CT_LOSS_DEBUG_INFO,      /* part of a binary's, such as a .dwo file, is missing or unreadable */
    CT_LOSS_CAPTURE,         /* the capture is cut short or damaged, or lacks records or a part */
};

struct ct_loss {
    enum ct_loss_kind kind;
    enum ct_gap_cause cause; /* of gaps */
    uint64_t count;
    const char *binary; /* the recorded path of the one that it is about, or NULL */
    const char *notice; /* the line that tells of it; NULL for what the totals count */
    uint64_t reserved[4];
};

/* What the latest call that decoded TRACE lost, even if it failed for that under `strict`. A cursor's are
 * complete at its end. Then comes what the capture or its files have been found to lack by any call. False
 * past the last. */
CT_API bool ct_trace_loss(const struct ct_trace *trace, size_t index, struct ct_loss *loss);

/* Instructions that ran one after another, ending at a branch or wherever the trace cut them. */
struct ct_executed_range {
    uint64_t start;
    uint64_t end; /* exclusive */
    uint32_t instructions;
    uint8_t trace_id;
    bool executed; /* false when the last instruction is a branch that was not taken */
};

/* Passes every range to VISIT in batches, each trace ID's in order. Where trace and code disagree there
 * are none, and a notice says so. VISIT returns false to cancel. */
CT_API bool ct_trace_ranges(struct ct_trace *trace,
                            bool (*visit)(void *context, const struct ct_executed_range *ranges,
                                          size_t count),
                            void *context, struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
