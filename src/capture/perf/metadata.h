/* The trace units of a perf.data and their clock, from its AUXTRACE_INFO and TIME_CONV records. */
#ifndef CT_CAPTURE_PERF_METADATA_H
#define CT_CAPTURE_PERF_METADATA_H

#include "capture/container.h"

bool ct_note_auxtrace_info(struct ct_container_state *self, const struct ct_record *record,
                           struct ct_error *error);
void ct_note_time_conversion(struct ct_container_state *self, struct ct_cursor body);

#endif
