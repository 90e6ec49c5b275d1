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

#ifdef __cplusplus
}
#endif

#endif
