#include "capture/spool.h"

#include "base/outfile.h"
#include "base/search.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { SEGMENT_SIZE = 256 << 10 };

bool ct_read_at(int fd, uint64_t offset, void *bytes, size_t size, struct ct_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return ct_fail(error, CT_ERROR_SYSTEM,
                           "the capture shrank while it was being read; run again when nothing writes to it");
        if (got < 0 && errno != EINTR)
            return ct_fail_errno(error, "cannot read the capture");
        if (got > 0)
            done += (size_t)got;
    }
    return true;
}

static bool move_to_file(struct ct_spool *spool, struct ct_spool_segment *segment, struct ct_error *error)
{
    static char name[] = "a temporary copy of the capture in $TMPDIR";
    if (spool->fd < 0)
        spool->fd = ct_unnamed_file(NULL, 0600);
    if (spool->fd < 0 || lseek(spool->fd, (off_t)segment->start, SEEK_SET) < 0)
        return ct_fail_errno(error, "cannot make %s", name);
    if (!ct_outfile_write(&(struct ct_outfile){.fd = spool->fd, .path = name}, segment->bytes, SEGMENT_SIZE,
                          error))
        return false;
    free(segment->bytes);
    segment->bytes = NULL;
    spool->memory_left += SEGMENT_SIZE;
    return true;
}

uint8_t *ct_spool_room(struct ct_spool *spool, size_t *room, struct ct_error *error)
{
    struct ct_spool_segment *last =
        spool->segments.count ? &spool->segments.items[spool->segments.count - 1] : NULL;
    size_t used = spool->size % SEGMENT_SIZE;
    *room = SEGMENT_SIZE - used;
    if (last && last->start == spool->size - used)
        return last->bytes + used;
    if (last && spool->memory_left < SEGMENT_SIZE && !move_to_file(spool, last, error))
        return NULL;
    uint8_t *bytes = malloc(SEGMENT_SIZE);
    if (!bytes ||
        !CT_PUSH(spool->segments, (struct ct_spool_segment){.start = spool->size, .bytes = bytes})) {
        free(bytes);
        ct_fail_memory(error);
        return NULL;
    }
    spool->memory_left -= SEGMENT_SIZE;
    return bytes;
}

/* The index of the first segment that ends after OFFSET. */
static size_t segment_at(const struct ct_spool *spool, uint64_t offset)
{
    return offset < SEGMENT_SIZE ? 0
                                 : ct_count_up_to(spool->segments.items, spool->segments.count,
                                                  sizeof *spool->segments.items, offset - SEGMENT_SIZE);
}

bool ct_spool_read(const struct ct_spool *spool, uint64_t offset, void *bytes, size_t size,
                   struct ct_error *error)
{
    for (size_t index = segment_at(spool, offset); size > 0; index++) {
        size_t skip = offset % SEGMENT_SIZE, part = CT_MIN(size, SEGMENT_SIZE - skip);
        if (index == spool->segments.count || spool->segments.items[index].start != offset - skip)
            return ct_fail(error, CT_ERROR_USAGE, "a pipe can be read only once; save it as a file");
        const uint8_t *memory = spool->segments.items[index].bytes;
        if (memory)
            memcpy(bytes, memory + skip, part);
        else if (!ct_read_at(spool->fd, offset, bytes, part, error))
            return false;
        bytes = (uint8_t *)bytes + part;
        offset += part;
        size -= part;
    }
    return true;
}

void ct_spool_keep(struct ct_spool *spool, uint64_t offset, uint64_t size)
{
    struct ct_spool_segment *segments = spool->segments.items;
    for (size_t i = segment_at(spool, offset); i < spool->segments.count && segments[i].start < offset + size;
         i++)
        segments[i].is_kept = true;
}

void ct_spool_sweep(struct ct_spool *spool)
{
    size_t kept = 0;
    CT_EACH (segment, spool->segments) {
        if (segment->is_kept || segment->start + SEGMENT_SIZE >= spool->size) {
            segment->is_kept = false;
            spool->segments.items[kept++] = *segment;
        } else if (segment->bytes) {
            free(segment->bytes);
            spool->memory_left += SEGMENT_SIZE;
        } else {
            /* A file system without holes merely keeps the bytes. */
            (void)fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)segment->start,
                            SEGMENT_SIZE);
        }
    }
    spool->segments.count = kept;
}

void ct_spool_clear(struct ct_spool *spool)
{
    CT_EACH (segment, spool->segments)
        free(segment->bytes);
    free(spool->segments.items);
    if (spool->fd >= 0)
        close(spool->fd);
}
