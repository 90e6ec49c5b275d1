#include "engine/chunk.h"

/* One chunk on one thread. */
struct pass {
    struct ct_load *load;
    const struct ct_chunk *chunk;
    unsigned thread;
    struct ct_worker *worker;
    struct ct_sources *sources;
    struct ct_buffer_state *state;
};

/* A batch being written. */
struct writing {
    struct ct_recorder recorder;
    struct ct_decoder decoder;
    const struct ct_decoder_methods *methods;
    struct ct_batch batch;
};

static void free_source(struct ct_source_state *source)
{
    if (source->own)
        source->decoder->methods->free_state(source->own);
    free(source->own);
}

static void close_sources(struct ct_buffer_state *state)
{
    CT_EACH (source, state->sources)
        free_source(source);
    state->sources.count = 0;
}

void ct_buffer_state_clear(struct ct_buffer_state *state)
{
    close_sources(state);
    free(state->sources.items);
    *state = (struct ct_buffer_state){0};
}

static void drop_guesses(struct ct_load *load)
{
    CT_EACH (guess, load->guesses) {
        free_source(&guess->before);
        free_source(&guess->after);
    }
    load->guesses.count = 0;
}

void ct_load_empty(struct ct_load *load)
{
    drop_guesses(load);
    close_sources(&load->after);
    ct_log_empty(&load->log);
    load->chunks.count = load->summaries.count = load->batches.count = load->first_batch = 0;
    load->own_size = load->undecoded_bytes = load->ownerless_bytes = 0;
    load->failed = load->is_split = false;
}

void ct_load_free(struct ct_load *load)
{
    drop_guesses(load);
    ct_buffer_state_clear(&load->after);
    ct_log_free(&load->log);
    ct_sources_free(&load->sources);
    free(load->chunks.items);
    free(load->summaries.items);
    free(load->batches.items);
    free(load->guesses.items);
    free(load);
}

static const struct ct_stream *stream_of(const struct ct_decoding *decoding, const struct ct_buffer *buffer)
{
    return &decoding->settings.capture->layout.streams.items[buffer->stream];
}

static enum ct_framing framing_of(const struct pass *pass)
{
    return stream_of(pass->load->decoding, pass->chunk->buffer)->framing;
}

const struct ct_trace_unit *ct_unit_of_source(const struct ct_decoding *decoding,
                                              const struct ct_buffer *buffer, unsigned id)
{
    const struct ct_stream *stream = stream_of(decoding, buffer);
    int32_t unit = stream->framing != CT_FRAMING_RAW ? stream->unit_by_id[id]
                   : id                              ? CT_NO_UNIT
                                                     : stream->raw_unit;
    return unit == CT_NO_UNIT ? NULL : &decoding->settings.capture->layout.units.items[unit];
}

bool ct_shares_sink(const struct ct_decoding *decoding, const struct ct_buffer *buffer)
{
    unsigned sources = 0;
    for (unsigned id = 0; id < CT_TRACE_IDS; id++)
        sources += ct_unit_of_source(decoding, buffer, id) != NULL;
    return sources > 1;
}

static bool lack_memory(const struct pass *pass)
{
    return ct_fail_memory(&pass->load->error);
}

static bool read_bytes(const struct pass *pass, uint64_t offset, uint8_t *bytes, size_t size)
{
    const struct ct_decoding *decoding = pass->load->decoding;
    if (!decoding->payload)
        return ct_buffer_read(decoding->settings.capture, pass->chunk->buffer, offset, bytes, size,
                              &pass->load->error);
    memcpy(bytes, decoding->payload + offset, size);
    return true;
}

/* Reads raw trace into the sources, and frames into the worker's array, after room for one more. */
static bool read_chunk(const struct pass *pass)
{
    size_t size = pass->chunk->size;
    ct_sources_empty(pass->sources);
    if (framing_of(pass) != CT_FRAMING_RAW)
        return CT_RESERVE(pass->worker->frames, CT_FRAME_SIZE + size)
                   ? read_bytes(pass, pass->chunk->offset, pass->worker->frames.items + CT_FRAME_SIZE, size)
                   : lack_memory(pass);
    struct ct_source_bytes *source = ct_sources_reserve(pass->sources, 0, size);
    if (!source)
        return lack_memory(pass);
    source->size = size;
    return read_bytes(pass, pass->chunk->offset, source->bytes, size);
}

/* False when memory runs out. */
static bool open_source(const struct pass *pass, unsigned id, struct ct_source_state *source)
{
    const struct ct_decoding *decoding = pass->load->decoding;
    const struct ct_trace_unit *unit = ct_unit_of_source(decoding, pass->chunk->buffer, id);
    const struct ct_unit_decoder *decoder =
        &decoding->units[unit - decoding->settings.capture->layout.units.items];
    *source =
        (struct ct_source_state){unit, decoder, calloc(1, decoder->methods->state_size), .id = (uint8_t)id};
    return source->own;
}

