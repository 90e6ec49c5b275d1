/* N-Trace messages and E-Trace packets as text. */
#ifndef CT_FORMAT_DESCRIBE_RISCV_PACKETS_H
#define CT_FORMAT_DESCRIBE_RISCV_PACKETS_H

#include "base/writer.h"
#include "capture/capture.h"

/* A line for each one in BUFFER, whatever its source. */
bool ct_write_riscv_packets(struct ct_writer *writer, const struct ct_capture *capture,
                            const struct ct_buffer *buffer, struct ct_error *error);

/* The rest of a unit's line. */
void ct_write_encoder(struct ct_writer *writer, const struct ct_trace_unit *unit);

#endif
