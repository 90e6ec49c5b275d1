/* One of the kernel's trace rings. AUX records say where each stretch of its trace starts and ends, and
 * AUXTRACE records hold the bytes. Either may be missing, and neither need line up with the other. */
#ifndef CT_CAPTURE_PERF_RING_H
#define CT_CAPTURE_PERF_RING_H

#include "capture/perf/streams.h"

/* What an AUX record says was traced, or what an AUXTRACE record saved. */
struct ct_aux_stretch {
    uint64_t start, size; /* in the ring, whose offsets do not wrap */
    uint64_t location;    /* of the saved bytes, or how far the input had come */
    uint64_t moment, time;
    int32_t cpu, pid, tid;
    uint16_t flags;
    bool is_saved;
};

struct ct_stretch_queue {
    CT_VEC(struct ct_aux_stretch) all;
    size_t first; /* those before it are used up */
    bool is_unsorted;
};

struct ct_ring {
    int32_t owner; /* a CPU or a thread */
    struct ct_stretch_queue claims, saved;
    uint64_t latest_start, claimed_end, saved_end;
    uint64_t position;      /* all before it is accounted for; 0 at first */
    uint64_t latest_moment; /* of its newest buffer, which lies at `latest_location`; or 0 for both */
    uint64_t latest_location;
    uint64_t drained; /* the moment of the latest AUX record with trace that has been cut */
    uint64_t pass;    /* the last in which it was copied */
    uint16_t flags;   /* of its first AUX record */
    bool has_claims, claims_any;
    bool has_loss;     /* which no buffer has been marked for yet */
    bool follows_loss; /* the newest buffer is marked for loss after it */
    bool is_busy;
};

/* What all rings of a capture share. */
struct ct_cutter {
    struct ct_perf_streams *streams;
    bool may_lack_records;
    uint16_t usual_flags;                 /* of some AUX record, for trace that has none */
    uint64_t missing, unclaimed, foreign; /* bytes */
};

/* It may trim STRETCH. False when memory runs out. */
bool ct_ring_add(struct ct_ring *ring, struct ct_aux_stretch *stretch);

/* The oldest AUX record that has not been cut, or NULL. */
const struct ct_aux_stretch *ct_ring_waiting(struct ct_ring *ring);

/* Makes buffers for the AUX records before WATERMARK whose bytes have come. With UINT64_MAX, it uses up all.
 */
bool ct_ring_cut(struct ct_ring *ring, struct ct_cutter *cutter, uint64_t watermark, struct ct_error *error);

#endif
