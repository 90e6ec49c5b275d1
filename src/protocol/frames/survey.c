#include "protocol/frames/survey.h"

#include "capture/framing.h"
#include "protocol/async.h"
#include "protocol/frames/frames.h"

#include <stdio.h>

enum { SAMPLE_SIZE = 1 << 20, ALIGNING_SIZE = 1 << 16 };

/* What some bytes hold, read as frames. */
struct contents {
    enum ct_framing framing;
    size_t offset;        /* of the first frame */
    size_t size, strays;  /* bytes; the second are those that no formatter writes */
    struct ct_id_set ids; /* that have bytes */
    struct ct_id_set synced;
};

/* Padding is zeros, reserved IDs have no bytes, and an ID at a frame's end has no byte to be delayed by. */
static bool read_frames(const uint8_t *frames, size_t size, size_t async_size, struct contents *contents)
{
    enum { FLUSH = 0x7b, TRIGGER = 0x7d };
    struct ct_sources sources = {0};
    uint8_t current = CT_UNKNOWN_SOURCE;
    bool done = true;
    *contents = (struct contents){CT_FRAMING_FRAMES, .size = size};
    for (size_t at = 0, used = 0; done && at + CT_FRAME_SIZE <= size; at += used + CT_FRAME_SIZE)
        done = ct_frames_split(frames + at, size - at, &current, &sources, &used);
    for (size_t end = CT_FRAME_SIZE; end <= size; end += CT_FRAME_SIZE)
        contents->strays += frames[end - 2] & frames[end - 1] >> 7 & 1;
    for (unsigned id = 0; (id = ct_sources_next(&sources, id)) < CT_TRACE_IDS; id++) {
        const struct ct_source_bytes *source = &sources.by_id[id];
        bool is_synced = ct_find_async(source->bytes, source->size, async_size) < source->size;
        contents->ids.bits[id / 64] |= (uint64_t)ct_is_trace_id(id) << id % 64;
        contents->synced.bits[id / 64] |= (uint64_t)(ct_is_trace_id(id) && is_synced) << id % 64;
        if (!ct_is_trace_id(id) && id != FLUSH && id != TRIGGER && id != CT_UNKNOWN_SOURCE)
            for (size_t i = 0; i < source->size; i++)
                contents->strays += source->bytes[i] != 0;
    }
    ct_sources_free(&sources);
    return done;
}

static size_t disorder(const struct contents *contents)
{
    return contents->strays + (size_t)ct_id_count(contents->ids);
}

/* A serial port has no sync words, and may be listened to from the middle of a frame. Of starts that fit
 * equally it takes the one where most frames begin with an ID, as formatters like them to. */
static bool find_first_frame(const uint8_t *bytes, size_t size, size_t async_size, size_t *first)
{
    size_t at_start = 0, least = SIZE_MAX, most_ids = 0;
    *first = 0;
    for (size_t offset = 0; offset < CT_FRAME_SIZE && offset + CT_FRAME_SIZE <= size; offset++) {
        struct contents contents;
        if (!read_frames(bytes + offset, size - offset, async_size, &contents))
            return false;
        size_t ids = 0, cost = ct_id_count(contents.synced) ? disorder(&contents) : SIZE_MAX / 4;
        for (size_t at = offset; at < size; at += CT_FRAME_SIZE)
            ids += bytes[at] & 1;
        at_start = offset ? at_start : disorder(&contents);
        if (cost < least || (cost == least && ids > most_ids)) {
            least = cost;
            most_ids = ids;
            *first = offset;
        }
    }
    *first = *first && 2 * least < at_start ? *first : 0;
    return true;
}

/* BYTES has a frame's room before it, and is spoilt. */
static bool survey(uint8_t *bytes, size_t size, size_t async_size, struct contents *contents)
{
    if (ct_looks_like_tpiu(bytes, size)) {
        uint8_t *frames = bytes - CT_FRAME_SIZE;
        bool done = read_frames(frames, ct_port_frames(&(struct ct_port){0}, bytes, size, frames), async_size,
                                contents);
        contents->framing = CT_FRAMING_TPIU;
        return done;
    }
    size_t offset;
    bool done = find_first_frame(bytes, CT_MIN(size, ALIGNING_SIZE), async_size, &offset) &&
                read_frames(bytes + offset, size - offset, async_size, contents);
    contents->offset = offset;
    return done;
}

/* Read as frames, unframed trace names arbitrary IDs in half of its even bytes. */
static bool looks_framed(const struct contents *contents)
{
    return ct_id_count(contents->synced) && contents->strays <= contents->size / 64 &&
           (size_t)ct_id_count(contents->ids) <= CT_MIN(2 + contents->size / 256, 40);
}

