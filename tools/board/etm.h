/* One CPU's ETMv4: it traces what its registers ask for, and counts the same in the truth. */
#ifndef TOOLS_BOARD_ETM_H
#define TOOLS_BOARD_ETM_H

#include "emulator/encoder.h"
#include "emulator/truth.h"
#include "etr.h"

/* What the CPUs share. */
struct system {
    struct etr sink;
    unsigned kernel_level;
    uint64_t counter; /* the architected timer's */
    struct truth truth;
    struct ct_table threads; /* of struct thread_truth */
};

struct etm {
    struct component component;
    struct system *system;
    struct encoder_options options;
    struct encoder encoder;
    size_t sent; /* of the encoder's bytes */
    bool enabled;
    bool tracing;   /* the filters pass the current block */
    uint64_t start; /* of the current block */
    uint32_t tid;
    uint64_t stamp_period, since_stamp; /* in cycles; a period of 0 is none */
    unsigned atoms_to_stamp;
};

void etm_reset(struct etm *etm, struct system *system, void *page);
/* An ISB has been given to etm_waypoint, and NEXT follows it. The ETM starts, stops and sees a new TID here.
 */
void etm_synchronize(struct etm *etm, uint64_t next, uint32_t tid);
/* The current block ended before END, with an instruction that has FLAGS and led to NEXT. */
void etm_waypoint(struct etm *etm, uint64_t end, uint16_t flags, uint64_t next);
void etm_exception(struct etm *etm, unsigned type, uint64_t preferred_return, uint64_t vector);

#endif
