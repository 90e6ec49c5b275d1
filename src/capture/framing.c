#include "capture/framing.h"

#include "base/cursor.h"

enum { FULL_SYNC = 0x7fffffff, HALF_SYNC = 0x7fff, TRIGGER_ID = 0x7d, FLUSH_ID = 0x7b, ENOUGH_IDS = 32 };

static bool is_sync_frame(const uint8_t *frame)
{
    uint64_t two_syncs = (uint64_t)FULL_SYNC << 32 | FULL_SYNC;
    return ct_load(frame, 8) == two_syncs && ct_load(frame + 8, 8) == two_syncs;
}

/* Steps *AT past the next byte that changes the trace ID, and returns the ID; -1 at the end. */
static int next_id(const uint8_t *bytes, size_t size, size_t *at)
{
    while (*at < size - size % CT_FRAME_SIZE) {
        const uint8_t *byte = bytes + *at;
        bool is_sync = *at % CT_FRAME_SIZE == 0 && is_sync_frame(byte);
        *at += is_sync ? CT_FRAME_SIZE : 2;
        if (!is_sync && *byte & 1)
            return *byte >> 1;
    }
    return -1;
}

/* Read as frames, raw trace names arbitrary IDs in half of its even bytes. */
bool ct_looks_framed(const struct ct_stream *stream, const uint8_t *bytes, size_t size)
{
    size_t at = 0, known = 0, unknown = 0;
    for (int id; known + unknown < ENOUGH_IDS && (id = next_id(bytes, size, &at)) >= 0;) {
        if (stream->unit_by_id[id] != CT_NO_UNIT)
            known++;
        else
            unknown += id != 0 && id != TRIGGER_ID && id != FLUSH_ID;
    }
    return known > 2 * unknown;
}

void ct_gather_ids(const uint8_t *bytes, size_t size, struct ct_id_set *ids)
{
    size_t at = 0;
    for (int id; (id = next_id(bytes, size, &at)) >= 0;)
        if (ct_is_trace_id((uint64_t)id))
            ids->bits[id / 64] |= UINT64_C(1) << id % 64;
}

/* A sync word would name the reserved ID 0x7f, so frames never hold one by chance. */
bool ct_looks_like_tpiu(const uint8_t *bytes, size_t size)
{
    for (size_t frame = 0; frame + CT_FRAME_SIZE + 3 <= size; frame += CT_FRAME_SIZE)
        for (size_t at = frame; at < frame + CT_FRAME_SIZE && !is_sync_frame(bytes + frame); at++)
            if (ct_load(bytes + at, 4) == FULL_SYNC)
                return true;
    return false;
}

/* Whole frames lie between any two sync words, once everything that is not trace is left out. */
static size_t misplaced_syncs(const uint8_t *bytes, size_t size, size_t trailer)
{
    size_t misplaced = 0, data = 0;
    for (size_t at = 0; at + 4 <= size; at += 2) {
        if (at % CT_PROBE_BLOCK >= CT_PROBE_BLOCK - trailer)
            continue;
        if (ct_load(bytes + at, 4) == FULL_SYNC) {
            misplaced += data % CT_FRAME_SIZE != 0;
            data = 0;
        } else if (ct_load(bytes + at, 2) != HALF_SYNC) {
            data += 2;
        }
    }
    return misplaced;
}

bool ct_has_probe_trailers(const uint8_t *bytes, size_t size)
{
    return misplaced_syncs(bytes, size, CT_PROBE_TRAILER) <= misplaced_syncs(bytes, size, 0);
}
