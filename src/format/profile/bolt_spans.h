/* BOLT refuses runs in a PLT and, unless it is given -strict, in an AArch64 function with an indirect jump.
 * It takes a tenth of refused runs for a sign of the wrong binary. All that it learns from a run is which
 * blocks fell through, and it takes those as branches in any mode. */
#ifndef CT_FORMAT_PROFILE_BOLT_SPANS_H
#define CT_FORMAT_PROFILE_BOLT_SPANS_H

#include "analysis/counts/counts.h"

struct ct_bolt_spans {
    struct ct_count_list spans; /* of that code, each from a start up to an end */
    struct ct_count_list falls; /* in it, from the last instruction of a block to the next block */
};

/* Fills zeroed lists, and settles them. They stay empty unless the binary is at hand and was linked for BOLT,
 * with its relocations. RETURNS counts the returns that arrived at each `from`. False when memory runs out.
 */
bool ct_find_bolt_spans(const struct ct_binary_counts *counts, const struct ct_count_list *returns,
                        struct ct_bolt_spans *found);

#endif
