/* Flame graphs, call timelines and coverage, in formats that other tools read. */
#ifndef CORETRAIL_EXPORT_H
#define CORETRAIL_EXPORT_H

#include <coretrail/selection.h>
#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ct_export_format {
    CT_EXPORT_FOLDED,
    CT_EXPORT_SVG,
    CT_EXPORT_CHROME,
    CT_EXPORT_PPROF,
    CT_EXPORT_LCOV,
    CT_EXPORT_PERFETTO
};

/* Zero means the default throughout. */
struct ct_export_options {
    struct ct_selection selection; /* for a timeline, `max_stack` is its depth */
    enum ct_export_format format;
    const char *output; /* NULL or "-" for standard output */
    const char *event;  /* whose samples to take; default: the first that has any */
    const char *title;  /* of a flame graph */
    /* A timeline leaves out calls shorter than this, in nanoseconds or, without timestamps, in instructions.
     */
    uint64_t min_duration;
    unsigned max_calls; /* a timeline keeps this many of the longest; default 200,000 */
    bool full_names;    /* long C++ names keep their arguments in flame graphs, folded stacks and timelines */
    uint64_t reserved[8];
};

CT_API bool ct_export(struct ct_trace *trace, const struct ct_export_options *options,
                      struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
