/* The packets of a trace buffer in order. Each has its offset in the buffer, or that of the frame where it
 * starts. */
#include "base/text.h"
#include "format/describe/packets.h"
#include "protocol/async.h"
#include "protocol/etm3/legacy.h"
#include "protocol/frames/frames.h"

enum { WINDOW = 4 * CT_PACKET_MAX_SIZE };

/* One trace ID's bytes that are not yet whole packets. */
struct source {
    struct ct_writer *writer;
    const struct ct_trace_unit *unit; /* NULL until it has had bytes in this buffer */
    struct ct_packet_format format;
    struct ct_packet_history history;
    struct ct_legacy *legacy;
    uint8_t id;
    bool is_synced;
    uint8_t bytes[WINDOW];
    size_t count;
    uint64_t position;        /* of bytes[0] among this source's */
    uint64_t offsets[WINDOW]; /* in the buffer, by position */
    uint64_t skipped, skipped_at;
};

struct ct_packet_lister {
    struct ct_writer *writer;
    const struct ct_trace_layout *layout;
    const struct ct_stream *stream;
    uint64_t offset;
    uint8_t current_id;
    struct ct_port port;
    struct ct_sources split;
    struct source sources[CT_TRACE_IDS];
};

static char *start_line(const struct source *source, uint64_t offset)
{
    char *out = ct_put_text(ct_writer_reserve(source->writer, 2 * CT_PACKET_TEXT_SIZE), "\tIdx:");
    return ct_put_text(ct_put_hex(ct_put_text(ct_put_decimal(out, offset), "; ID:"), source->id), ";\t");
}

static void end_skipping(struct source *source)
{
    if (source->skipped == 0)
        return;
    char *out = ct_put_text(start_line(source, source->skipped_at),
                            source->is_synced ? "I_PADDING : " : "I_NOT_SYNC : ");
    source->writer->at = ct_put_text(ct_put_decimal(out, source->skipped), " bytes\n");
    source->skipped = 0;
}

static size_t skip(struct source *source, size_t at, size_t size)
{
    if (source->skipped == 0)
        source->skipped_at = source->offsets[(source->position + at) % WINDOW];
    source->skipped += size;
    return size;
}

/* Lists or skips what starts at AT, and returns its size; 0 if it needs more bytes. */
static size_t list_next(struct source *source, size_t at, bool last)
{
    const uint8_t *bytes = source->bytes + at;
    size_t left = source->count - at;
    if (!source->is_synced) {
        size_t start = ct_find_async(bytes, left, CT_ASYNC_SIZE);
        if (start > 0)
            return skip(source, at, start < left || last ? start : left - CT_MIN(left, CT_ASYNC_SIZE - 1));
        end_skipping(source);
        source->is_synced = true;
    }
    struct ct_packet packet;
    struct ct_packet_history history = source->history;
    ct_packet_read(&source->format, &history, bytes, left, &packet);
    bool may_go_on = packet.kind == CT_PACKET_INCOMPLETE || packet.kind == CT_PACKET_BAD ||
                     (packet.kind == CT_PACKET_PADDING && packet.size == left);
    if (may_go_on && !last && left < CT_PACKET_MAX_SIZE)
        return 0;
    if (packet.kind == CT_PACKET_PADDING)
        return skip(source, at, packet.size);
    end_skipping(source);
    source->history = history;
    source->is_synced = packet.kind != CT_PACKET_BAD;
    char *out = ct_put_packet(start_line(source, source->offsets[(source->position + at) % WINDOW]), bytes[0],
                              &packet);
    source->writer->at = ct_put_text(out, "\n");
    return packet.size;
}

static void list_packets(struct source *source, bool last)
{
    size_t at = 0;
    if (source->legacy)
        ct_legacy_list(source->legacy, source->bytes, (uint32_t)(at = source->count), last);
    for (size_t size; at < source->count && (size = list_next(source, at, last));)
        at += size;
    memmove(source->bytes, source->bytes + at, source->count - at);
    source->count -= at;
    source->position += at;
}

static void take_legacy_packet(void *context, uint32_t position, const char *text)
{
    struct source *source = context;
    source->writer->at = start_line(source, source->offsets[position % WINDOW]);
    ct_writef(source->writer, "%s\n", text);
}

static void end_source(struct source *source)
{
    if (!source->unit)
        return;
    list_packets(source, true);
    end_skipping(source);
    ct_legacy_destroy(source->legacy);
    *source = (struct source){0};
}

