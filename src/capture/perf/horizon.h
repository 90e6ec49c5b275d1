/* How far back trace that has not arrived yet may reach. Trace is written when its buffer ends, so that is to
 * when the oldest buffer that is still open began. */
#ifndef CT_CAPTURE_PERF_HORIZON_H
#define CT_CAPTURE_PERF_HORIZON_H

#include "base/table.h"
#include "capture/capture.h"

/* A zeroed one has seen nothing. Free it with ct_table_clear() on `tracers`. */
struct ct_horizon {
    struct ct_table tracers;
    uint64_t latest_buffer; /* the moment of the newest AUX record */
    bool is_per_task;       /* trace stops when a task is switched out */
    bool starts_unseen;     /* some trace began with no record to say so */
};

/* Takes the records that a round hands over, each CPU's in order. False when memory runs out. */
bool ct_horizon_note(struct ct_horizon *horizon, const struct ct_record *record);

/* For a round of all records before CUT. */
uint64_t ct_horizon_find(const struct ct_horizon *horizon, const struct ct_trace_layout *layout,
                         uint64_t cut);

#endif
