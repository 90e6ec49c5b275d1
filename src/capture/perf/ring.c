#include "capture/perf/ring.h"

#include "capture/buffer_list.h"

enum { PADDING = 8, IGNORE_PACKET = 0x70 };

/* A TRBE stops collecting when its buffer fills, while the core runs on. Its driver says so with COLLISION.
 */
enum { LOSS_FLAGS = CT_AUX_TRUNCATED | CT_AUX_PARTIAL | CT_AUX_COLLISION };

static uint64_t end_of(const struct ct_aux_stretch *stretch)
{
    return stretch->start + stretch->size;
}

static void drop_front(struct ct_aux_stretch *stretch, uint64_t until)
{
    uint64_t size = until > stretch->start ? CT_MIN(until - stretch->start, stretch->size) : 0;
    stretch->start += size;
    stretch->size -= size;
    if (stretch->is_saved)
        stretch->location += size;
}

/* Saved bytes are padded to a multiple of 8, so their end may overlap the next. Snapshots may overlap by
 * more.
 */
static void trim_overlap(struct ct_aux_stretch *previous, struct ct_aux_stretch *saved)
{
    if (saved->start >= previous->start && end_of(previous) - saved->start < PADDING)
        previous->size = saved->start - previous->start;
    else
        drop_front(saved, end_of(previous));
}

bool ct_ring_add(struct ct_ring *ring, struct ct_aux_stretch *stretch)
{
    struct ct_stretch_queue *queue = stretch->is_saved ? &ring->saved : &ring->claims;
    struct ct_aux_stretch *last =
        queue->first < queue->all.count ? &queue->all.items[queue->all.count - 1] : NULL;
    queue->is_unsorted |= last && stretch->start < last->start;
    if (stretch->is_saved) {
        ring->saved_end = CT_MAX(ring->saved_end, end_of(stretch));
        if (last && !queue->is_unsorted)
            trim_overlap(last, stretch);
    } else {
        ring->flags = ring->has_claims ? ring->flags : stretch->flags;
        ring->has_claims = true;
        ring->claims_any |= stretch->size > 0;
    }
    return CT_PUSH(queue->all, *stretch);
}

static int compare_stretches(const void *left, const void *right)
{
    const struct ct_aux_stretch *a = left, *b = right;
    return a->start != b->start         ? CT_COMPARE(a->start, b->start)
           : a->location != b->location ? CT_COMPARE(a->location, b->location)
                                        : CT_COMPARE(a->moment, b->moment);
}

static void tidy(struct ct_stretch_queue *queue)
{
    struct ct_aux_stretch *items = queue->all.items;
    if (queue->first > 0 && (queue->is_unsorted || 2 * queue->first >= queue->all.count)) {
        queue->all.count -= queue->first;
        memmove(items, items + queue->first, queue->all.count * sizeof *items);
        queue->first = 0;
    }
    if (!queue->is_unsorted)
        return;
    queue->is_unsorted = false;
    CT_SORT(queue->all, compare_stretches);
    for (size_t previous = 0, i = 1; i < queue->all.count && items[i].is_saved; i++) {
        trim_overlap(&items[previous], &items[i]);
        previous = items[i].size > 0 ? i : previous;
    }
}

const struct ct_aux_stretch *ct_ring_waiting(struct ct_ring *ring)
{
    tidy(&ring->claims);
    return ring->claims.first < ring->claims.all.count ? &ring->claims.all.items[ring->claims.first] : NULL;
}

struct cut {
    struct ct_ring *ring;
    struct ct_cutter *cutter;
    struct ct_container_state *container;
    struct ct_error *error;
};

/* The first saved bytes that are left, if they start below END. They are used up from the front, so none is
 * decoded twice. */
static struct ct_aux_stretch *saved_below(struct ct_ring *ring, uint64_t end)
{
    for (struct ct_stretch_queue *queue = &ring->saved; queue->first < queue->all.count; queue->first++) {
        struct ct_aux_stretch *saved = &queue->all.items[queue->first];
        drop_front(saved, ring->position);
        if (saved->size > 0)
            return saved->start < end ? saved : NULL;
    }
    return NULL;
}

/* In snapshot mode it is normal that trace was overwritten before it was saved. */
static bool expects_all(const struct cut *cut, uint16_t flags)
{
    return !(flags & CT_AUX_OVERWRITE) && !cut->container->perf.is_snapshot_mode;
}

/* Moves on to OFFSET over bytes that were never saved. */
static void pass_hole(const struct cut *cut, uint64_t offset, uint16_t flags)
{
    struct ct_ring *ring = cut->ring;
    if (offset <= ring->position)
        return;
    if (expects_all(cut, flags)) {
        cut->cutter->missing += offset - ring->position;
        ring->has_loss = true;
    }
    ring->position = offset;
}

/* The same where no AUX record speaks of them either. A file may start anywhere in its rings. */
static void pass_jump(const struct cut *cut, uint64_t offset, uint16_t flags)
{
    struct ct_ring *ring = cut->ring;
    if (ring->position && offset >= ring->position + PADDING)
        pass_hole(cut, offset, flags);
    ring->position = CT_MAX(ring->position, offset);
}