/* The decoder has the source's left-over bytes, and then those of the chunk. */
static bool begin_batch(const struct pass *pass, struct ct_source_state *source, struct writing *writing)
{
    const struct ct_buffer *buffer = pass->chunk->buffer;
    struct ct_worker *worker = pass->worker;
    struct ct_log *log = &pass->load->log;
    struct ct_source_bytes *bytes = ct_sources_reserve(pass->sources, source->id, 0);
    if (!bytes || (!worker->scratch && !(worker->scratch = malloc(pass->load->decoding->scratch_size + 1))))
        return lack_memory(pass);
    writing->methods = source->decoder->methods;
    writing->recorder = (struct ct_recorder){
        &pass->load->decoding->settings, buffer, source->unit, &source->core, &worker->walker, .log = log};
    writing->decoder = (struct ct_decoder){
        source->decoder->config,
        source->own,
        worker->scratch,
        &writing->recorder,
        memcpy(bytes->bytes - source->left_over_size, source->left_over, source->left_over_size),
        bytes->size + source->left_over_size};
    writing->batch = (struct ct_batch){.first = ct_log_end(log),
                                       .first_event = (uint32_t)log->events.count,
                                       .stream = buffer->stream,
                                       .cpu = source->unit ? source->unit->cpu : -1,
                                       .cycles_before = log->cycles,
                                       .time = buffer->time,
                                       .moment = buffer->moment,
                                       .id = source->id,
                                       .is_foreign = pass->chunk->is_foreign,
                                       .is_last_of_stream = buffer->is_last_of_stream};
    return true;
}

static bool summarize(const struct pass *pass, struct ct_batch *batch)
{
    struct ct_load *load = pass->load;
    const struct ct_decoding *decoding = load->decoding;
    batch->first_summary = (uint32_t)load->summaries.count;
    uint32_t step = batch->first.steps;
    for (uint32_t event = batch->first_event; decoding->summarize && event <= batch->end_event; event++) {
        uint32_t end = event < batch->end_event ? load->log.events.items[event].at.steps : batch->end.steps;
        size_t start = load->summaries.count;
        if (step == end)
            continue;
        if (!CT_PUSH(load->summaries, 0) ||
            !decoding->summarize(decoding->summary_context, pass->thread, load->log.steps.items + step,
                                 end - step, &load->summaries))
            return false;
        load->summaries.items[start] = load->summaries.count - start - 1;
        step = end;
    }
    return true;
}

static bool end_batch(const struct pass *pass, struct writing *writing)
{
    struct ct_batch *batch = &writing->batch;
    if (writing->recorder.refusal)
        return ct_fail(&pass->load->error, CT_ERROR_UNSUPPORTED, "%s", writing->recorder.refusal);
    batch->end = ct_log_end(&pass->load->log);
    batch->end_event = (uint32_t)pass->load->log.events.count;
    batch->taken_branches = writing->recorder.taken_branches;
    batch->cycles = writing->recorder.cycles;
    batch->undecoded_bytes = writing->recorder.undecoded_bytes;
    return (!ct_recorder_failed(&writing->recorder) && summarize(pass, batch)) || lack_memory(pass);
}

static bool keep_batch(const struct pass *pass, struct writing *writing)
{
    return end_batch(pass, writing) && (CT_PUSH(pass->load->batches, writing->batch) || lack_memory(pass));
}

/* Unless they are the last, some bytes are left for later, so that no packet is cut. */
static size_t safe_end(const struct writing *writing)
{
    _Static_assert((int)CT_TRIAL_LOOKAHEAD <= (int)CT_SOURCE_MARGIN, "they fit before the next");
    size_t size = writing->decoder.size;
    return size -
           CT_MIN(size, writing->methods->holds_trials ? CT_TRIAL_LOOKAHEAD : (size_t)CT_DECODER_LOOKAHEAD);
}

static void leave_over(struct ct_source_state *source, const struct ct_decoder *decoder, size_t at)
{
    source->left_over_size = (uint16_t)CT_MIN(decoder->size - at, sizeof source->left_over);
    memmove(source->left_over, decoder->bytes + at, source->left_over_size);
}

/* The frames just before the chunk most likely name its first source. If they do not, it is probably the
 * buffer's only one; but where no seam will check that, the search goes on. */
static uint8_t guess_first_id(const struct pass *pass)
{
    const struct ct_chunk *chunk = pass->chunk;
    uint8_t frames[1024], id = CT_UNKNOWN_SOURCE;
    uint64_t end = framing_of(pass) == CT_FRAMING_FRAMES ? chunk->offset : 0;
    bool must_be_sure = end && (chunk->starts_afresh || chunk->is_foreign) &&
                        ct_shares_sink(pass->load->decoding, chunk->buffer);
    while (end && id == CT_UNKNOWN_SOURCE) {
        size_t size = (size_t)CT_MIN(end, sizeof frames);
        if (read_bytes(pass, end -= size, frames, size))
            id = ct_frames_last_id(frames, size);
        end = must_be_sure ? end : CT_MIN(end, sizeof frames);
    }
    return id;
}

