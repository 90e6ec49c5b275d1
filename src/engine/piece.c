#include "engine/piece.h"

static const struct ct_stream *stream_of(const struct ct_decoding *decoding, const struct ct_buffer *buffer)
{
    return &decoding->settings.capture->layout.streams.items[buffer->stream];
}

const struct ct_trace_unit *ct_unit_of_source(const struct ct_decoding *decoding,
                                              const struct ct_buffer *buffer, unsigned id)
{
    const struct ct_stream *stream = stream_of(decoding, buffer);
    int32_t unit = stream->framing == CT_FRAMING_RAW ? stream->raw_unit : stream->unit_by_id[id];
    return unit == CT_NO_UNIT ? NULL : &decoding->settings.capture->layout.units.items[unit];
}

static bool read_bytes(const struct ct_decoding *decoding, const struct ct_buffer *buffer, uint64_t offset,
                       uint8_t *bytes, size_t size, struct ct_error *error)
{
    if (!decoding->payload)
        return ct_buffer_read(decoding->settings.capture, buffer, offset, bytes, size, error);
    memcpy(bytes, decoding->payload + offset, size);
    return true;
}

bool ct_piece_read(const struct ct_decoding *decoding, struct ct_worker *worker, struct ct_piece *piece,
                   struct ct_error *error)
{
    ct_sources_empty(&piece->sources);
    if (stream_of(decoding, piece->buffer)->framing != CT_FRAMING_RAW) {
        if (!CT_RESERVE(worker->frames, CT_FRAME_SIZE + piece->size))
            return ct_fail_memory(error);
        return read_bytes(decoding, piece->buffer, piece->offset, worker->frames.items + CT_FRAME_SIZE,
                          piece->size, error);
    }
    struct ct_source_bytes *source = ct_sources_reserve(&piece->sources, 0, piece->size);
    if (!source)
        return ct_fail_memory(error);
    source->size = piece->size;
    return read_bytes(decoding, piece->buffer, piece->offset, source->bytes, piece->size, error);
}

struct ct_etm4 ct_piece_decoder(const struct ct_decoding *decoding, struct ct_worker *worker,
                                const struct ct_piece *piece, unsigned id, struct ct_etm4_state *state,
                                struct ct_track *track, struct ct_recorder *recorder)
{
    const struct ct_source_bytes *source = &piece->sources.by_id[id];
    const struct ct_trace_unit *unit = ct_unit_of_source(decoding, piece->buffer, id);
    *recorder = (struct ct_recorder){
        .settings = &decoding->settings,
        .buffer = piece->buffer,
        .unit = unit,
        .core = &state->flow.core,
        .graph = &worker->graph,
        .track = track,
    };
    return (struct ct_etm4){
        .config = &decoding->configs[unit - decoding->settings.capture->layout.units.items],
        .state = state,
        .recorder = recorder,
        .bytes = source->bytes,
        .size = source->size,
    };
}

/* The frames just before the piece most likely name its first source. If they do not, it is the only one. */
static uint8_t guess_first_id(const struct ct_decoding *decoding, const struct ct_piece *piece)
{
    uint8_t frames[1024], id = CT_UNKNOWN_SOURCE;
    size_t size = (size_t)CT_MIN(piece->offset, sizeof frames);
    uint64_t offsets[] = {piece->offset - size, 0};
    struct ct_error ignored;
    for (size_t i = 0; i < CT_LENGTH(offsets) && size && id == CT_UNKNOWN_SOURCE; i++)
        if (read_bytes(decoding, piece->buffer, offsets[i], frames, size, &ignored))
            id = ct_frames_last_id(frames, size);
    return id;
}

static bool split_ahead(const struct ct_decoding *decoding, struct ct_worker *worker, struct ct_piece *piece)
{
    enum ct_framing framing = stream_of(decoding, piece->buffer)->framing;
    struct ct_error ignored;
    piece->first_id = piece->last_id = CT_UNKNOWN_SOURCE;
    if (framing == CT_FRAMING_TPIU || !ct_piece_read(decoding, worker, piece, &ignored))
        return false;
    if (framing == CT_FRAMING_RAW)
        return true;
    size_t used;
    piece->first_id = piece->last_id = guess_first_id(decoding, piece);
    return ct_frames_split(worker->frames.items + CT_FRAME_SIZE, piece->size, &piece->last_id,
                           &piece->sources, &used) &&
           used == piece->size;
}

static bool decode_lead(const struct ct_decoding *decoding, struct ct_worker *worker,
                        const struct ct_piece *piece, struct ct_lead *lead)
{
    struct ct_track *track = &lead->chunk->track;
    struct ct_recorder recorder;
    ct_etm4_reset(&lead->after);
    ct_track_empty(track);
    struct ct_etm4 decoder =
        ct_piece_decoder(decoding, worker, piece, lead->id, &lead->after, track, &recorder);
    size_t stop = decoder.size - CT_MIN(decoder.size, CT_ETM4_LOOKAHEAD);
    lead->start = piece->offset ? ct_etm4_settle(&decoder, stop) : 0;
    if (lead->start >= stop || recorder.failed || !ct_etm4_copy(&lead->before, &lead->after))
        return false;
    ct_track_empty(track);
    decoder = ct_piece_decoder(decoding, worker, piece, lead->id, &lead->after, track, &recorder);
    lead->end = ct_etm4_decode(&decoder, lead->start, stop);
    return !recorder.failed;
}

void ct_piece_decode_ahead(const struct ct_decoding *decoding, struct ct_worker *worker,
                           struct ct_piece *piece)
{
    piece->is_split = split_ahead(decoding, worker, piece);
    for (unsigned id = 0; piece->is_split && (id = ct_sources_next(&piece->sources, id)) < CT_TRACE_IDS;
         id++) {
        const struct ct_trace_unit *unit = ct_unit_of_source(decoding, piece->buffer, id);
        if (!unit || unit->protocol < CT_PROTOCOL_ETM4)
            continue;
        if (piece->lead_count == piece->leads.count && !CT_PUSH(piece->leads, (struct ct_lead){0}))
            return;
        struct ct_lead *lead = &piece->leads.items[piece->lead_count];
        if (!lead->chunk && !(lead->chunk = calloc(1, sizeof *lead->chunk)))
            return;
        lead->id = (uint8_t)id;
        piece->lead_count += decode_lead(decoding, worker, piece, lead);
    }
}

void ct_chunk_free(struct ct_chunk *chunk)
{
    if (chunk)
        ct_track_free(&chunk->track);
    free(chunk);
}

void ct_piece_free(struct ct_piece *piece)
{
    CT_EACH (lead, piece->leads) {
        ct_chunk_free(lead->chunk);
        ct_etm4_free(&lead->before);
        ct_etm4_free(&lead->after);
    }
    free(piece->leads.items);
    ct_sources_free(&piece->sources);
    free(piece);
}
