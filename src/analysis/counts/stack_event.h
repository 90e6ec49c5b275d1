/* Which event's branch stacks are counted. Each event samples in its own way, so that those of mispredictions
 * added to those of all branches would be a profile of nothing. */
#ifndef CT_ANALYSIS_COUNTS_STACK_EVENT_H
#define CT_ANALYSIS_COUNTS_STACK_EVENT_H

#include "capture/capture.h"

/* What lies between two entries is one run only if every kind of branch was recorded. */
bool ct_stacks_are_filtered(const struct ct_perf_attr *attr);

/* Sets CHOSEN for each of the capture's events: the one that NAME names, or if that is NULL the fittest that
 * has stacks. One event may be there for each kind of core, and for each privilege level. */
bool ct_choose_stack_event(const struct ct_capture *capture, const char *name, bool *chosen,
                           struct ct_notices *notices, struct ct_error *error);

#endif
