/* The summary from which LLVM and GCC tell which counts are hot. */
#ifndef CT_FORMAT_PROFILE_HOTNESS_H
#define CT_FORMAT_PROFILE_HOTNESS_H

#include "analysis/counts/count_list.h"

enum { CT_PERCENTILES = 16 };

/* A zeroed one is empty. */
struct ct_hotness {
    uint64_t total, most;
    /* For each share of the total, the least count that it takes to reach it, and how many lines have as
     * much. */
    struct {
        uint64_t parts_per_million, least, lines;
    } percentiles[CT_PERCENTILES];
    struct ct_count_list histogram; /* private */
    bool failed;
};

void ct_hotness_add_line(struct ct_hotness *hotness, uint64_t count);

/* Fills in the percentiles and releases the rest. False when memory ran out. */
bool ct_hotness_finish(struct ct_hotness *hotness);

#endif
