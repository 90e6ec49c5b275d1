#include "capture/store.h"

#include "base/outfile.h"
#include "capture/archive/bundle.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_PARTS = 1 << 14,
    SPOOL_MEMORY = 8 << 20,
    PIPE_CHUNK = 1 << 16,
    BLOCK_SIZE = 8 << 10,
};

static struct ct_store_part *part_at(const struct ct_store *store, uint64_t location)
{
    return &store->parts.items[location >> CT_PART_SHIFT];
}

static void release(const struct ct_store_part *part)
{
    if (part->is_borrowed)
        return;
    if (part->fd >= 0)
        close(part->fd);
    free(part->memory);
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

static bool spool_input(struct ct_store *store, int fd, bool (*accept)(const uint8_t *bytes, size_t size),
                        struct ct_span *spool, struct ct_error *error)
{
    uint8_t chunk[PIPE_CHUNK];
    for (size_t filled = 0;;) {
        ssize_t got = read(fd, chunk + filled, sizeof chunk - filled);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return ct_fail_errno(error, "cannot read the input");
        filled += (size_t)got;
        if (got > 0 && filled < sizeof chunk)
            continue;
        bool unwanted = spool->size == 0 && accept && !accept(chunk, filled);
        if (!ct_store_append(store, spool, chunk, filled, error))
            return false;
        if (got == 0 || unwanted)
            return true;
        filled = 0;
    }
}

bool ct_store_add_input(struct ct_store *store, int fd, bool (*accept)(const uint8_t *bytes, size_t size),
                        struct ct_span *span, struct ct_error *error)
{
    struct stat status;
    bool done = (fstat(fd, &status) == 0 || ct_fail_errno(error, "cannot read the input")) &&
                (CT_PUSH(store->files, status) || ct_fail_memory(error));
    if (done && S_ISREG(status.st_mode) && status.st_size > 0)
        return add_part(store, (struct ct_store_part){.fd = fd, .size = (uint64_t)status.st_size}, span,
                        error);
    done = done && ct_store_add_spool(store, span, error) && spool_input(store, fd, accept, span, error);
    close(fd);
    return done;
}

bool ct_store_add_memory(struct ct_store *store, const void *bytes, size_t size, struct ct_span *span,
                         struct ct_error *error)
{
    struct ct_store_part part = {.fd = -1, .is_borrowed = true, .memory = (uint8_t *)bytes, .size = size};
    return add_part(store, part, span, error);
}

bool ct_store_add_spool(struct ct_store *store, struct ct_span *spool, struct ct_error *error)
{
    return add_part(store, (struct ct_store_part){.fd = -1}, spool, error);
}

static bool write_spool(const struct ct_store_part *part, const void *bytes, size_t size,
                        struct ct_error *error)
{
    static char name[] = "a temporary copy of the capture in $TMPDIR";
    return part->fd >= 0
               ? ct_outfile_write(&(struct ct_outfile){.fd = part->fd, .path = name}, bytes, size, error)
               : ct_fail_errno(error, "cannot make %s", name);
}

bool ct_store_append(struct ct_store *store, struct ct_span *spool, const void *bytes, size_t size,
                     struct ct_error *error)
{
    struct ct_store_part *part = part_at(store, spool->location);
    if (part->fd < 0 && part->size + size > SPOOL_MEMORY) {
        part->fd = ct_unnamed_file(NULL, 0600);
        if (!write_spool(part, part->memory, part->size, error))
            return false;
        free(part->memory);
        part->memory = NULL;
    }
    if (part->fd >= 0) {
        if (!write_spool(part, bytes, size, error))
            return false;
    } else if (size > 0) {
        if (part->capacity - part->size < size &&
            !ct_vec_grow(&part->memory, &part->capacity, part->size, size, 1))
            return ct_fail_memory(error);
        memcpy(part->memory + part->size, bytes, size);
    }
    spool->size = part->size += size;
    return true;
}

bool ct_store_read(const struct ct_store *store, uint64_t location, void *bytes, size_t size,
                   struct ct_error *error)
{
    const struct ct_store_part *part = part_at(store, location);
    uint64_t offset = ct_location_offset(location);
    if (offset > part->size || size > part->size - offset)
        return ct_fail(error, CT_ERROR_FORMAT, "unexpected end of file; the capture is truncated or damaged");
    offset += part->start;
    if (part->fd < 0 && size > 0) {
        memcpy(bytes, part->memory + offset, size);
        return true;
    }
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(part->fd, (uint8_t *)bytes + done, size - done, (off_t)(offset + done));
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

struct ct_block_cache {
    const struct ct_store *store;
    size_t slots;
    struct ct_span held[]; /* followed by the blocks themselves */
};

struct ct_block_cache *ct_block_cache_create(const struct ct_store *store, size_t slots)
{
    struct ct_block_cache *cache = malloc(sizeof *cache + slots * (sizeof *cache->held + BLOCK_SIZE));
    if (cache) {
        cache->store = store;
        cache->slots = slots;
        memset(cache->held, 0, slots * sizeof *cache->held);
    }
    return cache;
}

bool ct_block_cache_read(struct ct_block_cache *cache, uint64_t location, void *bytes, size_t size,
                         struct ct_error *error)
{
    const struct ct_store_part *part = part_at(cache->store, location);
    if (part->fd < 0 || size >= BLOCK_SIZE || ct_location_offset(location) + size > part->size)
        return ct_store_read(cache->store, location, bytes, size, error);
    while (size > 0) {
        size_t skip = location % BLOCK_SIZE, wanted = CT_MIN(size, BLOCK_SIZE - skip);
        uint64_t start = location - skip;
        size_t slot = (start / BLOCK_SIZE + (start >> CT_PART_SHIFT) * 37) & (cache->slots - 1);
        struct ct_span *held = &cache->held[slot];
        uint8_t *block = (uint8_t *)(cache->held + cache->slots) + slot * BLOCK_SIZE;
        /* A spool may have grown since its last block was read. */
        if (held->location != start || held->size < skip + wanted) {
            size_t available = CT_MIN(part->size - ct_location_offset(start), BLOCK_SIZE);
            held->size = 0;
            if (!ct_store_read(cache->store, start, block, available, error))
                return false;
            *held = (struct ct_span){start, available};
        }
        bytes = mempcpy(bytes, block + skip, wanted);
        location += wanted;
        size -= wanted;
    }
    return true;
}
