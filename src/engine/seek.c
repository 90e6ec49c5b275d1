#include "engine/seek.h"

enum {
    PROBE_SIZE = 16 << 10, /* several syncs, as Linux sets them */
    /* Chunks that are kept around a span of time. They cover sources that reach a shared sink out of order,
     * and show the calls that were made shortly before. */
    MARGIN = 8,
};

struct seeking {
    struct ct_itinerary *itinerary;
    const struct ct_need *need;
    const struct ct_decoding *decoding;
    size_t chunk_size;
    struct ct_load *load;
    bool failed;
};

/* The start of a chunk, or the end of the last buffer. */
struct spot {
    size_t buffer;
    uint64_t offset;
    uint64_t before; /* bytes in all */
};

/* The first that is at or after the byte WANTED. */
static struct spot spot_from(const struct seeking *seeking, uint64_t wanted)
{
    const struct ct_itinerary *itinerary = seeking->itinerary;
    struct spot spot = {0};
    for (; spot.buffer < itinerary->buffers.count; spot.buffer++) {
        uint64_t size = itinerary->buffers.items[spot.buffer]->size;
        uint64_t chunks =
            (wanted - CT_MIN(wanted, spot.before) + seeking->chunk_size - 1) / seeking->chunk_size;
        if (chunks * seeking->chunk_size < size) {
            spot.before += spot.offset = chunks * seeking->chunk_size;
            break;
        }
        spot.before += size;
    }
    return spot;
}

/* Leaves a guess in the load for each source that has a sync there. */
static void probe(struct seeking *seeking, struct spot spot, size_t size)
{
    const struct ct_buffer *buffer = seeking->itinerary->buffers.items[spot.buffer];
    struct ct_chunk chunk = {buffer, spot.offset, (size_t)CT_MIN(size, buffer->size - spot.offset), false,
                             true};
    ct_load_empty(seeking->load);
    seeking->failed |= !CT_PUSH(seeking->load->chunks, chunk);
    ct_load_decode(&seeking->load->task, 0);
}

struct times {
    uint64_t least, most;
};

/* Around a spot. They rest on the timestamps at two syncs or more, since one may be damaged. */
static struct times times_at(struct seeking *seeking, struct spot spot)
{
    if (spot.buffer == seeking->itinerary->buffers.count)
        return (struct times){UINT64_MAX, UINT64_MAX};
    const struct ct_buffer *buffer = seeking->itinerary->buffers.items[spot.buffer];
    struct times times = {UINT64_MAX, 0};
    if (buffer->size - spot.offset >= PROBE_SIZE) {
        probe(seeking, spot, PROBE_SIZE);
        CT_EACH (guess, seeking->load->guesses) {
            uint64_t first = guess->before.core.time, last = guess->after.core.time;
            times = (struct times){CT_MIN(times.least, CT_MIN(first, last)),
                                   CT_MAX(times.most, CT_MAX(first, last))};
        }
    }
    if (times.most)
        return times;
    return seeking->decoding->settings.times_fit_records && buffer->time
               ? (struct times){buffer->since, buffer->time}
               : (struct times){0, UINT64_MAX};
}

/* With IS_END, a byte that is surely after TIME. Otherwise one that is surely before it, or 0. */
static uint64_t bisect(struct seeking *seeking, uint64_t time, bool is_end)
{
    uint64_t low = 0, high = seeking->itinerary->size;
    while (high - low > seeking->chunk_size) {
        uint64_t middle = low + (high - low) / 2;
        struct times times = times_at(seeking, spot_from(seeking, middle));
        *((is_end ? times.least <= time : times.most < time) ? &low : &high) = middle;
    }
    return is_end ? high : low;
}

/* Decoding from inside a buffer must know the state there. So it starts as far back as it takes for every
 * source to have a sync. Its timestamp must not be too late, since a decoder may believe its first. Or else
 * it holds back what follows until the next sync; so shards, which part at a byte, go back one more. */
