/* A capture as rows, which the caller pulls in batches into memory of its own. */
#ifndef CORETRAIL_CURSOR_H
#define CORETRAIL_CURSOR_H

#include <coretrail/samples.h>

#ifdef __cplusplus
extern "C" {
#endif

/* When and where, at the start of every row. */
struct ct_row_origin {
    /* In nanoseconds. Without timestamps, ranges and calls count the instructions before them instead. */
    uint64_t time;
    int32_t pid, tid, cpu; /* -1 if unknown */
    uint32_t space;        /* for ct_trace_space */
    uint32_t comm;         /* for ct_trace_text */
    uint32_t flags;        /* ct_branch_flags */
};

/* Instructions that ran one after another. Its flags are those of the last, or 0 if that is no branch. */
struct ct_range_row {
    struct ct_row_origin at;
    uint64_t start, end; /* the end is exclusive */
    uint32_t instructions;
    bool follows_gap; /* execution was lost since its trace unit's previous range */
};

/* A call or an exception, with its tail calls. Its row comes when it ends, and has the time when it began. */
struct ct_call_row {
    struct ct_row_origin at;
    uint64_t site, target;
    uint64_t duration;     /* without timestamps, the same as `instructions` */
    uint64_t instructions; /* that its thread ran meanwhile */
    uint32_t depth;        /* how many of its callers are known */
    bool is_whole;         /* it was followed to its end; otherwise those two sums are only what was seen */
};

/* As ct_trace_sample. Its stacks are among ct_rows_words, newest first. */
struct ct_sample_row {
    struct ct_row_origin at;
    uint64_t ip, addr, period;
    uint32_t kind;                       /* ct_sample_kind */
    uint32_t event;                      /* for ct_trace_text */
    uint32_t callchain, callchain_count; /* its first word, and how many addresses */
    uint32_t branches, branch_count;     /* its first word, and how many ct_stack_entry of three words */
};

enum ct_row_kind { CT_ROWS_RANGES, CT_ROWS_CALLS, CT_ROWS_SAMPLES };

/* A cursor. */
struct ct_row_cursor;

/* OPTIONS may be NULL, and must outlive it, as must TRACE. Ranges and calls take only the filter, which looks
 * at a range's start and at a call's target. From its first read until its end, nothing else may decode the
 * trace. */
CT_API struct ct_row_cursor *ct_rows_open(struct ct_trace *trace, enum ct_row_kind kind,
                                          const struct ct_sample_options *options, struct ct_error *error);
CT_API void ct_rows_close(struct ct_row_cursor *cursor);

/* Fills in up to CAPACITY rows, and sets COUNT, which is 0 at the end. ROW_SIZE is the size of the caller's
 * row struct, to which later versions may add. A failure lasts until the next seek. */
CT_API bool ct_rows_read(struct ct_row_cursor *cursor, void *rows, size_t row_size, size_t capacity,
                         size_t *count, struct ct_error *error);

/* The rows from now on are all those with TIME or a later one. */
CT_API void ct_rows_seek(struct ct_row_cursor *cursor, uint64_t time);

/* The stacks of the samples of the latest read, valid until the next. */
CT_API const uint64_t *ct_rows_words(const struct ct_row_cursor *cursor, size_t *count);

/* What a number in a row of any of the trace's cursors stands for. NULL for 0, which means unknown, and for a
 * number that no row has had. */
CT_API const struct ct_space *ct_trace_space(const struct ct_trace *trace, uint32_t number);
CT_API const char *ct_trace_text(const struct ct_trace *trace, uint32_t number);

#ifdef __cplusplus
}
#endif

#endif
