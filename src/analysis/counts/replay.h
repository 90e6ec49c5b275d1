/* Stored counts in the place of a trace's tally, for the outputs that are made from one. */
#ifndef CT_ANALYSIS_COUNTS_REPLAY_H
#define CT_ANALYSIS_COUNTS_REPLAY_H

#include "analysis/counts/counts.h"

struct ct_count_replay {
    struct ct_stored_tally tally;
    const struct ct_counts *counts; /* each entry has a `binary`, which need not have been found */
    /* An edge between two binaries is stored in each, without its other end. It comes from its source, and
     * with this from its target too. */
    bool has_arrivals;
};

/* REPLAY stays where it is while its `tally` is in use. */
void ct_count_replay_start(struct ct_count_replay *replay, const struct ct_counts *counts, bool has_arrivals);

#endif