/* Makes a buffer of the saved bytes from the ring's position on, up to AUX's end or a hole. */
static bool cut_buffer(const struct cut *cut, const struct ct_aux_stretch *aux)
{
    struct ct_ring *ring = cut->ring;
    struct ct_trace_layout *layout = &cut->container->capture.layout;
    int32_t stream;
    if (!ct_stream_of_cpu(cut->cutter->streams, aux->cpu,
                          aux->flags & CT_AUX_RAW ? CT_FRAMING_RAW : CT_FRAMING_FRAMES, &stream, cut->error))
        return false;
    struct ct_buffer buffer = {.moment = CT_MAX(ring->latest_moment, aux->moment),
                               .since = ring->drained,
                               .time = aux->time,
                               .stream = (uint32_t)stream,
                               .cpu = aux->cpu,
                               .pid = aux->pid,
                               .tid = aux->tid <= 0 && layout->per_thread ? ring->owner : aux->tid,
                               .lost_before = ring->has_loss && !ring->follows_loss};
    if (stream >= 0 && !ct_buffers_add(cut->container, buffer))
        return ct_fail_memory(cut->error);
    for (struct ct_aux_stretch *saved;
         (saved = saved_below(ring, end_of(aux))) && saved->start == ring->position;) {
        struct ct_span extent = {saved->location, CT_MIN(saved->size, end_of(aux) - ring->position)};
        if (stream < 0)
            cut->cutter->foreign += extent.size;
        else if (!ct_buffers_extend(cut->container, extent))
            return ct_fail_memory(cut->error);
        ring->position += extent.size;
    }
    if (stream < 0)
        return true;
    struct ct_buffer *added = &layout->buffers.items[layout->buffers.count - 1];
    added->lost_after =
        expects_all(cut, aux->flags) && (ring->position < end_of(aux) || aux->flags & LOSS_FLAGS);
    layout->is_overwritten |= !expects_all(cut, aux->flags);
    ring->follows_loss = added->lost_after;
    ring->has_loss = false;
    ring->latest_moment = added->moment;
    ring->latest_location = ct_buffer_location(added);
    return true;
}

static bool cut_claimed(const struct cut *cut, const struct ct_aux_stretch *aux)
{
    struct ct_ring *ring = cut->ring;
    if (aux->size > 0)
        pass_jump(cut, aux->start, aux->flags);
    for (struct ct_aux_stretch *saved; aux->size > 0 && (saved = saved_below(ring, end_of(aux)));) {
        uint64_t misalignment = aux->flags & CT_AUX_RAW ? 0 : (aux->start - saved->start) % CT_FRAME_SIZE;
        if (misalignment) {
            drop_front(saved, CT_MIN(saved->start + misalignment, end_of(aux)));
            continue;
        }
        pass_hole(cut, saved->start, aux->flags);
        if (!cut_buffer(cut, aux))
            return false;
    }
    if (aux->size > 0)
        pass_hole(cut, end_of(aux), aux->flags);
    ring->has_loss |= expects_all(cut, aux->flags) && aux->flags & LOSS_FLAGS;
    return true;
}

/* Steps over the zeros that perf pads with, and the Ignore packets that a TRBE's driver does. */
static bool skip_padding(const struct cut *cut, uint64_t end, uint16_t flags)
{
    uint8_t bytes[4096];
    for (struct ct_aux_stretch *saved; (saved = saved_below(cut->ring, end));) {
        size_t size = CT_MIN(CT_MIN(saved->size, end - saved->start), sizeof bytes);
        pass_jump(cut, saved->start, flags);
        if (size >= CT_FRAME_SIZE &&
            !ct_store_read(&cut->container->store, saved->location, bytes, size, cut->error))
            return false;
        for (size_t i = 0; size >= CT_FRAME_SIZE && i < size; i++)
            if (bytes[i] != 0 && bytes[i] != IGNORE_PACKET)
                return true;
        cut->ring->position += size;
    }
    return true;
}

/* Bytes before NEXT that no AUX record claims are trace if their record may have been lost, and else stale.
 */
static bool cut_unclaimed(const struct cut *cut, const struct ct_aux_stretch *next)
{
    struct ct_ring *ring = cut->ring;
    uint64_t end = next ? next->start : UINT64_MAX;
    uint16_t flags = ring->has_claims ? ring->flags : cut->cutter->usual_flags;
    bool is_trace = !ring->claims_any || cut->cutter->may_lack_records;
    for (;;) {
        if (!skip_padding(cut, end, flags))
            return false;
        struct ct_aux_stretch *saved = saved_below(ring, end);
        if (!saved)
            return true;
        struct ct_aux_stretch aux = *saved;
        aux.size = CT_MIN(aux.size, end - aux.start);
        aux.flags = flags & CT_AUX_RAW;
        aux.moment = next ? CT_MIN(aux.moment, next->moment) : aux.moment;
        aux.tid = cut->container->capture.layout.per_thread ? aux.tid : -1;
        if (is_trace && !cut_claimed(cut, &aux))
            return false;
        if (!is_trace && !(flags & CT_AUX_OVERWRITE))
            cut->cutter->unclaimed += aux.size;
        ring->position = end_of(&aux);
    }
}

bool ct_ring_cut(struct ct_ring *ring, struct ct_cutter *cutter, uint64_t watermark, struct ct_error *error)
{
    struct cut cut = {ring, cutter, cutter->streams->container, error};
    bool is_final = watermark == UINT64_MAX;
    tidy(&ring->claims);
    tidy(&ring->saved);
    for (; ring->claims.first < ring->claims.all.count; ring->claims.first++) {
        struct ct_aux_stretch aux = ring->claims.all.items[ring->claims.first];
        if (!is_final && (aux.moment >= watermark || (aux.size > 0 && end_of(&aux) > ring->saved_end)))
            return true;
        drop_front(&aux, ring->position);
        if ((aux.size > 0 && !cut_unclaimed(&cut, &aux)) || !cut_claimed(&cut, &aux))
            return false;
        if (aux.size > 0)
            ring->drained = CT_MAX(ring->drained, aux.moment);
    }
    return !is_final || cut_unclaimed(&cut, NULL);
}
