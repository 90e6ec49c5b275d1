/* Why it was slow, how it crashed, and what changed. */
#ifndef CORETRAIL_QUESTIONS_H
#define CORETRAIL_QUESTIONS_H

#include <coretrail/selection.h>
#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In all these options, zero means the default, and an `output` of NULL or "-" is standard output. */

struct ct_calls_options {
    struct ct_filter_options filter; /* with `symbols`, each function's slowest calls are explained */
    const char *output;
    enum ct_weight weight; /* instructions, cycles or time */
    bool has_weight;       /* otherwise time, or instructions if the trace has no timestamps */
    bool json;
    unsigned slowest;            /* how many calls of each function to list; default 5 */
    const char *input_arguments; /* what names the capture in the commands that are suggested */
    uint64_t reserved[8];
};

/* Writes how long the calls of each function took. */
CT_API bool ct_calls(struct ct_trace *trace, const struct ct_calls_options *options, struct ct_error *error);

struct ct_last_options {
    struct ct_filter_options filter;
    const char *output;
    const char *before; /* stop at the first call of this function */
    unsigned count;     /* of calls and returns for each thread; default 20 */
    unsigned max_stack; /* the most frames of each stack, inlined ones aside; default all */
    uint64_t reserved[8];
};

/* Writes what each thread did last, its final stack, and the fault that ended it. */
CT_API bool ct_last(struct ct_trace *trace, const struct ct_last_options *options, struct ct_error *error);

enum ct_diff_format { CT_DIFF_TEXT, CT_DIFF_SVG };

struct ct_diff_options {
    struct ct_selection selection;
    const char *output;
    enum ct_diff_format format;
    uint64_t reserved[8];
};

/* Writes what changed between two captures, by function. */
CT_API bool ct_diff(struct ct_trace *before, struct ct_trace *after, const struct ct_diff_options *options,
                    struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