/* Takes up to a frame's worth of bytes. In raw trace each has an offset of its own. */
static bool feed(struct ct_packet_lister *lister, int32_t unit, const uint8_t *bytes, size_t size,
                 uint64_t offset, struct ct_error *error)
{
    if (unit == CT_NO_UNIT)
        return true;
    const struct ct_trace_unit *described = &lister->layout->units.items[unit];
    struct source *source = &lister->sources[described->trace_id];
    if (!source->unit) {
        *source = (struct source){.writer = lister->writer, .id = described->trace_id};
        if (described->protocol >= CT_PROTOCOL_ETM4)
            ct_packet_format_init(&source->format, described);
        else if (!(source->legacy = ct_legacy_create_lister(
                       described, (struct ct_legacy_lister){take_legacy_packet, source}, error)))
            return false;
        source->unit = described;
    }
    for (size_t i = 0; i < size; i++) {
        source->offsets[(source->position + source->count) % WINDOW] =
            offset + (lister->stream->framing == CT_FRAMING_RAW ? i : 0);
        source->bytes[source->count++] = bytes[i];
    }
    list_packets(source, false);
    return true;
}

static void end_sources(struct ct_packet_lister *lister)
{
    for (size_t id = 0; id < CT_TRACE_IDS; id++)
        end_source(&lister->sources[id]);
    lister->current_id = CT_UNKNOWN_SOURCE;
}

static bool take_frame(struct ct_packet_lister *lister, const uint8_t *frame, uint64_t offset,
                       struct ct_error *error)
{
    size_t used;
    if (!ct_frames_split(frame, CT_FRAME_SIZE, &lister->current_id, &lister->split, &used))
        return ct_fail_memory(error);
    if (used == 0) {
        end_sources(lister);
        ct_writef(lister->writer, "\tIdx:%llu;\tBarrier frame: trace was lost here\n",
                  (unsigned long long)offset);
    }
    bool done = true;
    for (unsigned id = 0; done && (id = ct_sources_next(&lister->split, id)) < CT_TRACE_IDS; id++)
        done = feed(lister, lister->stream->unit_by_id[id], lister->split.by_id[id].bytes,
                    lister->split.by_id[id].size, offset, error);
    ct_sources_empty(&lister->split);
    return done;
}

static bool take_part(struct ct_packet_lister *lister, const uint8_t *bytes, size_t size,
                      struct ct_error *error)
{
    uint8_t frames[2 * CT_FRAME_SIZE];
    switch (lister->stream->framing) {
    case CT_FRAMING_RAW:
        return feed(lister, lister->stream->raw_unit, bytes, size, lister->offset, error);
    case CT_FRAMING_FRAMES:
        return size < CT_FRAME_SIZE || take_frame(lister, bytes, lister->offset, error);
    default:
        for (size_t i = 0; i < size; i++)
            if (ct_port_frames(&lister->port, bytes + i, 1, frames) &&
                !take_frame(lister, frames, lister->offset + i + 1 - CT_FRAME_SIZE, error))
                return false;
        return true;
    }
}

bool ct_packet_lister_take(struct ct_packet_lister *lister, const uint8_t *bytes, size_t size, bool last,
                           struct ct_error *error)
{
    for (size_t at = 0; at < size; at += CT_FRAME_SIZE, lister->offset += CT_FRAME_SIZE)
        if (!take_part(lister, bytes + at, CT_MIN(size - at, CT_FRAME_SIZE), error))
            return false;
    if (last)
        end_sources(lister);
    return true;
}

void ct_packet_lister_start(struct ct_packet_lister *lister, const struct ct_stream *stream)
{
    lister->stream = stream;
    lister->offset = 0;
    lister->current_id = CT_UNKNOWN_SOURCE;
    lister->port = (struct ct_port){0};
}

struct ct_packet_lister *ct_packet_lister_create(struct ct_writer *writer,
                                                 const struct ct_trace_layout *layout, struct ct_error *error)
{
    struct ct_packet_lister *lister = calloc(1, sizeof *lister);
    if (!lister) {
        ct_fail_memory(error);
        return NULL;
    }
    lister->writer = writer;
    lister->layout = layout;
    return lister;
}

void ct_packet_lister_destroy(struct ct_packet_lister *lister)
{
    if (!lister)
        return;
    for (size_t id = 0; id < CT_TRACE_IDS; id++)
        ct_legacy_destroy(lister->sources[id].legacy);
    ct_sources_free(&lister->split);
    free(lister);
}
