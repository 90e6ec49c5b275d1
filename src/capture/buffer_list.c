#include "capture/buffer_list.h"

bool ct_buffers_add(struct ct_container_state *self, struct ct_buffer buffer)
{
    return CT_PUSH(self->capture.layout.buffers, buffer);
}

/* `first_extent` counts from 1, and is 0 for a buffer in one piece, as nearly all are. */
bool ct_buffers_extend(struct ct_container_state *self, struct ct_span extent)
{
    struct ct_trace_layout *layout = &self->capture.layout;
    struct ct_buffer *buffer = &layout->buffers.items[layout->buffers.count - 1];
    if (buffer->size == 0) {
        buffer->part = (uint16_t)(extent.location >> CT_PART_SHIFT);
        buffer->file_offset = ct_location_offset(extent.location);
        buffer->size = extent.size;
        return true;
    }
    if (!buffer->first_extent) {
        if (!CT_PUSH(self->extents, (struct ct_span){ct_buffer_location(buffer), buffer->size}))
            return false;
        buffer->first_extent = (uint32_t)self->extents.count;
    }
    buffer->size += extent.size;
    return CT_PUSH(self->extents, extent);
}

bool ct_buffer_read(const struct ct_capture *capture, const struct ct_buffer *buffer, uint64_t offset,
                    void *bytes, size_t size, struct ct_error *error)
{
    const struct ct_container_state *self = ct_container_of(capture);
    if (offset > buffer->size || size > buffer->size - offset)
        return ct_fail(error, CT_ERROR_USAGE, "cannot read past the end of a trace buffer");
    if (!buffer->first_extent)
        return ct_store_read(&self->store, ct_buffer_location(buffer) + offset, bytes, size, error);
    for (const struct ct_span *extent = &self->extents.items[buffer->first_extent - 1]; size > 0; extent++) {
        uint64_t skip = CT_MIN(offset, extent->size);
        size_t part = CT_MIN(size, extent->size - skip);
        if (!ct_store_read(&self->store, extent->location + skip, bytes, part, error))
            return false;
        offset -= skip;
        bytes = (uint8_t *)bytes + part;
        size -= part;
    }
    return true;
}

static bool comes_before(const struct ct_buffer *a, const struct ct_buffer *b)
{
    return a->moment != b->moment ? a->moment < b->moment : ct_buffer_location(a) < ct_buffer_location(b);
}

static void merge(const struct ct_buffer *buffers, const uint32_t *from, uint32_t *to, uint32_t start,
                  uint32_t middle, uint32_t end)
{
    uint32_t left = start, right = middle, out = start;
    while (left < middle && right < end) {
        bool takes_right = comes_before(&buffers[from[right]], &buffers[from[left]]);
        to[out++] = from[takes_right ? right : left];
        right += takes_right;
        left += !takes_right;
    }
    memcpy(to + out, from + (left < middle ? left : right), (end - out) * sizeof *to);
}

static void permute(struct ct_buffer *buffers, uint32_t *order, uint32_t count)
{
    for (uint32_t first = 0; first < count; first++) {
        struct ct_buffer displaced = buffers[first];
        for (uint32_t at = first, from; order[at] != at; at = from) {
            from = order[at];
            order[at] = at;
            buffers[at] = from == first ? displaced : buffers[from];
        }
    }
}

/* Each ring's buffers are in order already. Merging those runs by index is several times faster and smaller
 * than qsort(). */
static bool sort_buffers(struct ct_buffer *buffers, uint32_t count)
{
    uint32_t *space = reallocarray(NULL, count + 1, 3 * sizeof *space), runs = 0;
    if (!space)
        return false;
    uint32_t *order = space, *spare = order + count, *starts = spare + count;
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
        if (i == 0 || comes_before(&buffers[i], &buffers[i - 1]))
            starts[runs++] = i;
    }
    for (; runs > 1; runs = (runs + 1) / 2) {
        starts[runs] = starts[runs + 1] = count;
        for (uint32_t run = 0; run < runs; run += 2) {
            merge(buffers, order, spare, starts[run], starts[run + 1], starts[run + 2]);
            starts[run / 2] = starts[run];
        }
        uint32_t *merged = spare;
        spare = order;
        order = merged;
    }
    permute(buffers, order, count);
    free(space);
    return true;
}