struct description {
    char text[512];
};

static struct description describe(const struct contents *contents)
{
    struct description out = {
        "no frames with a sync point of this protocol, so it may need `raw.framing` raw"};
    if (!looks_framed(contents))
        return out;
    int length = snprintf(out.text, sizeof out.text, "`raw.framing` %s, with trace ID",
                          contents->framing == CT_FRAMING_TPIU ? "tpiu" : "frames");
    const char *separator = " ";
    for (uint8_t id = 0; id < CT_TRACE_IDS && length < (int)sizeof out.text - 32; id++) {
        if (!ct_has_id(contents->ids, id))
            continue;
        length += snprintf(out.text + length, sizeof out.text - (size_t)length, "%s%#x%s", separator, id,
                           ct_has_id(contents->synced, id) ? "" : " (no sync point)");
        separator = ", ";
    }
    return out;
}

static bool fit_frames(struct ct_capture *capture, const struct contents *contents,
                       struct ct_notices *notices, struct ct_error *error)
{
    struct ct_trace_layout *layout = &capture->layout;
    struct ct_trace_unit *unit = layout->units.items;
    struct ct_stream *stream = layout->streams.items;
    const char *name = unit->protocol < CT_PROTOCOL_ETM4 ? "ETMTRACEIDR" : "TRCTRACEIDR";
    if (!ct_is_trace_id(unit->trace_id) && (ct_id_count(contents->synced) != 1 || !looks_framed(contents)))
        return ct_fail(error, CT_ERROR_USAGE, "%s holds %s; add the unit's %s to `raw.registers`",
                       capture->path, describe(contents).text, name);
    stream->unit_by_id[unit->trace_id] = stream->raw_unit = CT_NO_UNIT;
    for (uint8_t id = 0; !ct_is_trace_id(unit->trace_id); id++)
        unit->trace_id = ct_has_id(contents->synced, id) ? id : 0;
    stream->unit_by_id[unit->trace_id] = 0;
    if (contents->framing == CT_FRAMING_FRAMES) {
        stream->framing = CT_FRAMING_FRAMES;
        layout->buffers.items->file_offset += contents->offset;
        layout->buffers.items->size -= contents->offset;
        layout->trace_bytes -= contents->offset;
    }
    if (!ct_has_id(contents->synced, unit->trace_id) || stream->framing != contents->framing)
        ct_notice(notices, CT_NOTICE_REMARK, "check `raw.framing` and %s, which is %#x: %s holds %s", name,
                  unit->trace_id, capture->path, describe(contents).text);
    else if (ct_id_count(contents->ids) > 1 && looks_framed(contents))
        ct_notice(notices, CT_NOTICE_REMARK, "only trace ID %#x is decoded; %s holds %s", unit->trace_id,
                  capture->path, describe(contents).text);
    return true;
}

bool ct_survey_buffer(struct ct_capture *capture, const struct ct_raw_options *options,
                      struct ct_notices *notices, struct ct_error *error)
{
    enum { ETM3_ASYNC_SIZE = 6, ETM4_ASYNC_SIZE = 12 };
    struct ct_trace_layout *layout = &capture->layout;
    if (capture->container != CT_CONTAINER_RAW || !layout->buffers.count ||
        layout->units.items->protocol > CT_PROTOCOL_ETE)
        return true;
    size_t size = (size_t)CT_MIN(layout->buffers.items->size, SAMPLE_SIZE);
    size_t async_size = layout->units.items->protocol < CT_PROTOCOL_ETM4 ? ETM3_ASYNC_SIZE : ETM4_ASYNC_SIZE;
    uint8_t *room = malloc(CT_FRAME_SIZE + size);
    if (!room)
        return ct_fail_memory(error);
    struct contents contents = {0};
    bool done = ct_buffer_read(capture, layout->buffers.items, 0, room + CT_FRAME_SIZE, size, error) &&
                (survey(room + CT_FRAME_SIZE, size, async_size, &contents) || ct_fail_memory(error));
    free(room);
    struct ct_stream *stream = layout->streams.items;
    if (done && options->core && !options->framing && looks_framed(&contents))
        stream->framing = contents.framing;
    if (done && stream->framing == CT_FRAMING_RAW && looks_framed(&contents))
        ct_notice(notices, CT_NOTICE_REMARK, "%s is read as unframed, but seems to hold %s", capture->path,
                  describe(&contents).text);
    return done && (stream->framing == CT_FRAMING_RAW || fit_frames(capture, &contents, notices, error));
}
