/* Counts by calling context, from the call-stack engine. */
#ifndef CT_ANALYSIS_COUNTS_CONTEXT_TALLY_H
#define CT_ANALYSIS_COUNTS_CONTEXT_TALLY_H

#include "analysis/counts/counts.h"

/* Adds WEIGHT times the contexts of TRACE, and not its flat counts. Every shard decodes all of the trace,
 * because a stack depends on all that came before, and counts its share. */
bool ct_counts_add_contexts(struct ct_counts *counts, struct ct_trace *trace,
                            const struct ct_tally_options *options, uint64_t weight, struct ct_error *error);

#endif
