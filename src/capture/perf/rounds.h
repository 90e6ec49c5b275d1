/* Reading a perf.data in rounds. Where a round ends depends on the bytes alone, and not on when they come. */
#ifndef CT_CAPTURE_PERF_ROUNDS_H
#define CT_CAPTURE_PERF_ROUNDS_H

#include "capture/container.h"

/* DATA holds the records of each file. Without IN_ROUNDS, which is for one pipe, the first round has them
 * all. */
bool ct_perf_first_round(struct ct_container_state *self, const ct_spans *data, bool in_rounds,
                         struct ct_error *error);
bool ct_perf_next_round(struct ct_container_state *self, struct ct_error *error);
void ct_perf_rounds_destroy(struct ct_perf_rounds *rounds);

#endif
