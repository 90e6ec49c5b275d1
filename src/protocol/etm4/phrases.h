/* The fast paths. Atoms and an address that have been seen before from the same block cost one lookup. */
#ifndef CT_PROTOCOL_ETM4_PHRASES_H
#define CT_PROTOCOL_ETM4_PHRASES_H

#include "protocol/etm4/backlog.h"
#include "protocol/etm4/flow.h"

/* Follows phrases up to END, or up to the one that it returns, which needs care. The flow's position is
 * known, and the trace has neither speculation nor a return stack. */
const struct ct_phrase *ct_follow_phrases(const struct ct_flow *flow, const struct ct_phrase *phrase,
                                          const struct ct_phrase *end);

/* Follows what is committed. Unless told to take ALL, it leaves the last few atoms until it knows what comes
 * after them, so that the steps are the same whenever it is called. */
void ct_follow_backlog(const struct ct_flow *flow, struct ct_backlog *backlog, bool all);

#endif
