/* The bytes of a capture, which may lie in several files, in memory or in a spool. Files are read with pread
 * and never mapped, so one that shrinks gives an error and not a signal. */
#ifndef CT_CAPTURE_STORE_H
#define CT_CAPTURE_STORE_H

#include "base/vec.h"
#include "base/writer.h"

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

struct ct_store_part {
    int fd;           /* -1 if it is in memory */
    bool is_borrowed; /* the memory belongs to the caller */
    uint8_t *memory;
    size_t capacity;
    uint64_t start, size;
};

struct ct_store {
    CT_VEC(struct ct_store_part) parts;
    CT_VEC(struct stat) files;
};

/* Opens a file that a capture names, which may be in an archive. It must be a regular one, so that nothing
 * can block. */
bool ct_store_add_file(struct ct_store *store, const char *path, struct ct_span *span,
                       struct ct_error *error);

/* Takes over FD. What cannot be read twice, such as a pipe, is spooled to its end, unless ACCEPT dislikes its
 * first bytes. */
bool ct_store_add_input(struct ct_store *store, int fd, bool (*accept)(const uint8_t *bytes, size_t size),
                        struct ct_span *span, struct ct_error *error);

bool ct_store_add_memory(struct ct_store *store, const void *bytes, size_t size, struct ct_span *span,
                         struct ct_error *error);

/* A spool starts empty and in memory, and moves to an unnamed temporary file when it grows large. */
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

/* Turns many small reads into few system calls. SLOTS is a power of two, and well above the number of places
 * that are read in turn. */
struct ct_block_cache;
struct ct_block_cache *ct_block_cache_create(const struct ct_store *store, size_t slots); /* free() it */
bool ct_block_cache_read(struct ct_block_cache *cache, uint64_t location, void *bytes, size_t size,
                         struct ct_error *error);

#endif
