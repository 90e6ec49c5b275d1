/* Runs and edges from recorded branch stacks: LBR, BRBE, RISC-V CTR and injected files. */
#ifndef CT_ANALYSIS_COUNTS_BRANCH_STACKS_H
#define CT_ANALYSIS_COUNTS_BRANCH_STACKS_H

#include "analysis/counts/counts.h"

bool ct_has_branch_stacks(const struct ct_capture *capture);

/* As ct_tally. A shard takes every Nth stack. The totals and the missing binaries go into LOSSES. */
bool ct_tally_stacks(struct ct_trace *trace, const struct ct_tally_options *options,
                     const struct ct_tally_sink *sink, struct ct_counts *losses, struct ct_error *error);

#endif
