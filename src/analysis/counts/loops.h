/* The loops of a function, found in the flow that really ran. */
#ifndef CT_ANALYSIS_COUNTS_LOOPS_H
#define CT_ANALYSIS_COUNTS_LOOPS_H

#include "analysis/counts/selected_counts.h"

/* What is known of the loop that starts at an instruction. */
struct ct_loop {
    uint64_t repeats; /* how often control came back to it; 0 if no loop starts here */
    bool
        tests_at_end; /* it came back by a conditional branch, so every entry makes one trip more than that */
};

/* One for each of the function's INSTRUCTIONS, which are all that ran in it. Free the result, which is NULL
 * when memory runs out. */
struct ct_loop *ct_find_loops(const ct_instruction_counts *instructions, const struct ct_count_list *edges);

#endif
