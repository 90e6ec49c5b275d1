/* Opening a perf.data: its header, and then its first round. */
#ifndef CT_CAPTURE_PERF_HEADER_H
#define CT_CAPTURE_PERF_HEADER_H

#include "capture/perf/rounds.h"

/* Whether a file that starts with these bytes is a perf.data, and one in the format for pipes. */
bool ct_is_perf_data(const uint8_t *bytes, size_t size);
bool ct_is_perf_pipe(const uint8_t *bytes, size_t size);

/* Of a pipe that is read as it arrives, FILE is what has come so far. */
bool ct_read_perf(struct ct_container_state *self, struct ct_span file, enum ct_pacing pacing,
                  struct ct_error *error);
void ct_perf_file_clear(struct ct_container_state *self);

#endif
