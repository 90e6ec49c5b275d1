#include "engine/feed.h"

enum {
    CHUNK_SIZE = 128 << 10,
    LEAST_CHUNK_SIZE = 16 << 10,
    ALL_FEEDS_SIZE = 2 << 20, /* what a chunk of every feed may add up to */
    LEAST_COST = 1 << 10,     /* of a chunk, however few its bytes */
};

/* It does not depend on the number of threads, and decides nothing but how untimed sources that share a sink
 * take turns. The tests set it to show that. */
static size_t chunk_size(size_t feed_count)
{
    const char *setting = getenv("CORETRAIL_CHUNK_BYTES");
    size_t size = setting ? strtoul(setting, NULL, 10) : 0;
    if (!size || size > 128 * CHUNK_SIZE)
        size = CT_MAX(CT_MIN(CHUNK_SIZE, ALL_FEEDS_SIZE / feed_count), LEAST_CHUNK_SIZE);
    return (size + CT_FRAME_SIZE - 1) / CT_FRAME_SIZE * CT_FRAME_SIZE;
}

static bool configure_units(struct ct_decoding *decoding, struct ct_error *error)
{
    const struct ct_trace_layout *layout = &decoding->settings.capture->layout;
    for (size_t i = 0; i < layout->units.count; i++) {
        struct ct_unit_decoder *unit = &decoding->units[i];
        unit->methods = ct_decoder_for(&layout->units.items[i]);
        decoding->scratch_size = CT_MAX(decoding->scratch_size, unit->methods->scratch_size);
        if (!(unit->config = calloc(1, unit->methods->config_size)))
            return ct_fail_memory(error);
        if (!unit->methods->configure(unit->config, &layout->units.items[i], error))
            return false;
    }
    return true;
}

bool ct_feeds_open(struct ct_feeds *feeds, const struct ct_decoding *decoding, unsigned jobs, bool by_stream,
                   struct ct_error *error)
{
    const struct ct_trace_layout *layout = &decoding->settings.capture->layout;
    *feeds = (struct ct_feeds){
        .decoding = *decoding,
        .jobs = jobs,
        .pool = ct_pool_create(jobs),
        .by_stream = by_stream,
        .chunk_size = chunk_size(by_stream ? CT_MAX(layout->streams.count, 1) : 1),
        .lane_by_rank = CT_TABLE(uint64_t, uint64_t),
    };
    feeds->decoding.units = calloc(layout->units.count + 1, sizeof *decoding->units);
    feeds->decoding.workers = calloc(jobs, sizeof *decoding->workers);
    if (!ct_code_init(&feeds->code, decoding->settings.lacks_code ? 0 : layout->trace_bytes) ||
        !feeds->decoding.units || !feeds->decoding.workers || !feeds->pool)
        return ct_fail_memory(error);
    for (unsigned i = 0; i < jobs; i++)
        ct_walker_init(&feeds->decoding.workers[i].walker, &feeds->code);
    return true;
}

void ct_feeds_close(struct ct_feeds *feeds)
{
    struct ct_decoding *decoding = &feeds->decoding;
    ct_pool_destroy(feeds->pool);
    CT_EACH (load, feeds->loads)
        ct_load_free(*load);
    CT_EACH (feed, feeds->all) {
        ct_buffer_state_clear(&(*feed)->state);
        free((*feed)->itinerary.buffers.items);
        free(*feed);
    }
    CT_EACH (lane, feeds->lanes)
        free(*lane);
    for (unsigned i = 0; decoding->workers && i < feeds->jobs; i++) {
        ct_walker_clear(&decoding->workers[i].walker);
        ct_sources_free(&decoding->workers[i].sources);
        free(decoding->workers[i].scratch);
        free(decoding->workers[i].frames.items);
    }
    for (size_t i = 0; decoding->units && decoding->units[i].methods; i++)
        free(decoding->units[i].config);
    ct_code_clear(&feeds->code);
    ct_table_clear(&feeds->lane_by_rank);
    free(decoding->units);
    free(decoding->workers);
    free(feeds->all.items);
    free(feeds->lanes.items);
    free(feeds->woken.items);
    free(feeds->loads.items);
}

