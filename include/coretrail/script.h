/* Samples as text, in the layout of perf script. */
#ifndef CORETRAIL_SCRIPT_H
#define CORETRAIL_SCRIPT_H

#include <coretrail/filter.h>
#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero means the default throughout. Each is named after perf script's option. */
struct ct_script_options {
    const char *output; /* a path; by default standard output */
    const char *itrace; /* "" is the bare option */
    bool no_itrace;
    const char *const *fields; /* each as for -F, applied in turn */
    size_t field_count;
    struct ct_filter_options filter;
    bool nonempty_brstack; /* drop samples without a branch stack */

    bool nanoseconds, relative_time, delta_time;
    bool hide_call_graph, no_inline, full_source_path;
    unsigned max_stack;  /* 127, or more if `itrace` asks for longer chains */
    unsigned max_blocks; /* of brstackinsn; all by default */
    unsigned dso_width;  /* pads the names of binaries */

    bool header, header_only, show_info;
    bool show_mmap_events, show_task_events, show_switch_events, show_lost_events;
    uint64_t reserved[8];
};

CT_API bool ct_script(struct ct_trace *trace, const struct ct_script_options *options,
                      struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
