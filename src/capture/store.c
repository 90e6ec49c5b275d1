#include "capture/store.h"

#include "capture/archive/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_PARTS = 1 << 14,
    SPOOL_MEMORY = 8 << 20,
    SWEPT_SPOOL_MEMORY = 256 << 20,
    PIPE_SIZE = 1 << 20,
    FIRST_WINDOW = 512,
};

static struct ct_store_part *part_at(const struct ct_store *store, uint64_t location)
{
    return &store->parts.items[location >> CT_PART_SHIFT];
}

static void release(const struct ct_store_part *part)
{
    if (part->fd >= 0)
        close(part->fd);
    if (part->spool)
        ct_spool_clear(part->spool);
    free(part->spool);
}

static bool add_part(struct ct_store *store, struct ct_store_part part, struct ct_span *span,
                     struct ct_error *error)
{
    *span = (struct ct_span){(uint64_t)store->parts.count << CT_PART_SHIFT, part.size};
    if (store->parts.count == MAX_PARTS || part.size >> CT_PART_SHIFT)
        ct_error_set(error, CT_ERROR_LIMIT, "the capture has over %d files, or one of over 256 TB",
                     MAX_PARTS);
    else if (CT_PUSH(store->parts, part) || ct_fail_memory(error))
        return true;
    release(&part);
    return false;
}

bool ct_store_add_file(struct ct_store *store, const char *path, struct ct_span *span, struct ct_error *error)
{
    struct ct_located file;
    if (!ct_locate(path, &file))
        return errno == ENODEV ? ct_fail(error, CT_ERROR_FORMAT, "%s is not a regular file", path)
                               : ct_fail_errno(error, "cannot read %s", path);
    struct ct_store_part part = {.fd = file.fd, .start = file.start, .size = file.size};
    return add_part(store, part, span, error) &&
           (CT_PUSH(store->files, file.status) || ct_fail_memory(error));
}

static bool add_spool(struct ct_store *store, int source, struct ct_span *span, struct ct_error *error)
{
    struct ct_store_part part = {.spool = malloc(sizeof *part.spool), .fd = source};
    if (!part.spool) {
        release(&part);
        return ct_fail_memory(error);
    }
    *part.spool =
        (struct ct_spool){.memory_left = store->is_swept ? SWEPT_SPOOL_MEMORY : SPOOL_MEMORY, .fd = -1};
    return add_part(store, part, span, error);
}

bool ct_store_add_input(struct ct_store *store, int fd, struct ct_span *span, struct ct_error *error)
{
    struct stat status;
    if (!(fstat(fd, &status) == 0 || ct_fail_errno(error, "cannot read the input")) ||
        !(CT_PUSH(store->files, status) || ct_fail_memory(error))) {
        close(fd);
        return false;
    }
    if (S_ISREG(status.st_mode) && status.st_size > 0)
        return add_part(store, (struct ct_store_part){.fd = fd, .size = (uint64_t)status.st_size}, span,
                        error);
    /* The recorder can then write on while what came before is decoded. */
    if (S_ISFIFO(status.st_mode))
        (void)fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
    return add_spool(store, fd, span, error);
}

bool ct_store_may_grow(const struct ct_store *store, struct ct_span span)
{
    const struct ct_store_part *part = part_at(store, span.location);
    return part->spool && part->fd >= 0;
}

bool ct_store_await(struct ct_store *store, struct ct_span *span, uint64_t size, struct ct_error *error)
{
    struct ct_store_part *part = part_at(store, span->location);
    while ((span->size = part->size - ct_location_offset(span->location)) < size &&
           ct_store_may_grow(store, *span)) {
        size_t room;
        uint8_t *bytes = ct_spool_room(part->spool, &room, error);
        if (!bytes)
            return false;
        ssize_t got = read(part->fd, bytes, room);
        if (got < 0 && errno != EINTR)
            return ct_fail_errno(error, "cannot read the input");
        if (got > 0)
            part->size = part->spool->size += (size_t)got;
        if (got == 0) {
            close(part->fd);
            part->fd = -1;
        }
    }
    return true;
}

void ct_store_start_sweeping(struct ct_store *store)
{
    store->is_swept = true;
    CT_EACH (part, store->parts)
        if (part->spool)
            part->spool->memory_left += SWEPT_SPOOL_MEMORY - SPOOL_MEMORY;
}