static uint64_t find_first_offset(struct seeking *seeking, struct spot spot)
{
    const struct ct_buffer *buffer = seeking->itinerary->buffers.items[spot.buffer];
    uint64_t latest = seeking->itinerary->whole_from;
    unsigned syncs[CT_TRACE_IDS] = {0}, wanted = seeking->need->shard_count ? 2 : 1;
    for (bool lacks_sync = true; spot.offset && lacks_sync;) {
        spot.offset -= seeking->chunk_size;
        probe(seeking, spot, seeking->chunk_size);
        CT_EACH (guess, seeking->load->guesses)
            syncs[guess->after.id] =
                latest && guess->before.core.time > latest ? 0 : syncs[guess->after.id] + 1;
        lacks_sync = false;
        for (unsigned id = 0; id < CT_TRACE_IDS; id++)
            lacks_sync |= syncs[id] < wanted && ct_unit_of_source(seeking->decoding, buffer, id);
    }
    return spot.offset;
}

/* The last of a source's bytes before it falls silent are decoded and timed only when more come, or at the
 * buffer's end. Only where others share its sink can that be long after. */
static struct spot spot_after_silences(const struct seeking *seeking, struct spot spot)
{
    const struct ct_buffer *buffer = spot.offset ? seeking->itinerary->buffers.items[spot.buffer] : NULL;
    return buffer && ct_shares_sink(seeking->decoding, buffer)
               ? spot_from(seeking, spot.before - spot.offset + buffer->size)
               : spot;
}

static void keep(struct seeking *seeking, struct spot first, struct spot end)
{
    struct ct_itinerary *itinerary = seeking->itinerary;
    itinerary->size = end.before - first.before;
    itinerary->has_skipped = first.before;
    itinerary->first_offset = itinerary->size ? find_first_offset(seeking, first) : 0;
    itinerary->own_offset = first.offset;
    itinerary->end_offset = end.offset;
    itinerary->buffers.count = itinerary->size ? end.buffer + (end.offset > 0) - first.buffer : 0;
    memmove(itinerary->buffers.items, itinerary->buffers.items + first.buffer,
            itinerary->buffers.count * sizeof *itinerary->buffers.items);
}

static void narrow(struct seeking *seeking)
{
    const struct ct_need *need = seeking->need;
    uint64_t size = seeking->itinerary->size, share = size / CT_MAX(need->shard_count, 1) + 1;
    uint64_t first = need->shard * share, end = first + share, margin = MARGIN * seeking->chunk_size;
    bool is_timed = seeking->decoding->settings.logs[CT_METER_TIME];
    if (need->last_bytes)
        first = size - CT_MIN(size, need->last_bytes);
    if (need->from && is_timed)
        first = CT_MAX(bisect(seeking, need->from, false), margin) - margin;
    if (need->until && is_timed)
        end = CT_MAX(bisect(seeking, need->until, true), first) + margin;
    struct spot start = spot_from(seeking, first);
    if (start.before && is_timed)
        seeking->itinerary->whole_from = times_at(seeking, start).most;
    /* Lanes are put together from that time on, so it must be known, and be early enough. */
    if (seeking->itinerary->whole_from > (need->from ? need->from : UINT64_MAX - 1)) {
        seeking->itinerary->whole_from = 0;
        start = (struct spot){0};
    }
    struct spot stop = spot_from(seeking, end);
    keep(seeking, start, need->shard_count ? stop : spot_after_silences(seeking, stop));
}

bool ct_seek(struct ct_itinerary *itinerary, const struct ct_need *need, const struct ct_decoding *decoding,
             size_t chunk_size)
{
    if (!itinerary->size || !(need->shard_count || need->from || need->until || need->last_bytes))
        return true;
    struct seeking seeking = {itinerary, need, decoding, chunk_size, calloc(1, sizeof *seeking.load), false};
    if (!seeking.load)
        return false;
    seeking.load->decoding = decoding;
    narrow(&seeking);
    ct_load_free(seeking.load);
    return !seeking.failed;
}