/* An empty one, which the caller holds. NULL when memory runs out. */
static struct ct_load *take_load(struct ct_feeds *feeds)
{
    struct ct_load *load = feeds->spare_loads;
    if (load)
        feeds->spare_loads = load->next;
    else if (CT_RESERVE(feeds->loads, 1) && (load = calloc(1, sizeof *load)))
        feeds->loads.items[feeds->loads.count++] = load;
    else
        return NULL;
    ct_load_empty(load);
    load->task.run = ct_load_decode;
    load->decoding = &feeds->decoding;
    load->next = NULL;
    load->holders = 1;
    return load;
}

void ct_load_release(struct ct_feeds *feeds, struct ct_load *load)
{
    if (--load->holders)
        return;
    load->next = feeds->spare_loads;
    feeds->spare_loads = load;
}

static struct ct_chunk cut_chunk(const struct ct_feeds *feeds, struct ct_feed *feed)
{
    const struct ct_buffer *buffer = feed->itinerary.buffers.items[feed->next_buffer];
    bool is_first = !feed->next_buffer, is_last = feed->next_buffer + 1 == feed->itinerary.buffers.count;
    uint64_t offset = feed->next_offset,
             end = is_last && feed->itinerary.end_offset ? feed->itinerary.end_offset : buffer->size;
    struct ct_chunk chunk = {buffer, offset, (size_t)CT_MIN(end - offset, feeds->chunk_size),
                             .starts_afresh = offset == (is_first ? feed->itinerary.first_offset : 0),
                             .is_foreign = is_first && offset < feed->itinerary.own_offset};
    feed->next_buffer += offset + chunk.size == end;
    feed->next_offset = offset + chunk.size == end ? 0 : offset + chunk.size;
    return chunk;
}

static bool offer_load(struct ct_feeds *feeds, struct ct_feed *feed)
{
    struct ct_load *load = take_load(feeds);
    if (!load)
        return false;
    size_t cost = 0;
    do {
        if (!CT_RESERVE(load->chunks, 1))
            return false;
        struct ct_chunk chunk = load->chunks.items[load->chunks.count++] = cut_chunk(feeds, feed);
        load->own_size += chunk.is_foreign ? 0 : chunk.size;
        cost += CT_MAX(chunk.size, LEAST_COST);
    } while (!feed->next_offset && feed->next_buffer < feed->itinerary.buffers.count &&
             cost + feed->itinerary.buffers.items[feed->next_buffer]->size <= feeds->chunk_size);
    *(feed->first ? &feed->last->next : &feed->first) = load;
    feed->last = load;
    feed->loads_ahead++;
    ct_pool_offer(feeds->pool, &load->task, false);
    return true;
}

/* Enough to keep all threads busy while the caller is busy with a task of its own. */
static bool run_ahead(struct ct_feeds *feeds, struct ct_feed *feed, struct ct_error *error)
{
    size_t wanted = feeds->jobs > 1 ? (feeds->jobs + 4) / feeds->all.count + 1 : 1;
    while (feed->loads_ahead < wanted && feed->next_buffer < feed->itinerary.buffers.count)
        if (!offer_load(feeds, feed))
            return ct_fail_memory(error);
    return true;
}

/* Makes COUNT feeds with no buffers. */
static bool empty_feeds(struct ct_feeds *feeds, size_t count, struct ct_error *error)
{
    if (!feeds->all.count && !configure_units(&feeds->decoding, error))
        return false;
    while (feeds->all.count < count) {
        struct ct_feed *feed = CT_RESERVE(feeds->all, 1) ? calloc(1, sizeof *feed) : NULL;
        if (!feed)
            return ct_fail_memory(error);
        feeds->all.items[feeds->all.count++] = feed;
    }
    CT_EACH (each, feeds->all) {
        struct ct_feed *feed = *each;
        feed->itinerary = (struct ct_itinerary){.buffers = feed->itinerary.buffers};
        feed->itinerary.buffers.count = feed->next_buffer = 0;
    }
    return true;
}

