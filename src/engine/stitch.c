/* Joins a piece to the ones before it. A lane's decoder runs up to where a thread began ahead of it, and that
 * thread's work is used only if both had the same state there. So no result depends on who decoded what. */
#include "engine/pipeline.h"

struct seam {
    struct ct_pipeline *pipeline;
    struct ct_feed *feed;
    struct ct_piece *piece;
    struct ct_error *error;
};

static struct ct_lane *find_lane(const struct seam *seam, unsigned id)
{
    struct ct_pipeline *pipeline = seam->pipeline;
    uint64_t key = (uint64_t)seam->piece->buffer->stream << 8 | id;
    struct ct_lane *lane = NULL;
    const void *entry = ct_table_find(&pipeline->lane_by_source, &key);
    if (entry)
        return pipeline->lanes.items[ct_table_index(&pipeline->lane_by_source, entry)];
    if (!CT_RESERVE(pipeline->lanes, 1) || !(lane = malloc(sizeof *lane)) ||
        !ct_table_add(&pipeline->lane_by_source, &key, NULL)) {
        free(lane);
        return NULL;
    }
    *lane =
        (struct ct_lane){.number = (uint32_t)pipeline->lanes.count, .id = (uint8_t)id, .feed = seam->feed};
    return pipeline->lanes.items[pipeline->lanes.count++] = lane;
}

static struct ct_chunk *spare_chunk(struct ct_pipeline *pipeline)
{
    struct ct_chunk *chunk = pipeline->spare_chunks;
    if (chunk)
        pipeline->spare_chunks = chunk->next;
    return chunk;
}

static bool append_chunk(const struct seam *seam, struct ct_lane *lane, struct ct_chunk *chunk)
{
    chunk->next = NULL;
    chunk->buffer = seam->piece->buffer;
    chunk->number = seam->pipeline->chunk_count++;
    chunk->position = seam->feed->bytes_delivered;
    bool was_empty = !lane->first;
    *(was_empty ? &lane->first : &lane->last->next) = chunk;
    lane->last = chunk;
    return !was_empty || CT_PUSH(seam->pipeline->woken, lane) || ct_fail_memory(seam->error);
}

/* A decoder of the lane's left-over bytes and then the piece's, which writes into a new chunk. */
static bool open_decoder(const struct seam *seam, struct ct_lane *lane, struct ct_recorder *recorder,
                         struct ct_etm4 *decoder)
{
    struct ct_pipeline *pipeline = seam->pipeline;
    struct ct_source_bytes *source = ct_sources_reserve(&seam->piece->sources, lane->id, 0);
    struct ct_chunk *chunk = source ? spare_chunk(pipeline) : NULL;
    if (!source || (!chunk && !(chunk = calloc(1, sizeof *chunk))))
        return ct_fail_memory(seam->error);
    *decoder = ct_piece_decoder(&pipeline->decoding, pipeline->workers, seam->piece, lane->id, &lane->etm4,
                                &chunk->track, recorder);
    decoder->bytes = memcpy(source->bytes - lane->left_over_size, lane->left_over, lane->left_over_size);
    decoder->size += lane->left_over_size;
    return append_chunk(seam, lane, chunk);
}

static struct ct_lead *find_lead(const struct ct_piece *piece, unsigned id)
{
    for (size_t i = 0; i < piece->lead_count; i++)
        if (piece->leads.items[i].id == id)
            return &piece->leads.items[i];
    return NULL;
}

static bool continue_etm4(const struct seam *seam, struct ct_lane *lane, const struct ct_etm4 *decoder)
{
    struct ct_lead *lead = find_lead(seam->piece, lane->id);
    size_t at = lead ? ct_etm4_decode(decoder, 0, lane->left_over_size + lead->start) : 0;
    if (lead && at == lane->left_over_size + lead->start &&
        ct_etm4_states_agree(&lane->etm4, &lead->before)) {
        struct ct_chunk *chunk = lead->chunk;
        lead->chunk = spare_chunk(seam->pipeline);
        at = lane->left_over_size + lead->end;
        decoder->recorder->failed |= !ct_etm4_copy(&lane->etm4, &lead->after);
        if (!append_chunk(seam, lane, chunk))
            return false;
    } else {
        at = ct_etm4_decode(decoder, at, decoder->size - CT_MIN(decoder->size, CT_ETM4_LOOKAHEAD));
    }
    lane->left_over_size = (uint8_t)CT_MIN(decoder->size - at, sizeof lane->left_over);
    memcpy(lane->left_over, decoder->bytes + at, lane->left_over_size);
    return true;
}

static bool continue_lane(const struct seam *seam, unsigned id)
{
    struct ct_lane *lane = find_lane(seam, id);
    if (!lane || (!lane->in_buffer && !CT_PUSH(seam->feed->open_lanes, lane)))
        return ct_fail_memory(seam->error);
    lane->in_buffer = true;
    struct ct_recorder recorder;
    struct ct_etm4 decoder;
    if (!open_decoder(seam, lane, &recorder, &decoder))
        return false;
    if (recorder.unit->protocol >= CT_PROTOCOL_ETM4) {
        if (!continue_etm4(seam, lane, &decoder))
            return false;
    } else if ((!lane->legacy && !(lane->legacy = ct_legacy_create(recorder.unit, seam->error))) ||
               !ct_legacy_decode(lane->legacy, &recorder, decoder.bytes, decoder.size, false, seam->error)) {
        return false;
    }
    return !recorder.failed || ct_fail_memory(seam->error);
}