static bool split_ahead(const struct pass *pass)
{
    struct ct_load *load = pass->load;
    size_t used;
    load->first_id = load->last_id = guess_first_id(pass);
    if (framing_of(pass) == CT_FRAMING_TPIU || !read_chunk(pass))
        return false;
    return framing_of(pass) == CT_FRAMING_RAW ||
           (ct_frames_split(pass->worker->frames.items + CT_FRAME_SIZE, pass->chunk->size, &load->last_id,
                            pass->sources, &used) &&
            used == pass->chunk->size);
}

/* What it logs while it looks for a sync is in no batch, and so is never read. */
static bool decode_guess(const struct pass *pass, unsigned id, struct ct_guess *guess)
{
    struct writing writing;
    if (!open_source(pass, id, &guess->before) || !open_source(pass, id, &guess->after) ||
        !begin_batch(pass, &guess->after, &writing) || !writing.methods->find_sync)
        return false;
    size_t stop = safe_end(&writing);
    guess->after.core.started = guess->after.core.has_run = true;
    guess->start = writing.methods->find_sync(&writing.decoder, stop);
    guess->before.core = guess->after.core;
    if (guess->start >= stop || !writing.methods->copy_state(guess->before.own, guess->after.own) ||
        !begin_batch(pass, &guess->after, &writing))
        return false;
    leave_over(&guess->after, &writing.decoder,
               writing.methods->decode(&writing.decoder, guess->start, stop));
    bool done = end_batch(pass, &writing);
    guess->batch = writing.batch;
    return done;
}

/* Whatever fails is left for the chunk's turn. */
static void decode_ahead(const struct pass *pass)
{
    struct ct_load *load = pass->load;
    load->is_split = split_ahead(pass);
    for (unsigned id = 0; load->is_split && (id = ct_sources_next(pass->sources, id)) < CT_TRACE_IDS; id++) {
        struct ct_guess guess = {0};
        if (ct_unit_of_source(load->decoding, pass->chunk->buffer, id) &&
            !(decode_guess(pass, id, &guess) && CT_PUSH(load->guesses, guess))) {
            free_source(&guess.before);
            free_source(&guess.after);
        }
    }
}

static struct ct_guess *guess_for(const struct pass *pass, unsigned id)
{
    if (!pass->chunk->starts_afresh)
        CT_EACH (guess, pass->load->guesses)
            if (guess->after.id == id)
                return guess;
    return NULL;
}

/* The source's decoder runs up to where a thread began ahead of it, and that thread's work is used only if
 * both had the same state there. So no result depends on who decoded what. */
static bool continue_source(const struct pass *pass, struct ct_source_state *source)
{
    struct writing writing;
    if (!begin_batch(pass, source, &writing))
        return false;
    const struct ct_decoder *decoder = &writing.decoder;
    struct ct_guess *guess = guess_for(pass, source->id);
    size_t seam = guess ? source->left_over_size + guess->start : 0;
    size_t at = guess ? writing.methods->decode(decoder, 0, seam) : 0;
    if (!guess || at != seam || !ct_core_states_agree(&source->core, &guess->before.core) ||
        !writing.methods->states_agree(source->own, guess->before.own)) {
        leave_over(source, decoder, writing.methods->decode(decoder, at, safe_end(&writing)));
        return keep_batch(pass, &writing);
    }
    struct ct_source_state spent = *source;
    *source = guess->after;
    guess->after = spent;
    return keep_batch(pass, &writing) && (CT_PUSH(pass->load->batches, guess->batch) || lack_memory(pass));
}

/* Takes what is left of a source at the buffer's end, or else at a barrier. */
static bool stop_source(const struct pass *pass, struct ct_source_state *source, bool at_end)
{
    struct writing writing;
    if (!begin_batch(pass, source, &writing))
        return false;
    writing.methods->decode(&writing.decoder, 0, writing.decoder.size);
    writing.methods->flush(&writing.decoder);
    source->left_over_size = 0;
    pass->sources->by_id[source->id].size = 0;
    if (!at_end || pass->chunk->buffer->lost_after)
        ct_note_gap(&writing.recorder, CT_GAP_LOST, 0);
    if (at_end)
        ct_note_end(&writing.recorder);
    return keep_batch(pass, &writing);
}

