/* Telling from trace bytes how they are framed, where the container does not say. */
#ifndef CT_CAPTURE_FRAMING_H
#define CT_CAPTURE_FRAMING_H

#include "capture/trace_layout.h"

enum { CT_PROBE_BLOCK = 512, CT_PROBE_TRAILER = 8 };

/* Whether BYTES are frames whose IDs belong to STREAM's units. */
bool ct_looks_framed(const struct ct_stream *stream, const uint8_t *bytes, size_t size);

struct ct_id_set {
    uint64_t bits[CT_TRACE_IDS / 64];
};

static inline bool ct_has_id(struct ct_id_set set, uint8_t id)
{
    return set.bits[id / 64] >> id % 64 & 1;
}

static inline int ct_id_count(struct ct_id_set set)
{
    return __builtin_popcountll(set.bits[0]) + __builtin_popcountll(set.bits[1]);
}

static inline struct ct_id_set ct_id_union(struct ct_id_set a, struct ct_id_set b)
{
    return (struct ct_id_set){{a.bits[0] | b.bits[0], a.bits[1] | b.bits[1]}};
}

/* Adds the trace IDs in the frames at BYTES to IDS. */
void ct_gather_ids(const uint8_t *bytes, size_t size, struct ct_id_set *ids);

/* Whether BYTES hold sync words other than the whole frames of them that an ETR's driver inserts. */
bool ct_looks_like_tpiu(const uint8_t *bytes, size_t size);

/* Whether TPIU trace still has the trailer that a DSTREAM probe ends each block with. */
bool ct_has_probe_trailers(const uint8_t *bytes, size_t size);

#endif
