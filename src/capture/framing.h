/* Telling from trace bytes how they are framed, where the container does not say. */
#ifndef CT_CAPTURE_FRAMING_H
#define CT_CAPTURE_FRAMING_H

#include "capture/trace_layout.h"

enum { CT_PROBE_BLOCK = 512, CT_PROBE_TRAILER = 8 };

/* Whether BYTES are frames whose IDs belong to STREAM's units. */
bool ct_looks_framed(const struct ct_stream *stream, const uint8_t *bytes, size_t size);

/* The first trace ID in the frames at BYTES that has no unit in STREAM, or 0. */
uint8_t ct_first_unknown_id(const struct ct_stream *stream, const uint8_t *bytes, size_t size);

/* Whether BYTES hold sync words other than the whole frames of them that an ETR's driver inserts. */
bool ct_looks_like_tpiu(const uint8_t *bytes, size_t size);

/* Whether TPIU trace still has the trailer that a DSTREAM probe ends each block with. */
bool ct_has_probe_trailers(const uint8_t *bytes, size_t size);

#endif
