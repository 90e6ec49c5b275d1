#include "capture/perf/rings.h"

#include "capture/buffer_list.h"

#include <elf.h>
#include <inttypes.h>

enum { MAX_STRETCHES = 1 << 23, MAX_RINGS_SEARCHED = 1024, PADDING = 8 };

/* A snapshot of a ring that has not filled may start below 0. Offsets are moved up by this. */
#define ORIGIN (UINT64_C(1) << 62)

static struct ct_ring *ring_at(const struct ct_rings *rings, size_t index)
{
    return ct_table_at(&rings->by_owner, index);
}

static struct ct_container_state *container_of(const struct ct_rings *rings)
{
    return rings->cutter.streams->container;
}

void ct_rings_start(struct ct_rings *rings, struct ct_perf_streams *streams)
{
    *rings = (struct ct_rings){{.streams = streams}, CT_TABLE(int32_t, struct ct_ring), .pass = 1};
}

void ct_rings_clear(struct ct_rings *rings)
{
    for (size_t i = 0; i < rings->by_owner.count; i++) {
        free(ring_at(rings, i)->claims.all.items);
        free(ring_at(rings, i)->saved.all.items);
    }
    ct_table_clear(&rings->by_owner);
    free(rings->busy.items);
    free(rings->early.items);
}

/* The records of a thread that is exiting no longer name it. Its ring is the one that they continue. */
static int32_t owner_of_nameless(const struct ct_rings *rings, const struct ct_aux_stretch *aux)
{
    if (rings->by_owner.count == 1)
        return ring_at(rings, 0)->owner;
    int32_t owner = -1;
    for (size_t i = 0; rings->by_owner.count <= MAX_RINGS_SEARCHED && i < rings->by_owner.count; i++) {
        const struct ct_ring *ring = ring_at(rings, i);
        if (ring->owner <= 0 || aux->start - ring->claimed_end >= PADDING)
            continue;
        if (owner > 0)
            return -1;
        owner = ring->owner;
    }
    return owner;
}

static bool add_to_ring(struct ct_rings *rings, struct ct_aux_stretch *stretch)
{
    const struct ct_capture *capture = &container_of(rings)->capture;
    int32_t owner = !capture->layout.per_thread             ? stretch->cpu
                    : stretch->tid > 0 || stretch->is_saved ? stretch->tid
                                                            : owner_of_nameless(rings, stretch);
    struct ct_ring *ring = ct_table_find(&rings->by_owner, &owner);
    if (!ring && !(ring = ct_table_add(&rings->by_owner, &owner, NULL)))
        return false;
    /* A 32-bit kernel's ring offsets start again every 4 GB. */
    if (capture->machine == EM_ARM && ring->latest_start)
        stretch->start = ring->latest_start + (uint64_t)(int32_t)(stretch->start - ring->latest_start);
    ring->latest_start = stretch->start;
    if (stretch->is_saved) {
        rings->has_come_round |= ring->pass == rings->pass;
        ring->pass = rings->pass + rings->has_come_round;
    } else {
        ring->claimed_end = stretch->start + stretch->size;
        if (!ring->is_busy && !CT_PUSH(rings->busy, owner))
            return false;
        ring->is_busy = true;
    }
    return ct_ring_add(ring, stretch);
}

static bool add_early_ones(struct ct_rings *rings)
{
    CT_EACH (stretch, rings->early)
        if (!add_to_ring(rings, stretch))
            return false;
    rings->early.count = 0;
    return true;
}

static bool add_stretch(struct ct_rings *rings, struct ct_aux_stretch *stretch)
{
    rings->cutter.usual_flags |= stretch->flags & CT_AUX_RAW;
    if (rings->has_saved)
        return add_to_ring(rings, stretch);
    if (!stretch->is_saved)
        return CT_PUSH(rings->early, *stretch);
    rings->has_saved = true;
    container_of(rings)->capture.layout.per_thread = stretch->cpu == -1;
    return add_to_ring(rings, stretch) && add_early_ones(rings);
}

bool ct_rings_note(struct ct_rings *rings, const struct ct_record *record, uint64_t position,
                   struct ct_error *error)
{
    struct ct_container_state *self = container_of(rings);
    struct ct_cursor body = ct_record_body(record);
    struct ct_aux_stretch stretch = {.location = position,
                                     .moment = record->moment,
                                     .time = record->time,
                                     .cpu = record->cpu,
                                     .pid = record->pid,
                                     .tid = record->tid,
                                     .is_saved = record->type == CT_PERF_RECORD_AUXTRACE};
    if (self->capture.has_aux_samples || (self->capture.other_trace && self->capture.layout.units.count == 0))
        return true;
    if (stretch.is_saved) {
        ct_take_u64(&body);
        stretch.location = record->payload_location;
        stretch.size = record->payload_size;
        stretch.start = ct_take_u64(&body);
        ct_take(&body, sizeof(uint64_t) + sizeof(uint32_t));
        stretch.tid = (int32_t)ct_take_u32(&body);
        stretch.cpu = (int32_t)ct_take_u32(&body);
    } else {
        stretch.start = ct_take_u64(&body);
        stretch.size = ct_take_u64(&body);
        stretch.flags = (uint16_t)ct_take_u64(&body);
        if (stretch.flags & CT_AUX_OVERWRITE)
            stretch.start -= stretch.size;
    }
    stretch.start += ORIGIN;
    if (body.overrun || stretch.start >= 2 * ORIGIN || stretch.size >> CT_PART_SHIFT) {
        ct_notice(self->notices, CT_NOTICE_LOSS, "%s has a damaged AUX or AUXTRACE record",
                  self->capture.path);
        return true;
    }
    if (++rings->waiting + self->capture.layout.buffers.count > MAX_STRETCHES)
        return ct_fail(error, CT_ERROR_LIMIT,
                       "%s has over %d AUX and AUXTRACE records; record in shorter pieces",
                       self->capture.path, MAX_STRETCHES);
    return (stretch.is_saved && stretch.size == 0) || add_stretch(rings, &stretch) || ct_fail_memory(error);
}

