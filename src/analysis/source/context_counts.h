/* A profile for LLVM by calling context. A function's `inlinees` are then all that it called, inlined or not.
 */
#ifndef CT_ANALYSIS_SOURCE_CONTEXT_COUNTS_H
#define CT_ANALYSIS_SOURCE_CONTEXT_COUNTS_H

#include "analysis/source/source_counts.h"

/* As ct_source_counts_build, by pseudo-probe if the binary has those. The MOST_CONTEXTS hottest chains of
 * call sites are kept. What ran in the others counts as if its caller were unknown; *TRIMMED gets their
 * number. */
bool ct_context_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                             size_t most_contexts, size_t *trimmed, struct ct_error *error);

#endif