static struct ct_source_state *source_state(const struct pass *pass, unsigned id)
{
    struct ct_buffer_state *state = pass->state;
    CT_EACH (source, state->sources)
        if (source->id == id)
            return source;
    if (!CT_RESERVE(state->sources, 1) || !open_source(pass, id, &state->sources.items[state->sources.count]))
        return NULL;
    return &state->sources.items[state->sources.count++];
}

enum stop { GOES_ON, AT_BARRIER, AT_END };

/* Decodes the bytes that are in the sources. */
static bool take_sources(const struct pass *pass, enum stop stop)
{
    const struct ct_decoding *decoding = pass->load->decoding;
    /* Firmware has other sources, such as an ITM. In a recording they are CPUs whose IDs were lost. */
    bool knows_all = ct_is_bare_metal(decoding->settings.capture);
    for (unsigned id = 0; (id = ct_sources_next(pass->sources, id)) < CT_TRACE_IDS; id++) {
        struct ct_source_bytes *bytes = &pass->sources->by_id[id];
        if (ct_unit_of_source(decoding, pass->chunk->buffer, id)) {
            struct ct_source_state *source = source_state(pass, id);
            if (!source)
                return lack_memory(pass);
            if (stop != GOES_ON && !guess_for(pass, id))
                continue;
            if (!continue_source(pass, source))
                return false;
        } else if (!pass->chunk->is_foreign &&
                   (id == CT_UNKNOWN_SOURCE || (!knows_all && id && id < CT_FIRST_RESERVED_SOURCE))) {
            *(id == CT_UNKNOWN_SOURCE ? &pass->load->undecoded_bytes : &pass->load->ownerless_bytes) +=
                ct_count_unpadded(bytes->bytes, bytes->size);
        }
        bytes->size = 0;
    }
    if (stop == GOES_ON)
        return true;
    CT_EACH (source, pass->state->sources)
        if (!stop_source(pass, source, stop == AT_END))
            return false;
    pass->state->id = CT_UNKNOWN_SOURCE;
    if (stop == AT_END)
        close_sources(pass->state);
    return true;
}

/* Leaves the bytes after the last barrier in the sources. */
static bool split_frames(const struct pass *pass)
{
    uint8_t *room = pass->worker->frames.items;
    const uint8_t *frames = room + CT_FRAME_SIZE;
    size_t size = pass->chunk->size;
    if (framing_of(pass) == CT_FRAMING_TPIU) {
        size = ct_port_frames(&pass->state->port, frames, size, room);
        frames = room;
    }
    pass->load->undecoded_bytes +=
        ct_count_unpadded(frames + size - size % CT_FRAME_SIZE, size % CT_FRAME_SIZE);
    for (size_t at = 0, used; at + CT_FRAME_SIZE <= size; at += CT_FRAME_SIZE) {
        if (!ct_frames_split(frames + at, size - at, &pass->state->id, pass->sources, &used))
            return lack_memory(pass);
        at += used;
        if (at + CT_FRAME_SIZE <= size && !take_sources(pass, AT_BARRIER))
            return false;
    }
    return true;
}

static bool decode_in_turn(const struct pass *pass)
{
    struct ct_load *load = pass->load;
    bool is_raw = framing_of(pass) == CT_FRAMING_RAW;
    if (pass->chunk->starts_afresh) {
        close_sources(pass->state);
        pass->state->id = guess_first_id(pass);
        pass->state->port = (struct ct_port){0};
    }
    if (!pass->chunk->starts_afresh && load->is_split && load->first_id == pass->state->id) {
        pass->state->id = load->last_id;
    } else {
        if (!pass->chunk->starts_afresh)
            drop_guesses(load);
        if (!read_chunk(pass) || (!is_raw && !split_frames(pass)))
            return false;
    }
    return take_sources(pass, ct_chunk_is_last(pass->chunk) ? AT_END : GOES_ON);
}

void ct_load_decode(struct ct_task *task, unsigned thread)
{
    struct ct_load *load = (struct ct_load *)task;
    struct ct_worker *worker = &load->decoding->workers[thread];
    CT_EACH (chunk, load->chunks) {
        struct pass pass = {load, chunk, thread, worker, &worker->sources, &load->after};
        if (chunk->starts_afresh) {
            load->failed = load->failed || !decode_in_turn(&pass);
            continue;
        }
        pass.sources = &load->sources;
        decode_ahead(&pass);
    }
}

bool ct_load_join(struct ct_load *load, struct ct_buffer_state *state, struct ct_error *error)
{
    struct pass pass = {load, load->chunks.items, 0, load->decoding->workers, &load->sources, state};
    load->first_batch = load->batches.count;
    if (load->failed || (!pass.chunk->starts_afresh && !decode_in_turn(&pass))) {
        *error = load->error;
        return false;
    }
    if (load->chunks.items[load->chunks.count - 1].starts_afresh) {
        struct ct_buffer_state spent = *state;
        *state = load->after;
        load->after = spent;
    }
    return true;
}