static bool mark_last_buffers(struct ct_trace_layout *layout)
{
    bool *seen = calloc(layout->streams.count + 1, sizeof *seen);
    if (!seen)
        return false;
    for (size_t i = layout->buffers.count; i--;) {
        struct ct_buffer *buffer = &layout->buffers.items[i];
        buffer->is_last_of_stream = !seen[buffer->stream];
        seen[buffer->stream] = true;
    }
    free(seen);
    return true;
}

/* Reading from every buffer would double the time that opening takes. */
static bool add_to_identity(struct ct_container_state *self, const struct ct_buffer *buffer,
                            struct ct_error *error)
{
    enum { BYTES_HASHED = 256 };
    uint64_t number = self->buffers_released++, hash = number ? self->capture.identity : 0;
    if (!(number & (number - 1))) {
        uint8_t bytes[BYTES_HASHED];
        size_t size = CT_MIN(buffer->size, sizeof bytes);
        if (!ct_buffer_read(&self->capture, buffer, (buffer->size - size) / 2, bytes, size, error))
            return false;
        hash = ct_hash_mix(hash, ct_hash_bytes(bytes, size));
    }
    self->capture.identity =
        ct_hash_mix(ct_hash_mix(hash, buffer->time), buffer->size << 32 ^ (uint32_t)buffer->tid);
    return true;
}

bool ct_buffers_release(struct ct_container_state *self, uint64_t cut, struct ct_error *error)
{
    struct ct_trace_layout *layout = &self->capture.layout;
    if (!sort_buffers(layout->buffers.items, (uint32_t)layout->buffers.count))
        return ct_fail_memory(error);
    size_t count = 0;
    for (; count < layout->buffers.count && layout->buffers.items[count].moment < cut; count++) {
        layout->trace_bytes += layout->buffers.items[count].size;
        if (!add_to_identity(self, &layout->buffers.items[count], error))
            return false;
    }
    self->held_buffers = layout->buffers.count - count;
    layout->buffers.count = count;
    return cut != UINT64_MAX || mark_last_buffers(layout) || ct_fail_memory(error);
}

static int compare_buffers(const void *left, const void *right)
{
    return comes_before(right, left) - comes_before(left, right);
}

struct ct_buffer *ct_buffers_find(struct ct_container_state *self, uint64_t moment, uint64_t location)
{
    struct ct_trace_layout *layout = &self->capture.layout;
    struct ct_buffer key = {.moment = moment,
                            .file_offset = ct_location_offset(location),
                            .part = (uint16_t)(location >> CT_PART_SHIFT)};
    return layout->buffers.count
               ? bsearch(&key, layout->buffers.items, layout->buffers.count, sizeof key, compare_buffers)
               : NULL;
}

static bool keep_extents(struct ct_container_state *self, struct ct_buffer *buffer, ct_spans *kept)
{
    const struct ct_span *extent = &self->extents.items[buffer->first_extent - 1];
    buffer->first_extent = (uint32_t)kept->count + 1;
    for (uint64_t done = 0; done < buffer->size; done += extent++->size) {
        ct_store_keep(&self->store, *extent);
        if (!CT_PUSH(*kept, *extent))
            return false;
    }
    return true;
}

bool ct_buffers_forget(struct ct_container_state *self, struct ct_error *error)
{
    struct ct_trace_layout *layout = &self->capture.layout;
    if (self->held_buffers)
        memmove(layout->buffers.items, layout->buffers.items + layout->buffers.count,
                self->held_buffers * sizeof *layout->buffers.items);
    layout->buffers.count = self->held_buffers;
    layout->trace_bytes = layout->bare_losses = self->held_buffers = 0;
    ct_spans kept = {0};
    bool done = true;
    CT_EACH (buffer, layout->buffers) {
        if (buffer->first_extent)
            done = done && keep_extents(self, buffer, &kept);
        else
            ct_store_keep(&self->store, (struct ct_span){ct_buffer_location(buffer), buffer->size});
    }
    free(self->extents.items);
    self->extents = kept;
    return done || ct_fail_memory(error);
}
