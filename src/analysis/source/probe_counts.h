/* Counts by pseudo-probe, which need no debug information. A position's offset is the probe's number. */
#ifndef CT_ANALYSIS_SOURCE_PROBE_COUNTS_H
#define CT_ANALYSIS_SOURCE_PROBE_COUNTS_H

#include "analysis/source/source_counts.h"

bool ct_has_probes(struct ct_binary *binary);

/* As ct_source_counts_build, for LLVM. */
bool ct_probe_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                           struct ct_source_marks *marks, struct ct_error *error);

#endif
