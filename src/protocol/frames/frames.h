/* The CoreSight formatter's frames, which interleave the bytes of several trace sources. */
#ifndef CT_PROTOCOL_FRAMES_FRAMES_H
#define CT_PROTOCOL_FRAMES_FRAMES_H

#include "capture/trace_layout.h"

enum { CT_FIRST_RESERVED_SOURCE = 0x70, CT_UNKNOWN_SOURCE = 0x7f };

/* Room before and after a source's bytes, for what is left of the bytes before them, and for reading ahead.
 */
enum { CT_SOURCE_MARGIN = 384 };

struct ct_source_bytes {
    uint8_t *bytes;
    size_t size, capacity;
};

/* A zeroed one is empty. */
struct ct_sources {
    struct ct_source_bytes by_id[CT_TRACE_IDS];
    uint64_t present[CT_TRACE_IDS / 64]; /* a bit for each ID that may have bytes */
};

/* Makes room for EXTRA more bytes of source ID. NULL when memory runs out. */
struct ct_source_bytes *ct_sources_reserve(struct ct_sources *sources, unsigned id, size_t extra);

/* The lowest ID from FIRST on that has bytes, or CT_TRACE_IDS. */
unsigned ct_sources_next(const struct ct_sources *sources, unsigned first);

void ct_sources_empty(struct ct_sources *sources); /* keeps the memory */
void ct_sources_free(struct ct_sources *sources);

/* Appends each source's bytes from whole frames to SOURCES. ID is the current source, before and after; it
 * starts as CT_UNKNOWN_SOURCE. Stops before a barrier, the frame of sync words that Linux puts where it lost
 * trace, and leaves in USED how far it got. False when memory runs out. */
bool ct_frames_split(const uint8_t *frames, size_t size, uint8_t *id, struct ct_sources *sources,
                     size_t *used);

/* The source that is current after these frames, or CT_UNKNOWN_SOURCE if they do not say. */
uint8_t ct_frames_last_id(const uint8_t *frames, size_t size);

/* How many of the bytes are not padding, for which sinks use zeros or Ignore packets. */
size_t ct_count_unpadded(const uint8_t *bytes, size_t size);

/* Finds the frames in a trace port's output. A zeroed one has seen nothing. */
struct ct_port {
    uint32_t recent; /* the last four bytes */
    uint8_t frame[CT_FRAME_SIZE], filled;
    bool aligned;
};

/* Writes the frames that BYTES complete, without sync words, to FRAMES, and returns their size, which is
 * less than SIZE + CT_FRAME_SIZE. */
size_t ct_port_frames(struct ct_port *port, const uint8_t *bytes, size_t size, uint8_t *frames);

#endif
