#include "protocol/frames/frames.h"

#include "base/cursor.h"

#define SYNC_WORD 0x7fffffffU
#define BARRIER 0x7fffffff7fffffffULL
#define ID_MARKS 0x0001000100010001ULL /* an even byte with bit 0 set is an ID */

/* Frames are split a batch at a time, so that a source's room is checked only when it becomes current. */
enum { BATCH_SIZE = 2048 };

struct ct_source_bytes *ct_sources_reserve(struct ct_sources *sources, unsigned id, size_t extra)
{
    struct ct_source_bytes *source = &sources->by_id[id];
    if (source->capacity - source->size < extra || !source->bytes) {
        size_t capacity = CT_MAX(source->size + extra, 2 * source->capacity);
        uint8_t *memory =
            realloc(source->bytes ? source->bytes - CT_SOURCE_MARGIN : NULL, capacity + 2 * CT_SOURCE_MARGIN);
        if (!memory)
            return NULL;
        source->bytes = memory + CT_SOURCE_MARGIN;
        source->capacity = capacity;
    }
    sources->present[id / 64] |= 1ULL << id % 64;
    return source;
}

unsigned ct_sources_next(const struct ct_sources *sources, unsigned first)
{
    for (unsigned id = first; id < CT_TRACE_IDS;) {
        uint64_t later = sources->present[id / 64] >> id % 64;
        if (later & 1 && sources->by_id[id].size)
            return id;
        id = later > 1 ? id + 1 + (unsigned)__builtin_ctzll(later >> 1) : (id | 63) + 1;
    }
    return CT_TRACE_IDS;
}

void ct_sources_empty(struct ct_sources *sources)
{
    for (unsigned id = 0; (id = ct_sources_next(sources, id)) < CT_TRACE_IDS;)
        sources->by_id[id].size = 0;
    memset(sources->present, 0, sizeof sources->present);
}

void ct_sources_free(struct ct_sources *sources)
{
    for (unsigned id = 0; id < CT_TRACE_IDS; id++)
        if (sources->by_id[id].bytes)
            free(sources->by_id[id].bytes - CT_SOURCE_MARGIN);
    *sources = (struct ct_sources){0};
}

/* Bit 0 of four halfwords, as four bits. */
static unsigned gather(uint64_t word)
{
    return (unsigned)((word & ID_MARKS) * 0x0000200040008001ULL >> 45 & 15);
}

/* A frame's last byte holds the low bits of its even data bytes. Writes 16 bytes, of which 15 count. */
static void restore_bits(const uint8_t *frame, uint8_t *out)
{
    typedef uint16_t pairs __attribute__((vector_size(CT_FRAME_SIZE)));
    pairs data;
    memcpy(&data, frame, sizeof data);
    data |= (pairs)(((pairs){1, 2, 4, 8, 16, 32, 64, 128} & frame[CT_FRAME_SIZE - 1]) != 0) >> 15;
    memcpy(out, &data, sizeof data);
}

static void append(struct ct_source_bytes *source, const uint8_t *bytes, size_t size)
{
    memcpy(source->bytes + source->size, bytes, CT_FRAME_SIZE);
    source->size += size;
}

/* Splits a frame that holds IDs, and returns the source that it leaves current. */
static struct ct_source_bytes *split_frame(const uint8_t *frame, struct ct_sources *sources,
                                           struct ct_source_bytes *source)
{
    uint64_t low = ct_load(frame, 8), high = ct_load(frame + 8, 8);
    uint8_t data[2 * CT_FRAME_SIZE + 1] = {0};
    restore_bits(frame, data);
    size_t done = 0;
    for (unsigned ids = gather(low) | gather(high) << 4; ids; ids &= ids - 1) {
        unsigned pair = (unsigned)__builtin_ctz(ids), at = 2 * pair;
        /* An ID's own bit in the last byte says that the byte after it is still the old source's. */
        size_t delayed = (frame[15] & 0x7f) >> pair & 1;
        append(source, data + done, at - done);
        source->bytes[source->size] = data[at + 1];
        source->size += delayed;
        done = at + 1 + delayed;
        if (!(source = ct_sources_reserve(sources, frame[at] >> 1, BATCH_SIZE)))
            return NULL;
    }
    append(source, data + done, CT_FRAME_SIZE - 1 - done);
    return source;
}

bool ct_frames_split(const uint8_t *frames, size_t size, uint8_t *id, struct ct_sources *sources,
                     size_t *used)
{
    const uint8_t *at = frames, *end = frames + size - size % CT_FRAME_SIZE;
    while (at < end) {
        struct ct_source_bytes *source = ct_sources_reserve(sources, *id, BATCH_SIZE);
        if (!source)
            return false;
        uint8_t *out = source->bytes + source->size;
        unsigned id_byte = 2U * *id + 1;
        for (const uint8_t *stop = at + CT_MIN(end - at, BATCH_SIZE); at < stop; at += CT_FRAME_SIZE) {
            uint64_t low = ct_load(at, 8), high = ct_load(at + 8, 8);
            unsigned repeats_id = at[0] == id_byte; /* some formatters start every frame so */
            if (!(((low ^ repeats_id) | high) & ID_MARKS)) {
                uint8_t last = out[-1];
                restore_bits(at, out - repeats_id);
                out[-1] = last;
                out += CT_FRAME_SIZE - 1 - repeats_id;
                continue;
            }
            if (low == BARRIER && high == BARRIER) {
                end = at;
                break;
            }
            source->size = (size_t)(out - source->bytes);
            if (!(source = split_frame(at, sources, source)))
                return false;
            out = source->bytes + source->size;
            id_byte = 2 * (unsigned)(source - sources->by_id) + 1;
        }
        source->size = (size_t)(out - source->bytes);
        *id = (uint8_t)(source - sources->by_id);
    }
    *used = (size_t)(at - frames);
    return true;
}

uint8_t ct_frames_last_id(const uint8_t *frames, size_t size)
{
    for (size_t at = size - size % CT_FRAME_SIZE; at; at -= 2)
        if (frames[at - 2] & 1)
            return frames[at - 2] >> 1;
    return CT_UNKNOWN_SOURCE;
}

size_t ct_port_frames(struct ct_port *port, const uint8_t *bytes, size_t size, uint8_t *frames)
{
    size_t written = 0;
    for (size_t i = 0; i < size; i++) {
        port->recent = port->recent >> 8 | (uint32_t)bytes[i] << 24;
        port->frame[port->filled++] = bytes[i];
        if (port->recent == SYNC_WORD || !port->aligned) {
            port->aligned |= port->recent == SYNC_WORD;
            port->filled = 0;
        } else if (port->filled % 2 == 0 && port->frame[port->filled - 2] == 0xff) {
            port->filled = (uint8_t)(port->filled - 2); /* a halfword sync, or the start of a whole one */
        } else if (port->filled == CT_FRAME_SIZE) {
            memcpy(frames + written, port->frame, CT_FRAME_SIZE);
            written += CT_FRAME_SIZE;
            port->filled = 0;
        }
    }
    return written;
}

size_t ct_count_unpadded(const uint8_t *bytes, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += bytes[i] != 0x00 && bytes[i] != 0x70;
    return count;
}
