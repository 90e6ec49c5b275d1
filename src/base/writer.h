/* Buffered output to a ct_outfile. Large outputs are written by a second thread while the next buffer fills.
 * A failed write is remembered and later ones are dropped, so callers check only to stop early, and at the
 * end. */
#ifndef CT_BASE_WRITER_H
#define CT_BASE_WRITER_H

#include "base/outfile.h"

#include <stdint.h>
#include <string.h>

enum { CT_WRITER_MAX_RESERVE = 1 << 17 };

struct ct_writer {
    char *at, *end; /* the free part of the buffer */
    bool failed;
    char *memory; /* the start of one that has no file, and grows; otherwise NULL */
    struct ct_outfile file;
};

struct ct_writer *ct_writer_open(const char *path, struct ct_origins origins, struct ct_error *error);

/* One that keeps what is written, from `memory` up to `at`. It fails when memory runs out, as opening does.
 */
struct ct_writer *ct_writer_open_memory(void);
void ct_writer_free_memory(struct ct_writer *writer); /* which may be NULL */

static inline void ct_writer_empty(struct ct_writer *writer)
{
    writer->at = writer->memory;
}

/* Hands the buffer over and starts an empty one. */
void ct_writer_turn(struct ct_writer *writer);

/* Room for SIZE bytes, at most CT_WRITER_MAX_RESERVE. Fill some, then set writer->at to their end. */
static inline char *ct_writer_reserve(struct ct_writer *writer, size_t size)
{
    if ((size_t)(writer->end - writer->at) < size)
        ct_writer_turn(writer);
    return writer->at;
}

void ct_write(struct ct_writer *writer, const void *bytes, size_t size);

/* The same, but many bytes go to the file at once, with no copy. */
void ct_write_block(struct ct_writer *writer, const void *bytes, size_t size);

CT_PRINTF(2, 3) void ct_writef(struct ct_writer *writer, const char *format, ...);

static inline void ct_write_text(struct ct_writer *writer, const char *text)
{
    ct_write(writer, text, strlen(text));
}

/* The inside of a JSON string. TEXT is printable, so only two characters need escaping. */
void ct_write_json_text(struct ct_writer *writer, const char *text);

/* How many bytes have been written so far. */
uint64_t ct_writer_size(const struct ct_writer *writer);

/* Waits until all of them are in the file, after which writer->file.fd may be used to patch it. */
bool ct_writer_flush(struct ct_writer *writer, struct ct_error *error);

/* Frees the writer. With KEEP the file is committed; without, it is discarded, and ERROR is left as it is
 * unless a write failed. Returns true if the file was kept. */
bool ct_writer_close(struct ct_writer *writer, bool keep, struct ct_error *error);

#endif
