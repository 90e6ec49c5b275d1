/* All trace rings of a perf.data: which one a record belongs to, and which have records that wait. */
#ifndef CT_CAPTURE_PERF_RINGS_H
#define CT_CAPTURE_PERF_RINGS_H

#include "capture/perf/ring.h"

struct ct_rings {
    struct ct_cutter cutter;
    struct ct_table by_owner;
    CT_VEC(int32_t) busy;                /* the owners of those with AUX records that wait */
    CT_VEC(struct ct_aux_stretch) early; /* AUX records before the first AUXTRACE says what owns rings */
    size_t waiting;                      /* about how many stretches all these hold */
    uint64_t pass;
    bool has_saved;
    bool has_come_round; /* one was copied twice in this pass */
};

void ct_rings_start(struct ct_rings *rings, struct ct_perf_streams *streams);
void ct_rings_clear(struct ct_rings *rings);

/* Takes an AUX or AUXTRACE record, which came at POSITION in the input. */
bool ct_rings_note(struct ct_rings *rings, const struct ct_record *record, uint64_t position,
                   struct ct_error *error);

static inline void ct_rings_start_pass(struct ct_rings *rings)
{
    rings->pass++;
    rings->has_come_round = false;
}

/* ct_ring_cut() for all. */
bool ct_rings_cut(struct ct_rings *rings, uint64_t watermark, struct ct_error *error);

/* The oldest waiting AUX record of the ring that is INDEX in `busy`. */
const struct ct_aux_stretch *ct_rings_waiting(struct ct_rings *rings, size_t index);

/* Keeps in the store the bytes that are not yet part of a buffer. */
void ct_rings_keep(struct ct_rings *rings);

/* Call it when the last round has its buffers. */
void ct_rings_report_losses(struct ct_rings *rings);

#endif
