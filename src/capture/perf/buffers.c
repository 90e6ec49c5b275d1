/* Matching AUX records, which say where each stretch of trace starts and ends, with the AUXTRACE records that
 * hold the bytes. Either may be missing, and neither need line up with the other. */
#include "capture/framing.h"
#include "capture/perf/trace.h"

#include <elf.h>
#include <inttypes.h>

enum { MAX_STRETCHES = 1 << 23, PADDING = 8, IGNORE_PACKET = 0x70 };

/* A snapshot of a ring that has not filled may start below 0. Offsets are moved up by this. */
#define ORIGIN (UINT64_C(1) << 62)

bool ct_note_aux_or_auxtrace(struct ct_perf_trace *trace, const struct ct_record *record,
                             struct ct_error *error)
{
    struct ct_cursor body = ct_record_body(record);
    struct ct_aux_stretch stretch = {.location = record->payload_location,
                                     .moment = record->moment,
                                     .time = record->time,
                                     .cpu = record->cpu,
                                     .pid = record->pid,
                                     .tid = record->tid,
                                     .is_saved = record->type == CT_PERF_RECORD_AUXTRACE};
    if (stretch.is_saved) {
        ct_take_u64(&body);
        stretch.size = record->payload_size;
        stretch.start = ct_take_u64(&body);
        ct_take(&body, sizeof(uint64_t) + sizeof(uint32_t));
        stretch.tid = (int32_t)ct_take_u32(&body);
        stretch.cpu = (int32_t)ct_take_u32(&body);
    } else {
        stretch.start = ct_take_u64(&body);
        stretch.size = ct_take_u64(&body);
        stretch.flags = (uint32_t)ct_take_u64(&body);
        if (stretch.flags & CT_AUX_OVERWRITE)
            stretch.start -= stretch.size;
    }
    stretch.start += ORIGIN;
    if (body.overrun || stretch.start >= 2 * ORIGIN || stretch.size >> CT_PART_SHIFT) {
        ct_notice(trace->container->notices, CT_NOTICE_LOSS, "%s has a damaged AUX or AUXTRACE record",
                  trace->container->capture.path);
        return true;
    }
    if (trace->stretches.count == MAX_STRETCHES)
        return ct_fail(error, CT_ERROR_LIMIT,
                       "%s has over %d AUX and AUXTRACE records; record in shorter pieces",
                       trace->container->capture.path, MAX_STRETCHES);
    return (stretch.is_saved && stretch.size == 0) || CT_PUSH(trace->stretches, stretch) ||
           ct_fail_memory(error);
}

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

/* The records of a thread that is exiting no longer name it. */
static void find_owners(struct ct_perf_trace *trace)
{
    struct ct_trace_layout *layout = &trace->container->capture.layout;
    int32_t only_thread = 0;
    CT_EACH (stretch, trace->stretches) {
        if (stretch->is_saved && stretch->cpu == -1) {
            only_thread = !layout->per_thread || only_thread == stretch->tid ? stretch->tid : -1;
            layout->per_thread = true;
        }
    }
    CT_EACH (stretch, trace->stretches)
        stretch->owner = !layout->per_thread ? stretch->cpu : stretch->tid > 0 ? stretch->tid : only_thread;
}

/* A 32-bit kernel's ring offsets start again every 4 GB. */
static bool unwrap_offsets(struct ct_perf_trace *trace)
{
    struct ring {
        int32_t owner;
        uint64_t latest;
    };
    struct ct_table rings = CT_TABLE(int32_t, struct ring);
    bool done = true;
    CT_EACH (stretch, trace->stretches) {
        bool added;
        struct ring *ring = ct_table_add(&rings, &stretch->owner, &added);
        if (!(done = ring))
            break;
        if (!added)
            stretch->start = ring->latest + (uint64_t)(int32_t)(stretch->start - ring->latest);
        ring->latest = stretch->start;
    }
    ct_table_clear(&rings);
    return done;
}

static int compare_stretches(const void *left, const void *right)
{
    const struct ct_aux_stretch *a = left, *b = right;
    return a->owner != b->owner         ? CT_COMPARE(a->owner, b->owner)
           : a->is_saved != b->is_saved ? CT_COMPARE(a->is_saved, b->is_saved)
           : a->start != b->start       ? CT_COMPARE(a->start, b->start)
                                        : CT_COMPARE(a->location, b->location);
}

