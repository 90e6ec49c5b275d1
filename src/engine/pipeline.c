#include "engine/pipeline.h"

enum {
    PIECE_SIZE = 256 << 10,
    LEAST_PIECE_SIZE = 16 << 10,
    ALL_FEEDS_SIZE = 4 << 20, /* what a piece of every feed may add up to */
    LEAST_OFFER = 4 << 10,    /* handing over less costs more than decoding it */
};

/* It does not depend on the number of threads, and decides nothing but how untimed sources that share a sink
 * take turns. The tests set it to show that. */
static size_t piece_size(size_t feed_count)
{
    const char *setting = getenv("CORETRAIL_PIECE_BYTES");
    size_t size = setting ? strtoul(setting, NULL, 10) : 0;
    if (!size || size > 64 * PIECE_SIZE)
        size = CT_MAX(CT_MIN(PIECE_SIZE, ALL_FEEDS_SIZE / feed_count), LEAST_PIECE_SIZE);
    return (size + CT_FRAME_SIZE - 1) / CT_FRAME_SIZE * CT_FRAME_SIZE;
}

static void decode_ahead(void *context, struct ct_task *task, unsigned thread)
{
    struct ct_pipeline *pipeline = context;
    ct_piece_decode_ahead(&pipeline->decoding, &pipeline->workers[thread], (struct ct_piece *)task);
}

bool ct_pipeline_open(struct ct_pipeline *pipeline, const struct ct_decode_settings *settings, unsigned jobs,
                      bool by_stream, struct ct_error *error)
{
    const struct ct_trace_layout *layout = &settings->capture->layout;
    size_t feed_count = by_stream ? CT_MAX(layout->streams.count, 1) : 1;
    *pipeline = (struct ct_pipeline){
        .decoding = {*settings, calloc(layout->units.count + 1, sizeof(struct ct_etm4_config)), NULL},
        .workers = calloc(jobs, sizeof *pipeline->workers),
        .jobs = jobs,
        .pool = ct_pool_create(jobs, decode_ahead, pipeline),
        .piece_size = piece_size(feed_count),
        .feeds = {calloc(feed_count, sizeof(struct ct_feed)), 0, feed_count},
        .lane_by_source = CT_TABLE(uint64_t, uint64_t),
    };
    if (!pipeline->decoding.configs || !pipeline->workers || !pipeline->pool || !pipeline->feeds.items)
        return ct_fail_memory(error);
    pipeline->feeds.count = feed_count;
    if (jobs > 1)
        pipeline->bytes_ahead = pipeline->piece_size * CT_MAX(3 * (size_t)jobs / feed_count, 1);
    for (size_t i = 0; i < layout->units.count; i++)
        if (layout->units.items[i].protocol >= CT_PROTOCOL_ETM4 &&
            !ct_etm4_configure(&pipeline->decoding.configs[i], &layout->units.items[i],
                               settings->graph.lenient, error))
            return false;
    return true;
}

static void free_chunks(struct ct_chunk *chunk)
{
    for (struct ct_chunk *next; chunk; chunk = next) {
        next = chunk->next;
        ct_chunk_free(chunk);
    }
}

static void free_pieces(struct ct_piece *piece)
{
    for (struct ct_piece *next; piece; piece = next) {
        next = piece->next;
        ct_piece_free(piece);
    }
}

void ct_pipeline_close(struct ct_pipeline *pipeline)
{
    ct_pool_destroy(pipeline->pool);
    CT_EACH (feed, pipeline->feeds) {
        free_pieces(feed->first);
        free(feed->buffers.items);
        free(feed->open_lanes.items);
    }
    CT_EACH (lane, pipeline->lanes) {
        free_chunks((*lane)->first);
        ct_etm4_free(&(*lane)->etm4);
        if ((*lane)->legacy)
            ct_legacy_destroy((*lane)->legacy);
        free(*lane);
    }
    for (unsigned i = 0; pipeline->workers && i < pipeline->jobs; i++) {
        if (pipeline->workers[i].graph)
            ct_graph_abandon(pipeline->workers[i].graph);
        free(pipeline->workers[i].frames.items);
    }
    free_pieces(pipeline->spare_pieces);
    free_chunks(pipeline->spare_chunks);
    ct_table_clear(&pipeline->lane_by_source);
    free(pipeline->decoding.configs);
    free(pipeline->workers);
    free(pipeline->feeds.items);
    free(pipeline->lanes.items);
    free(pipeline->woken.items);
}

static struct ct_piece *cut_piece(struct ct_pipeline *pipeline, struct ct_feed *feed)
{
    struct ct_piece *piece = pipeline->spare_pieces ? pipeline->spare_pieces : calloc(1, sizeof *piece);
    if (!piece)
        return NULL;
    pipeline->spare_pieces = piece->next;
    piece->next = NULL;
    piece->buffer = feed->buffers.items[feed->next_buffer];
    piece->offset = feed->next_offset;
    piece->size = (size_t)CT_MIN(piece->buffer->size - piece->offset, pipeline->piece_size);
    piece->is_split = false;
    piece->lead_count = 0;
    feed->next_buffer += ct_piece_is_last(piece);
    feed->next_offset = ct_piece_is_last(piece) ? 0 : piece->offset + piece->size;
    *(feed->first ? &feed->last->next : &feed->first) = piece;
    feed->last = piece;
    return piece;
}

/* A small piece costs nearly as much memory as a large one, since pieces are reused. */
static size_t cost_ahead(const struct ct_pipeline *pipeline, const struct ct_piece *piece)
{
    return CT_MAX(piece->size, pipeline->piece_size / 4);
}

bool ct_feed_run_ahead(struct ct_pipeline *pipeline, struct ct_feed *feed, struct ct_error *error)
{
    while (feed->bytes_ahead < pipeline->bytes_ahead && feed->next_buffer < feed->buffers.count) {
        struct ct_piece *later = cut_piece(pipeline, feed);
        if (!later)
            return ct_fail_memory(error);
        feed->bytes_ahead += cost_ahead(pipeline, later);
        if (later->size >= CT_MIN(LEAST_OFFER, pipeline->piece_size))
            ct_pool_offer(pipeline->pool, &later->task);
    }
    return true;
}

bool ct_feed_advance(struct ct_pipeline *pipeline, struct ct_feed *feed, struct ct_error *error)
{
    if (feed->first)
        feed->bytes_ahead -= cost_ahead(pipeline, feed->first);
    else if (!cut_piece(pipeline, feed))
        return ct_fail_memory(error);
    if (!ct_feed_run_ahead(pipeline, feed, error))
        return false;
    struct ct_piece *piece = feed->first;
    ct_pool_collect(pipeline->pool, &piece->task);
    if (!ct_piece_deliver(pipeline, feed, piece, error))
        return false;
    feed->bytes_delivered += piece->size;
    pipeline->bytes_delivered += piece->size;
    feed->first = piece->next;
    piece->next = pipeline->spare_pieces;
    pipeline->spare_pieces = piece;
    return true;
}

void ct_lane_release(struct ct_pipeline *pipeline, struct ct_lane *lane)
{
    struct ct_chunk *chunk = lane->first;
    lane->first = chunk->next;
    ct_track_empty(&chunk->track);
    chunk->next = pipeline->spare_chunks;
    pipeline->spare_chunks = chunk;
}
