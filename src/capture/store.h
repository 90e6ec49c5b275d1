/* The bytes of a capture, which may lie in several files, in memory or in a spool. Files are read with pread
 * and never mapped, so one that shrinks gives an error and not a signal. */
#ifndef CT_CAPTURE_STORE_H
#define CT_CAPTURE_STORE_H

#include "base/writer.h"
#include "capture/spool.h"

#include <stdint.h>
#include <sys/stat.h>

/* A location names a byte: a part's number above CT_PART_SHIFT, and an offset in that part below. */
enum { CT_PART_SHIFT = 48 };

static inline uint64_t ct_location_offset(uint64_t location)
{
    return location & (((uint64_t)1 << CT_PART_SHIFT) - 1);
}

struct ct_span {
    uint64_t location, size;
};

typedef CT_VEC(struct ct_span) ct_spans;

/* A spool, the caller's memory, or a stretch of a file. */
struct ct_store_part {
    struct ct_spool *spool;
    const uint8_t *memory;
    int fd; /* the file, or the pipe that still fills the spool; else -1 */
    uint64_t start, size;
};

struct ct_store {
    CT_VEC(struct ct_store_part) parts;
    CT_VEC(struct stat) files;
    bool is_swept;
};

/* Opens a file that a capture names, which may be in an archive. It must be a regular one, so that nothing
 * can block. */
bool ct_store_add_file(struct ct_store *store, const char *path, struct ct_span *span,
                       struct ct_error *error);

/* Takes over FD. What cannot be read twice, such as a pipe, starts empty and grows by ct_store_await(). */
bool ct_store_add_input(struct ct_store *store, int fd, struct ct_span *span, struct ct_error *error);

/* Whether more may come after SPAN, which ends where its part does. */
bool ct_store_may_grow(const struct ct_store *store, struct ct_span span);

/* Extends such a SPAN to what has arrived, waiting until that is SIZE bytes or the input ends. */
bool ct_store_await(struct ct_store *store, struct ct_span *span, uint64_t size, struct ct_error *error);

/* From now on the spools will be swept. A sweep may drop whatever has not been kept since the one before. */
void ct_store_start_sweeping(struct ct_store *store);
void ct_store_keep(struct ct_store *store, struct ct_span span);
void ct_store_sweep(struct ct_store *store);

bool ct_store_add_memory(struct ct_store *store, const void *bytes, size_t size, struct ct_span *span,
                         struct ct_error *error);

bool ct_store_add_spool(struct ct_store *store, struct ct_span *spool, struct ct_error *error);
bool ct_store_append(struct ct_store *store, struct ct_span *spool, const void *bytes, size_t size,
                     struct ct_error *error);

/* Any thread may call it. */
bool ct_store_read(const struct ct_store *store, uint64_t location, void *bytes, size_t size,
                   struct ct_error *error);

/* A copy of SPAN with a NUL after it, for the caller to free. */
void *ct_store_load(const struct ct_store *store, struct ct_span span, struct ct_error *error);

bool ct_store_copy(const struct ct_store *store, struct ct_span span, struct ct_writer *out,
                   struct ct_error *error);

void ct_store_clear(struct ct_store *store);

enum { CT_WINDOW_SIZE = 16 << 10 };

/* Turns many small reads into few system calls, by reading further ahead the longer they go on in order. Set
 * `held` to zero first. */
struct ct_window {
    struct ct_span held;
    uint8_t bytes[CT_WINDOW_SIZE];
};

bool ct_window_refill(struct ct_window *window, const struct ct_store *store, uint64_t location, uint64_t end,
                      void *bytes, size_t size, struct ct_error *error);

/* Nothing from END on is read of a spool, which may have dropped it. */
static inline bool ct_window_read(struct ct_window *window, const struct ct_store *store, uint64_t location,
                                  uint64_t end, void *bytes, size_t size, struct ct_error *error)
{
    uint64_t skip = location - window->held.location;
    if (skip > window->held.size || size > window->held.size - skip)
        return ct_window_refill(window, store, location, end, bytes, size, error);
    memcpy(bytes, window->bytes + skip, size);
    return true;
}

#endif