/* One ring's saved bytes are used up from the front, so none is decoded twice. */
struct cutter {
    struct ct_perf_trace *trace;
    struct ct_aux_stretch *saved, *saved_end;
    size_t first_buffer; /* the ring's */
    uint64_t latest_moment;
    uint32_t usual_flags;                 /* of some AUX record, for trace that has none */
    uint64_t missing, unclaimed, foreign; /* bytes */
    struct ct_error *error;
};

/* A buffer is padded to 8 bytes, so its end may overlap the next one. Snapshots may overlap by more. */
static void trim_overlaps(struct ct_aux_stretch *saved, const struct ct_aux_stretch *end)
{
    for (struct ct_aux_stretch *previous = saved; saved < end; saved++) {
        if (saved != previous && saved->start > previous->start && end_of(previous) - saved->start < PADDING)
            previous->size = saved->start - previous->start;
        else if (saved != previous)
            drop_front(saved, end_of(previous));
        if (saved->size > 0)
            previous = saved;
    }
}

/* The first saved bytes that are left, if they start below END. */
static struct ct_aux_stretch *saved_below(struct cutter *cutter, uint64_t end)
{
    while (cutter->saved < cutter->saved_end && cutter->saved->size == 0)
        cutter->saved++;
    return cutter->saved < cutter->saved_end && cutter->saved->start < end ? cutter->saved : NULL;
}

static struct ct_buffer *newest_buffer(const struct cutter *cutter)
{
    struct ct_trace_layout *layout = &cutter->trace->container->capture.layout;
    return layout->buffers.count > cutter->first_buffer ? &layout->buffers.items[layout->buffers.count - 1]
                                                        : NULL;
}

/* Makes a buffer of the saved bytes from the first one on, up to AUX's end or a hole. */
static bool cut_buffer(struct cutter *cutter, const struct ct_aux_stretch *aux, bool lost_before,
                       uint64_t *end)
{
    struct ct_container_state *self = cutter->trace->container;
    struct ct_aux_stretch *saved = cutter->saved;
    enum ct_framing framing = aux->flags & CT_AUX_RAW ? CT_FRAMING_RAW : CT_FRAMING_FRAMES;
    int32_t stream;
    if (!ct_stream_of_cpu(cutter->trace, aux->cpu, framing, (struct ct_span){saved->location, saved->size},
                          &stream, cutter->error))
        return false;
    cutter->latest_moment = CT_MAX(cutter->latest_moment, aux->moment);
    struct ct_buffer buffer = {.moment = cutter->latest_moment,
                               .time = aux->time,
                               .stream = (uint32_t)stream,
                               .cpu = aux->cpu,
                               .pid = aux->pid,
                               .tid = aux->tid > 0                      ? aux->tid
                                      : self->capture.layout.per_thread ? aux->owner
                                                                        : aux->tid,
                               .lost_before = lost_before};
    if (stream >= 0 && !ct_container_add_buffer(self, buffer))
        return ct_fail_memory(cutter->error);
    for (*end = saved->start; (saved = saved_below(cutter, end_of(aux))) && saved->start == *end;) {
        struct ct_span extent = {saved->location, CT_MIN(saved->size, end_of(aux) - *end)};
        if (stream < 0)
            cutter->foreign += extent.size;
        else if (!ct_container_extend_buffer(self, extent))
            return ct_fail_memory(cutter->error);
        drop_front(saved, *end += extent.size);
    }
    return true;
}

/* In snapshot mode it is normal that trace was overwritten before it was saved. */
static bool cut_claimed(struct cutter *cutter, const struct ct_aux_stretch *aux)
{
    bool expects_all = !(aux->flags & CT_AUX_OVERWRITE);
    uint64_t done = aux->start;
    for (struct ct_aux_stretch *saved; (saved = saved_below(cutter, end_of(aux)));) {
        uint64_t misalignment = aux->flags & CT_AUX_RAW ? 0 : (aux->start - saved->start) % CT_FRAME_SIZE;
        if (misalignment) {
            drop_front(saved, CT_MIN(saved->start + misalignment, end_of(aux)));
            continue;
        }
        uint64_t hole = expects_all ? saved->start - done : 0;
        cutter->missing += hole;
        if (!cut_buffer(cutter, aux, hole > 0, &done))
            return false;
    }
    uint64_t hole = expects_all ? end_of(aux) - done : 0;
    cutter->missing += hole;
    struct ct_buffer *buffer = newest_buffer(cutter);
    if (buffer && (hole > 0 || (expects_all && aux->flags & (CT_AUX_TRUNCATED | CT_AUX_PARTIAL))))
        buffer->lost_after = true;
    return true;
}

