/* Reading a perf.data in rounds. Where a round ends depends on the bytes alone, and not on when they come. */
#ifndef CT_CAPTURE_PERF_ROUNDS_H
#define CT_CAPTURE_PERF_ROUNDS_H

#include "capture/container.h"

enum ct_pacing {
    CT_IN_ONE_ROUND,
    CT_IN_ROUNDS_IF_HUGE, /* a file, when the list of its buffers would take much memory */
    CT_AS_IT_ARRIVES,     /* one pipe */
};

/* DATA holds the records of each file. */
bool ct_perf_first_round(struct ct_container_state *self, const ct_spans *data, enum ct_pacing pacing,
                         struct ct_error *error);
bool ct_perf_next_round(struct ct_container_state *self, struct ct_error *error);
void ct_perf_rounds_destroy(struct ct_perf_rounds *rounds);

#endif