bool ct_feeds_fill(struct ct_feeds *feeds, const struct ct_need *need, struct ct_error *error)
{
    const struct ct_trace_layout *layout = &feeds->decoding.settings.capture->layout;
    if (!empty_feeds(feeds, feeds->by_stream ? CT_MAX(layout->streams.count, 1) : 1, error))
        return false;
    for (unsigned i = 0; i < feeds->jobs; i++)
        ct_walker_forget_windows(&feeds->decoding.workers[i].walker);
    CT_EACH (buffer, layout->buffers) {
        struct ct_itinerary *itinerary = &feeds->all.items[feeds->by_stream ? buffer->stream : 0]->itinerary;
        itinerary->size += buffer->size;
        if (!CT_PUSH(itinerary->buffers, buffer))
            return ct_fail_memory(error);
    }
    CT_EACH (each, feeds->all) {
        struct ct_feed *feed = *each;
        if (!ct_seek(&feed->itinerary, need, &feeds->decoding, feeds->chunk_size))
            return ct_fail_memory(error);
        feed->next_offset = feed->itinerary.first_offset;
        feeds->bytes_wanted += feed->itinerary.size;
        if (!run_ahead(feeds, feed, error))
            return false;
    }
    return true;
}

bool ct_feeds_fill_with(struct ct_feeds *feeds, const struct ct_buffer *buffer, const uint8_t *payload,
                        struct ct_error *error)
{
    feeds->decoding.payload = payload;
    return ct_feeds_fill_with_part(feeds, buffer, 0, buffer->size, error);
}

bool ct_feeds_fill_with_part(struct ct_feeds *feeds, const struct ct_buffer *buffer, uint64_t first,
                             uint64_t end, struct ct_error *error)
{
    if (!empty_feeds(feeds, 1, error))
        return false;
    struct ct_feed *feed = feeds->all.items[0];
    feed->itinerary.first_offset = feed->next_offset = first;
    feed->itinerary.end_offset = end;
    return (CT_PUSH(feed->itinerary.buffers, buffer) || ct_fail_memory(error)) &&
           run_ahead(feeds, feed, error);
}

static struct ct_lane *lane_of(struct ct_feeds *feeds, struct ct_feed *feed, const struct ct_batch *batch)
{
    uint64_t rank = ((uint64_t)(batch->cpu + 1) << 40 | (uint64_t)batch->id << 32 | batch->stream) + 1;
    const void *entry = ct_table_find(&feeds->lane_by_rank, &rank);
    if (entry)
        return feeds->lanes.items[ct_table_index(&feeds->lane_by_rank, entry)];
    struct ct_lane *lane = CT_RESERVE(feeds->lanes, 1) ? malloc(sizeof *lane) : NULL;
    if (!lane || !ct_table_add(&feeds->lane_by_rank, &rank, NULL)) {
        free(lane);
        return NULL;
    }
    *lane = (struct ct_lane){.number = (uint32_t)feeds->lanes.count, .rank = rank, .feed = feed};
    return feeds->lanes.items[feeds->lanes.count++] = lane;
}

static bool deliver(struct ct_feeds *feeds, struct ct_feed *feed, struct ct_load *load,
                    struct ct_batch *batch)
{
    struct ct_lane *lane = lane_of(feeds, feed, batch);
    if (!lane || (!lane->first && !CT_PUSH(feeds->woken, lane)))
        return false;
    batch->load = load;
    batch->number = feeds->batch_count++;
    batch->position = feed->bytes_delivered;
    *(lane->first ? &lane->last->next : &lane->first) = batch;
    lane->last = batch;
    load->holders++;
    return true;
}

bool ct_feed_advance(struct ct_feeds *feeds, struct ct_feed *feed, struct ct_error *error)
{
    struct ct_load *load = feed->first;
    ct_pool_finish(feeds->pool, &load->task);
    feed->first = load->next;
    feed->loads_ahead--;
    if (!run_ahead(feeds, feed, error) || !ct_load_join(load, &feed->state, error))
        return false;
    for (size_t i = 0, count = load->batches.count; i < count; i++)
        if (!deliver(feeds, feed, load, &load->batches.items[(load->first_batch + i) % count]))
            return ct_fail_memory(error);
    feed->bytes_delivered += load->own_size;
    feeds->bytes_delivered += load->own_size;
    feeds->undecoded_bytes += load->undecoded_bytes;
    feeds->ownerless_bytes += load->ownerless_bytes;
    ct_load_release(feeds, load);
    return true;
}

void ct_lane_release(struct ct_feeds *feeds, struct ct_lane *lane)
{
    struct ct_batch *batch = lane->first;
    lane->first = batch->next;
    ct_load_release(feeds, batch->load);
}