static size_t waiting_in(const struct ct_ring *ring)
{
    return ring->claims.all.count - ring->claims.first + ring->saved.all.count - ring->saved.first;
}

static int compare_owners(const void *left, const void *right)
{
    return CT_COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

bool ct_rings_cut(struct ct_rings *rings, uint64_t watermark, struct ct_error *error)
{
    if (container_of(rings)->capture.layout.units.count == 0)
        return true;
    if (watermark == UINT64_MAX && !add_early_ones(rings))
        return ct_fail_memory(error);
    for (size_t i = 0; watermark == UINT64_MAX && i < rings->by_owner.count; i++)
        if (!ring_at(rings, i)->is_busy && !CT_PUSH(rings->busy, ring_at(rings, i)->owner))
            return ct_fail_memory(error);
    CT_SORT(rings->busy, compare_owners);
    size_t still_busy = 0;
    CT_EACH (owner, rings->busy) {
        struct ct_ring *ring = ct_table_find(&rings->by_owner, owner);
        rings->waiting -= waiting_in(ring);
        if (!ct_ring_cut(ring, &rings->cutter, watermark, error))
            return false;
        rings->waiting += waiting_in(ring);
        ring->is_busy = ct_ring_waiting(ring);
        if (ring->is_busy)
            rings->busy.items[still_busy++] = *owner;
    }
    rings->busy.count = still_busy;
    return true;
}

const struct ct_aux_stretch *ct_rings_waiting(struct ct_rings *rings, size_t index)
{
    return ct_ring_waiting(ct_table_find(&rings->by_owner, &rings->busy.items[index]));
}

void ct_rings_keep(struct ct_rings *rings)
{
    for (size_t i = 0; i < rings->by_owner.count; i++) {
        const struct ct_stretch_queue *saved = &ring_at(rings, i)->saved;
        for (size_t k = saved->first; k < saved->all.count; k++)
            ct_store_keep(&container_of(rings)->store,
                          (struct ct_span){saved->all.items[k].location, saved->all.items[k].size});
    }
}

/* For loss that no buffer came after. */
static void report_last_losses(const struct ct_rings *rings)
{
    struct ct_container_state *self = container_of(rings);
    struct ct_trace_layout *layout = &self->capture.layout;
    int32_t first = INT32_MAX;
    for (size_t i = 0; i < rings->by_owner.count; i++) {
        const struct ct_ring *ring = ring_at(rings, i);
        if (!ring->has_loss || ring->follows_loss)
            continue;
        struct ct_buffer *buffer =
            ring->latest_location ? ct_buffers_find(self, ring->latest_moment, ring->latest_location) : NULL;
        if (buffer) {
            buffer->lost_after = true;
        } else {
            layout->bare_losses++;
            first = CT_MIN(first, ring->owner);
        }
    }
    if (layout->bare_losses && !rings->cutter.missing)
        ct_notice(
            self->notices, CT_NOTICE_LOSS,
            "trace was lost on %s %d%s, where it could not start; end any other recording that uses the same "
            "sink, or record with a larger AUX buffer (perf record -m,SIZE)",
            layout->per_thread ? "thread" : "CPU", first, layout->bare_losses > 1 ? " and others" : "");
}

void ct_rings_report_losses(struct ct_rings *rings)
{
    struct ct_container_state *self = container_of(rings);
    const struct ct_cutter *cutter = &rings->cutter;
    if (rings->has_saved && self->capture.layout.units.count == 0)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%s holds trace but not the AUXTRACE_INFO record that describes it; it is damaged",
                  self->capture.path);
    if (cutter->missing)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%" PRIu64
                  " bytes of trace were recorded but are not in %s; if the file is whole, record with a "
                  "larger AUX buffer (perf record -m,SIZE)",
                  cutter->missing, self->capture.path);
    if (cutter->unclaimed)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%" PRIu64
                  " bytes in the trace buffers belong to no AUX record and were skipped; %s may be damaged",
                  cutter->unclaimed, self->capture.path);
    if (cutter->foreign)
        ct_notice(self->notices, CT_NOTICE_LOSS,
                  "%" PRIu64 " bytes of trace come from CPUs that the metadata does not describe and were "
                  "skipped; %s may be damaged",
                  cutter->foreign, self->capture.path);
    report_last_losses(rings);
}