static bool continue_lanes(const struct seam *seam)
{
    struct ct_pipeline *pipeline = seam->pipeline;
    struct ct_sources *sources = &seam->piece->sources;
    /* A snapshot says what its other sources are. In a recording they are CPUs whose IDs were lost. */
    bool knows_all = pipeline->decoding.settings.capture->container == CT_CONTAINER_SNAPSHOT;
    for (unsigned id = 0; (id = ct_sources_next(sources, id)) < CT_TRACE_IDS; id++) {
        if (ct_unit_of_source(&pipeline->decoding, seam->piece->buffer, id)) {
            if (!continue_lane(seam, id))
                return false;
        } else if (id == CT_UNKNOWN_SOURCE || (!knows_all && id && id < CT_FIRST_RESERVED_SOURCE)) {
            pipeline->undecoded_bytes += ct_count_unpadded(sources->by_id[id].bytes, sources->by_id[id].size);
        }
    }
    ct_sources_empty(sources);
    return true;
}

/* At the buffer's end, or else at a barrier. */
static bool stop_lane(const struct seam *seam, struct ct_lane *lane, bool at_end)
{
    struct ct_recorder recorder;
    struct ct_etm4 decoder;
    if (!open_decoder(seam, lane, &recorder, &decoder))
        return false;
    if (lane->legacy && !ct_legacy_decode(lane->legacy, &recorder, decoder.bytes, 0, true, seam->error))
        return false;
    if (!lane->legacy) {
        ct_etm4_decode(&decoder, 0, decoder.size);
        ct_etm4_discard(&decoder);
    }
    lane->left_over_size = 0;
    if (!at_end || seam->piece->buffer->lost_after)
        ct_note_gap(&recorder, CT_GAP_LOST, 0);
    ct_etm4_interrupt(&decoder);
    if (at_end) {
        ct_note_end(&recorder);
        ct_etm4_reset(&lane->etm4);
        lane->in_buffer = false;
    }
    return !recorder.failed || ct_fail_memory(seam->error);
}

static bool stop_lanes(const struct seam *seam, bool at_end)
{
    struct ct_feed *feed = seam->feed;
    CT_EACH (lane, feed->open_lanes)
        if (!stop_lane(seam, *lane, at_end))
            return false;
    if (at_end)
        feed->open_lanes.count = 0;
    feed->id = CT_UNKNOWN_SOURCE;
    return true;
}

static bool deliver_frames(const struct seam *seam, bool from_port)
{
    struct ct_feed *feed = seam->feed;
    uint8_t *room = seam->pipeline->workers->frames.items;
    const uint8_t *frames = room + CT_FRAME_SIZE;
    size_t size = seam->piece->size;
    if (from_port) {
        size = ct_port_frames(&feed->port, frames, size, room);
        frames = room;
    }
    seam->pipeline->undecoded_bytes +=
        ct_count_unpadded(frames + size - size % CT_FRAME_SIZE, size % CT_FRAME_SIZE);
    for (size_t at = 0, used; at + CT_FRAME_SIZE <= size; at += CT_FRAME_SIZE) {
        if (!ct_frames_split(frames + at, size - at, &feed->id, &seam->piece->sources, &used))
            return ct_fail_memory(seam->error);
        at += used;
        if (!continue_lanes(seam) || (at + CT_FRAME_SIZE <= size && !stop_lanes(seam, false)))
            return false;
    }
    return true;
}

static bool deliver_bytes(const struct seam *seam)
{
    struct ct_pipeline *pipeline = seam->pipeline;
    struct ct_piece *piece = seam->piece;
    if (piece->is_split && piece->first_id == seam->feed->id) {
        seam->feed->id = piece->last_id;
        return continue_lanes(seam);
    }
    piece->lead_count = 0;
    if (!ct_piece_read(&pipeline->decoding, pipeline->workers, piece, seam->error))
        return false;
    enum ct_framing framing =
        pipeline->decoding.settings.capture->layout.streams.items[piece->buffer->stream].framing;
    return framing == CT_FRAMING_RAW ? continue_lanes(seam)
                                     : deliver_frames(seam, framing == CT_FRAMING_TPIU);
}

bool ct_piece_deliver(struct ct_pipeline *pipeline, struct ct_feed *feed, struct ct_piece *piece,
                      struct ct_error *error)
{
    struct seam seam = {pipeline, feed, piece, error};
    if (!piece->offset) {
        feed->id = CT_UNKNOWN_SOURCE;
        feed->port = (struct ct_port){0};
    }
    return deliver_bytes(&seam) && (!ct_piece_is_last(piece) || stop_lanes(&seam, true));
}
