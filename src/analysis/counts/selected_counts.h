/* Counts per binary of what a filter selects, for outputs that go through code instruction by instruction. */
#ifndef CT_ANALYSIS_COUNTS_SELECTED_COUNTS_H
#define CT_ANALYSIS_COUNTS_SELECTED_COUNTS_H

#include "analysis/counts/counts.h"
#include "analysis/source/filter.h"

/* A branch from one binary to another, of which counts keep only one end. */
struct ct_crossing {
    struct ct_crossing_key {
        struct ct_binary *source, *target;
        uint64_t from, to; /* their own addresses */
    } key;
    uint64_t count; /* may be 0 */
};

/* How often an instruction failed its condition. */
struct ct_failure {
    struct ct_failure_key {
        const struct ct_binary *binary;
        uint64_t address; /* its own */
    } key;
    uint64_t count;
};

struct ct_selected_counts {
    struct ct_counts counts; /* settled; of the filter's threads, CPUs and times, in all code */
    struct ct_table crossings, failures;
    struct ct_filter *filter;
    struct ct_table homes; /* by binary: somewhere that it was mapped */
};

/* From trace, or else from hardware branch stacks. Clear SELECTED afterwards, even on failure. */
bool ct_select_counts(struct ct_selected_counts *selected, struct ct_trace *trace,
                      const struct ct_filter_options *filter, struct ct_error *error);
void ct_selected_counts_clear(struct ct_selected_counts *selected);

/* Whether the filter's binaries and symbols take one of a counted binary's own addresses. */
bool ct_selects_code(const struct ct_selected_counts *selected, const struct ct_binary *binary,
                     uint64_t address);

#endif
