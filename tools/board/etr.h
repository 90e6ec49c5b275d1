/* The sink that all CPUs share: a funnel, a formatter, and an ETR with a contiguous buffer. */
#ifndef TOOLS_BOARD_ETR_H
#define TOOLS_BOARD_ETR_H

#include "component.h"

#include <stddef.h>

enum { FRAME_BYTES = 16 };

struct etr {
    struct component component;
    uint8_t *ram;
    uint64_t ram_start, ram_size;
    bool capturing;
    bool dropped;             /* trace came while it was stopped, or was never collected */
    unsigned frames, flushes; /* since it started */
    struct {
        uint8_t id, byte;
    } queue[FRAME_BYTES];
    unsigned queued;
    uint8_t id; /* of the last byte that was framed */
};

void etr_reset(struct etr *etr, void *page, uint8_t *ram, uint64_t ram_start, uint64_t ram_size);
void etr_poll(struct etr *etr);
void etr_write(struct etr *etr, uint8_t id, const uint8_t *bytes, size_t size);

#endif
