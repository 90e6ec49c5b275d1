/* Orders the nodes of a flow graph so that much of the flow goes from a node to the next. */
#ifndef CT_ANALYSIS_COUNTS_FALL_THROUGH_H
#define CT_ANALYSIS_COUNTS_FALL_THROUGH_H

#include "analysis/counts/count_list.h"

/* There are COUNT nodes, at least one, which ran as often as HEAT says. FLOWS is settled, and counts from one
 * node's index to another's. ORDER gets the indexes, with 0 first. False when memory runs out. */
bool ct_order_for_fall_through(const uint64_t *heat, size_t count, const struct ct_count_list *flows,
                               uint32_t *order);

#endif
