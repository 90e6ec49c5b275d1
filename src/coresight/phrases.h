/* The fast paths. Atoms and an address that have been seen before from the same block cost one lookup. */
#ifndef CT_CORESIGHT_PHRASES_H
#define CT_CORESIGHT_PHRASES_H

#include "coresight/backlog.h"
#include "coresight/flow.h"

/* Follows the phrases from AT on, and returns where it met anything else. The flow's position is known, and
 * the trace has neither speculation nor a return stack. */
size_t ct_follow_phrases(const struct ct_flow *flow, struct ct_phrase_parser *parser, size_t at);

/* Follows what is committed. Unless told to take ALL, it leaves the last few atoms until it knows what comes
 * after them, so that the steps are the same whenever it is called. */
void ct_follow_backlog(const struct ct_flow *flow, struct ct_backlog *backlog, bool all);

#endif