/* Steps over the zeros that perf pads with, and the Ignore packets that a TRBE's driver does. */
static bool skip_padding(struct cutter *cutter, uint64_t end)
{
    uint8_t bytes[4096];
    for (struct ct_aux_stretch *saved; (saved = saved_below(cutter, end));) {
        size_t size = CT_MIN(CT_MIN(saved->size, end - saved->start), sizeof bytes);
        if (size >= CT_FRAME_SIZE &&
            !ct_store_read(&cutter->trace->container->store, saved->location, bytes, size, cutter->error))
            return false;
        for (size_t i = 0; size >= CT_FRAME_SIZE && i < size; i++)
            if (bytes[i] != 0 && bytes[i] != IGNORE_PACKET)
                return true;
        drop_front(saved, saved->start + size);
    }
    return true;
}

/* Bytes before NEXT that no AUX record claims are trace if their record may have been lost, and else stale.
 */
static bool cut_unclaimed(struct cutter *cutter, const struct ct_aux_stretch *next, uint32_t flags,
                          bool is_trace)
{
    uint64_t end = next ? next->start : UINT64_MAX;
    for (;;) {
        if (!skip_padding(cutter, end))
            return false;
        struct ct_aux_stretch *saved = saved_below(cutter, end);
        if (!saved)
            return true;
        struct ct_aux_stretch aux = *saved;
        aux.size = CT_MIN(aux.size, end - aux.start);
        aux.flags = flags & CT_AUX_RAW;
        aux.moment = next ? CT_MIN(aux.moment, next->moment) : aux.moment;
        aux.tid = cutter->trace->container->capture.layout.per_thread ? aux.tid : -1;
        if (is_trace && !cut_claimed(cutter, &aux))
            return false;
        if (!is_trace && !(flags & CT_AUX_OVERWRITE))
            cutter->unclaimed += aux.size;
        drop_front(saved, end_of(&aux));
    }
}

static bool cut_ring(struct cutter *cutter, struct ct_aux_stretch *aux, struct ct_aux_stretch *end)
{
    struct ct_aux_stretch *aux_end = aux;
    bool claims_any = false;
    for (; aux_end < end && !aux_end->is_saved; aux_end++)
        claims_any |= aux_end->size > 0;
    uint32_t flags = aux < aux_end ? aux->flags : cutter->usual_flags;
    bool trusts_all = !claims_any || cutter->trace->may_lack_records;
    cutter->saved = aux_end;
    cutter->saved_end = end;
    cutter->first_buffer = cutter->trace->container->capture.layout.buffers.count;
    cutter->latest_moment = 0;
    trim_overlaps(cutter->saved, end);
    for (uint64_t claimed = 0; aux < aux_end; aux++) {
        drop_front(aux, claimed);
        claimed = CT_MAX(claimed, end_of(aux));
        if (!cut_unclaimed(cutter, aux, flags, trusts_all) || !cut_claimed(cutter, aux))
            return false;
    }
    return cut_unclaimed(cutter, NULL, flags, trusts_all);
}

static void report_losses(const struct cutter *cutter)
{
    struct ct_container_state *self = cutter->trace->container;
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
}

static int compare_buffers(const void *left, const void *right)
{
    const struct ct_buffer *a = left, *b = right;
    return a->moment != b->moment             ? CT_COMPARE(a->moment, b->moment)
           : a->file_offset != b->file_offset ? CT_COMPARE(a->file_offset, b->file_offset)
                                              : CT_COMPARE(a->first_extent, b->first_extent);
}

bool ct_cut_buffers(struct ct_perf_trace *trace, struct ct_error *error)
{
    struct ct_capture *capture = &trace->container->capture;
    struct cutter cutter = {.trace = trace, .error = error};
    if (trace->stretches.count == 0)
        return true;
    find_owners(trace);
    if (capture->machine == EM_ARM && !unwrap_offsets(trace))
        return ct_fail_memory(error);
    CT_EACH (stretch, trace->stretches)
        cutter.usual_flags |= stretch->flags & CT_AUX_RAW;
    CT_SORT(trace->stretches, compare_stretches);
    struct ct_aux_stretch *first = trace->stretches.items, *end = first + trace->stretches.count;
    for (struct ct_aux_stretch *next = first; first < end; first = next) {
        while (next < end && next->owner == first->owner)
            next++;
        if (!cut_ring(&cutter, first, next))
            return false;
    }
    report_losses(&cutter);
    CT_SORT(capture->layout.buffers, compare_buffers);
    return true;
}