void ct_store_keep(struct ct_store *store, struct ct_span span)
{
    struct ct_spool *spool = part_at(store, span.location)->spool;
    if (spool)
        ct_spool_keep(spool, ct_location_offset(span.location), span.size);
}

void ct_store_sweep(struct ct_store *store)
{
    CT_EACH (part, store->parts)
        if (part->spool)
            ct_spool_sweep(part->spool);
}

bool ct_store_add_memory(struct ct_store *store, const void *bytes, size_t size, struct ct_span *span,
                         struct ct_error *error)
{
    return add_part(store, (struct ct_store_part){.memory = bytes, .fd = -1, .size = size}, span, error);
}

bool ct_store_add_spool(struct ct_store *store, struct ct_span *spool, struct ct_error *error)
{
    return add_spool(store, -1, spool, error);
}

bool ct_store_append(struct ct_store *store, struct ct_span *spool, const void *bytes, size_t size,
                     struct ct_error *error)
{
    struct ct_store_part *part = part_at(store, spool->location);
    for (size_t done = 0, room; done < size; done += room) {
        uint8_t *end = ct_spool_room(part->spool, &room, error);
        if (!end)
            return false;
        room = CT_MIN(room, size - done);
        memcpy(end, (const uint8_t *)bytes + done, room);
        spool->size = part->size = part->spool->size += room;
    }
    return true;
}

bool ct_store_read(const struct ct_store *store, uint64_t location, void *bytes, size_t size,
                   struct ct_error *error)
{
    const struct ct_store_part *part = part_at(store, location);
    uint64_t offset = ct_location_offset(location);
    if (offset > part->size || size > part->size - offset)
        return ct_fail(error, CT_ERROR_FORMAT, "unexpected end of file; the capture is truncated or damaged");
    if (part->spool)
        return ct_spool_read(part->spool, offset, bytes, size, error);
    if (part->fd >= 0)
        return ct_read_at(part->fd, part->start + offset, bytes, size, error);
    if (size > 0)
        memcpy(bytes, part->memory + offset, size);
    return true;
}

void *ct_store_load(const struct ct_store *store, struct ct_span span, struct ct_error *error)
{
    char *bytes = malloc(span.size + 1);
    if (!(bytes ? ct_store_read(store, span.location, bytes, span.size, error) : ct_fail_memory(error))) {
        free(bytes);
        return NULL;
    }
    bytes[span.size] = '\0';
    return bytes;
}

bool ct_store_copy(const struct ct_store *store, struct ct_span span, struct ct_writer *out,
                   struct ct_error *error)
{
    for (uint64_t done = 0; done < span.size && !out->failed;) {
        size_t size = CT_MIN(span.size - done, CT_WRITER_MAX_RESERVE);
        if (!ct_store_read(store, span.location + done, ct_writer_reserve(out, size), size, error))
            return false;
        out->at += size;
        done += size;
    }
    return true;
}

void ct_store_clear(struct ct_store *store)
{
    CT_EACH (part, store->parts)
        release(part);
    free(store->parts.items);
    free(store->files.items);
    *store = (struct ct_store){0};
}

bool ct_window_refill(struct ct_window *window, const struct ct_store *store, uint64_t location, uint64_t end,
                      void *bytes, size_t size, struct ct_error *error)
{
    if (size > CT_WINDOW_SIZE)
        return ct_store_read(store, location, bytes, size, error);
    const struct ct_store_part *part = part_at(store, location);
    if (!part->spool)
        end = location + (part->size - CT_MIN(ct_location_offset(location), part->size));
    bool goes_on = location - window->held.location <= window->held.size;
    uint64_t ahead = CT_MAX(goes_on ? 4 * window->held.size : 0, FIRST_WINDOW);
    size_t wanted = CT_MAX(CT_MIN(CT_MIN(ahead, CT_WINDOW_SIZE), end - location), size);
    window->held.size = 0;
    if (!ct_store_read(store, location, window->bytes, wanted, error))
        return false;
    window->held = (struct ct_span){location, wanted};
    memcpy(bytes, window->bytes, size);
    return true;
}
