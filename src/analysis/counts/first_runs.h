/* The order in which code first ran. */
#ifndef CT_ANALYSIS_COUNTS_FIRST_RUNS_H
#define CT_ANALYSIS_COUNTS_FIRST_RUNS_H

#include "analysis/counts/counts.h"

/* Appends to each binary's `first_runs`. COUNTS has the counts of TRACE already. */
bool ct_counts_add_first_runs(struct ct_counts *counts, struct ct_trace *trace, struct ct_error *error);

#endif
