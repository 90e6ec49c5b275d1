/* Bytes that are appended as they come, and may be dropped when nothing needs them. They stay in memory up to
 * a limit, and past it go to an unnamed temporary file. */
#ifndef CT_CAPTURE_SPOOL_H
#define CT_CAPTURE_SPOOL_H

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>

struct ct_spool_segment {
    uint64_t start;
    uint8_t *bytes; /* NULL if they are in the file, at `start` */
    bool is_kept;
};

struct ct_spool {
    CT_VEC(struct ct_spool_segment) segments; /* in order */
    uint64_t size;
    size_t memory_left;
    int fd; /* -1 until it is needed */
};

/* Where the next bytes go, and how many fit there. Add to `size` what was put. NULL on failure. */
uint8_t *ct_spool_room(struct ct_spool *spool, size_t *room, struct ct_error *error);

/* Any thread may call these two. */
bool ct_spool_read(const struct ct_spool *spool, uint64_t offset, void *bytes, size_t size,
                   struct ct_error *error);
bool ct_read_at(int fd, uint64_t offset, void *bytes, size_t size, struct ct_error *error);

/* A sweep may drop whatever has not been kept since the sweep before. */
void ct_spool_keep(struct ct_spool *spool, uint64_t offset, uint64_t size);
void ct_spool_sweep(struct ct_spool *spool);

void ct_spool_clear(struct ct_spool *spool);

#endif
