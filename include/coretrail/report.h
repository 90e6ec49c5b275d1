/* Where the instructions or the samples went, as perf report --stdio shows it, and annotated code. */
#ifndef CORETRAIL_REPORT_H
#define CORETRAIL_REPORT_H

#include <coretrail/selection.h>
#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An option whose default depends on what the capture holds. */
enum ct_switch { CT_SWITCH_DEFAULT, CT_SWITCH_ON, CT_SWITCH_OFF };

/* Zero means the default throughout. Text is written as for perf's option of that name. */
struct ct_report_options {
    struct ct_selection selection;
    const char *output; /* NULL or "-" for standard output */
    const char *sort;
    const char *call_graph; /* as -g: "none", or any of "graph", "caller", "callee" and a least percentage */
    const char *field_separator;
    const char *annotate; /* a function to show instruction by instruction, in place of the table */
    enum ct_switch children, branch_stack;
    double percent_limit;
    bool branch_history;
    bool relative; /* percentages are of what the filter leaves, and not of everything */
    bool show_samples, show_period, full_source_path, quiet;
    uint64_t reserved[8];
};

CT_API bool ct_report(struct ct_trace *trace, const struct ct_report_options *options,
                      struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
