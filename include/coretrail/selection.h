/* What a report or an export is made from. */
#ifndef CORETRAIL_SELECTION_H
#define CORETRAIL_SELECTION_H

#include <coretrail/filter.h>
#include <stdbool.h>

enum ct_weight {
    CT_WEIGHT_INSTRUCTIONS, /* for samples, their periods */
    CT_WEIGHT_CYCLES,
    CT_WEIGHT_TIME, /* in nanoseconds */
    CT_WEIGHT_CALLS,
};

/* Zero means the default throughout: every instruction of the trace, or the samples if there is no trace. */
struct ct_selection {
    struct ct_filter_options filter;
    const char *itrace; /* take samples, as perf's --itrace says */
    bool no_itrace;     /* take the recorded samples alone */
    enum ct_weight weight;
    unsigned max_stack; /* the most frames of a call stack, inlined ones aside; default 1024 */
    bool no_inline;
    uint64_t reserved[8];
};

#endif
