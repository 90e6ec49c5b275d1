/* The packets of a trace buffer in order. Each has its offset in the buffer, or that of the frame where it
 * starts. */
#include "base/text.h"
#include "format/describe/packets.h"
#include "protocol/async.h"
#include "protocol/frames/frames.h"

enum { WINDOW = 4 * CT_PACKET_MAX_SIZE };

/* What packets are compressed against. */
union history {
    struct ct_packet_history etm4;
    struct ct_etm3_history etm3;
};

struct listed {
    enum { WHOLE, BAD, INCOMPLETE, PADDING } kind;
    size_t size;
    union history history; /* before it, and then after it */
    char text[CT_PACKET_TEXT_SIZE];
};

struct source;

/* How one protocol's packets are read. */
struct grammar {
    void (*start)(struct source *source, const struct ct_trace_unit *unit);
    void (*read)(const struct source *source, const uint8_t *bytes, size_t size, struct listed *listed);
    size_t async_size;
    const char *padding, *not_synced;
};

/* One trace ID's bytes that are not yet whole packets. */
struct source {
    struct ct_writer *writer;
    const struct ct_trace_unit *unit; /* NULL until it has had bytes in this buffer */
    const struct grammar *grammar;
    union {
        struct ct_packet_format etm4;
        struct ct_etm3_format etm3;
    } format;
    union history history;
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

static void start_etm4(struct source *source, const struct ct_trace_unit *unit)
{
    ct_packet_format_init(&source->format.etm4, unit);
}

static void read_etm4(const struct source *source, const uint8_t *bytes, size_t size, struct listed *listed)
{
    struct ct_packet packet;
    ct_packet_read(&source->format.etm4, &listed->history.etm4, bytes, size, &packet);
    listed->kind = packet.kind == CT_PACKET_BAD          ? BAD
                   : packet.kind == CT_PACKET_INCOMPLETE ? INCOMPLETE
                   : packet.kind == CT_PACKET_PADDING    ? PADDING
                                                         : WHOLE;
    listed->size = packet.size;
    *ct_put_packet(listed->text, *bytes, &packet) = '\0';
}

static void start_etm3(struct source *source, const struct ct_trace_unit *unit)
{
    ct_etm3_format_init(&source->format.etm3, unit);
}

static void read_etm3(const struct source *source, const uint8_t *bytes, size_t size, struct listed *listed)
{
    struct ct_etm3_packet packet;
    ct_etm3_read(&source->format.etm3, &listed->history.etm3, bytes, size, &packet);
    listed->kind = packet.kind == CT_ETM3_BAD          ? BAD
                   : packet.kind == CT_ETM3_INCOMPLETE ? INCOMPLETE
                   : packet.kind == CT_ETM3_PADDING    ? PADDING
                                                       : WHOLE;
    listed->size = packet.size;
    *ct_put_etm3_packet(listed->text, &source->format.etm3, *bytes, &packet) = '\0';
}

static const struct grammar etm4 = {start_etm4, read_etm4, CT_ASYNC_SIZE, "I_PADDING : ", "I_NOT_SYNC : "};
static const struct grammar etm3 = {start_etm3, read_etm3, CT_ETM3_ASYNC_SIZE, "PADDING : ", "NOTSYNC : "};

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
                            source->is_synced ? source->grammar->padding : source->grammar->not_synced);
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
        size_t async_size = source->grammar->async_size, start = ct_find_async(bytes, left, async_size);
        if (start > 0)
            return skip(source, at, start < left || last ? start : left - CT_MIN(left, async_size - 1));
        end_skipping(source);
        source->is_synced = true;
    }
    struct listed packet = {.history = source->history};
    source->grammar->read(source, bytes, left, &packet);
    bool may_go_on = packet.kind == PADDING ? packet.size == left : packet.kind != WHOLE;
    if (may_go_on && !last && left < CT_PACKET_MAX_SIZE)
        return 0;
    if (packet.kind == PADDING)
        return skip(source, at, packet.size);
    end_skipping(source);
    source->history = packet.history;
    source->is_synced = packet.kind != BAD;
    char *out = start_line(source, source->offsets[(source->position + at) % WINDOW]);
    source->writer->at = ct_put_text(ct_put_text(out, packet.text), "\n");
    return packet.size;
}

static void list_packets(struct source *source, bool last)
{
    size_t at = 0;
    for (size_t size; at < source->count && (size = list_next(source, at, last));)
        at += size;
    memmove(source->bytes, source->bytes + at, source->count - at);
    source->count -= at;
    source->position += at;
}

static void end_source(struct source *source)
{
    if (!source->unit)
        return;
    list_packets(source, true);
    end_skipping(source);
    *source = (struct source){0};
}

/* Takes up to a frame's worth of bytes. In raw trace each has an offset of its own. */
static void feed(struct ct_packet_lister *lister, int32_t unit, const uint8_t *bytes, size_t size,
                 uint64_t offset)
{
    if (unit == CT_NO_UNIT)
        return;
    const struct ct_trace_unit *described = &lister->layout->units.items[unit];
    struct source *source = &lister->sources[described->trace_id];
    if (!source->unit) {
        *source = (struct source){.writer = lister->writer, .id = described->trace_id};
        source->grammar = described->protocol >= CT_PROTOCOL_ETM4 ? &etm4 : &etm3;
        source->grammar->start(source, described);
        source->unit = described;
    }
    for (size_t i = 0; i < size; i++) {
        source->offsets[(source->position + source->count) % WINDOW] =
            offset + (lister->stream->framing == CT_FRAMING_RAW ? i : 0);
        source->bytes[source->count++] = bytes[i];
    }
    list_packets(source, false);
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
    for (unsigned id = 0; (id = ct_sources_next(&lister->split, id)) < CT_TRACE_IDS; id++)
        feed(lister, lister->stream->unit_by_id[id], lister->split.by_id[id].bytes,
             lister->split.by_id[id].size, offset);
    ct_sources_empty(&lister->split);
    return true;
}

static bool take_part(struct ct_packet_lister *lister, const uint8_t *bytes, size_t size,
                      struct ct_error *error)
{
    uint8_t frames[2 * CT_FRAME_SIZE];
    switch (lister->stream->framing) {
    case CT_FRAMING_RAW:
        feed(lister, lister->stream->raw_unit, bytes, size, lister->offset);
        return true;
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
    ct_sources_free(&lister->split);
    free(lister);
}
