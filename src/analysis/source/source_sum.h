/* One profile from those of several binaries, such as the releases of one program. */
#ifndef CT_ANALYSIS_SOURCE_SOURCE_SUM_H
#define CT_ANALYSIS_SOURCE_SOURCE_SUM_H

#include "analysis/source/source_counts.h"

/* Adds PART, which is linked, to SUM, which is started and not yet linked. Both are of one kind. Probes mean
 * something only with their function's checksum, so a function is left out where SUM has it with another;
 * *LEFT_OUT counts those. False when memory runs out. */
bool ct_source_counts_absorb(struct ct_source_counts *sum, const struct ct_source_counts *part,
                             size_t *left_out);

#endif
