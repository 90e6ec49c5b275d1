/* Makes the rows of a cursor. Their maker pauses whenever the caller's batch is full. */
#ifndef CT_ANALYSIS_ROWS_ROWS_H
#define CT_ANALYSIS_ROWS_ROWS_H

#include "analysis/counts/execution.h"
#include "base/coroutine.h"

#include <coretrail/cursor.h>
#include <string.h>

struct ct_row_sink {
    struct ct_trace *trace;
    struct ct_coroutine maker;
    char *next, *end; /* what is left of the batch, which is not empty while the maker runs */
    size_t row_size;  /* the caller's */
    uint64_t from;    /* earlier rows are not wanted */
    uint64_t beyond;  /* every row so far, wanted or not, is earlier than this */
    bool can_skip;    /* a maker that starts over would not decode the trace before `from` */
    bool is_cancelled;
};

/* Fills in all but the time and the flags. */
bool ct_row_origin_of(struct ct_trace *trace, const struct ct_place *place, struct ct_row_origin *origin,
                      struct ct_error *error);

/* Sets *NUMBER to that of TEXT, which may be NULL. */
bool ct_number_text(struct ct_trace *trace, const char *text, uint32_t *number, struct ct_error *error);

/* Ask it of each row, or of the latest of several that are not wanted. */
static inline bool ct_wants_row(struct ct_row_sink *sink, uint64_t time)
{
    sink->beyond = CT_MAX(sink->beyond, time + (time < UINT64_MAX));
    return time >= sink->from;
}

static inline bool ct_give_row(struct ct_row_sink *sink, const void *row, size_t size, struct ct_error *error)
{
    if (__builtin_expect(size == sink->row_size, true))
        memcpy(sink->next, row, size);
    else
        memcpy(memset(sink->next, 0, sink->row_size), row, CT_MIN(size, sink->row_size));
    sink->next += sink->row_size;
    if (sink->next < sink->end)
        return true;
    ct_coroutine_pause(&sink->maker);
    return !sink->is_cancelled || ct_fail(error, CT_ERROR_CANCELLED, "cancelled");
}

#endif
