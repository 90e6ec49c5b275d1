/* A call timeline as Perfetto's track events. There are two small packets for each call, so they are encoded
 * in place. The field numbers are those of Perfetto's perfetto_trace.proto. */
#include "format/export/pictures.h"
#include "symbols/source.h"

#include <stdio.h>

enum { TRACE_PACKET = 1 };
enum {
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT,
    PACKET_INTERNED,
    PACKET_FLAGS,
    PACKET_TRACK = 60
};
enum { CLEARS_STATE = 1, NEEDS_STATE };
enum { TRACK_ID = 1, TRACK_NAME, TRACK_PROCESS, TRACK_THREAD, TRACK_PARENT };
enum { OWNER_PID = 1, OWNER_TID, THREAD_NAME = 5, PROCESS_NAME };
enum { INTERNED_CATEGORY = 1, INTERNED_NAME, INTERNED_ARGUMENT, INTERNED_LOCATION };
enum { ENTRY_ID = 1, ENTRY_TEXT, LOCATION_FUNCTION, LOCATION_LINE };
enum {
    EVENT_CATEGORY = 3,
    EVENT_ARGUMENT,
    EVENT_TYPE = 9,
    EVENT_NAME,
    EVENT_TRACK,
    EVENT_TEXT = 23,
    EVENT_LOCATION = 34
};
enum { ARGUMENT_NAME = 1, ARGUMENT_VALUE = 3 };
enum event_type { BEGIN = 1, END, INSTANT };

enum track_kind { OF_THREAD = 1, OF_INTERRUPTS, OF_PROCESS, OF_CPU, TRACK_KINDS };
enum { INSTRUCTIONS_ID = 1, NUMBER_ID, LONGEST_TEXT = 16000, MOST_PACKET = 4 * LONGEST_TEXT };
enum frame_state { UNSEEN, NAMED, LOCATED };

struct perfetto {
    struct ct_writer *writer;
    const struct ct_timeline *timeline;
    uint8_t *frames; /* a frame_state for each */
    CT_VEC(const struct ct_timeline_call *) open;
    struct ct_table described; /* the IDs of tracks that are made on first use */
    bool failed;               /* memory ran out */
};

static inline char *put_varint(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out = (char)value;
    return out + 1;
}

static inline char *put_number(char *out, unsigned field, uint64_t value)
{
    return put_varint(put_varint(out, field << 3), value);
}

/* Returns where the content of a message or a text goes. One byte is kept for its length. */
static inline char *begin(char *out, unsigned field)
{
    return put_varint(out, field << 3 | 2) + 1;
}

static inline char *end(char *content, char *out)
{
    size_t size = (size_t)(out - content), more = size < 1 << 7 ? 0 : size < 1 << 14 ? 1 : 2;
    if (more)
        memmove(content + more, content, size);
    put_varint(content - 1, size);
    return out + more;
}

static char *put_text(char *out, unsigned field, const char *text)
{
    char *content = begin(out, field);
    return end(content, mempcpy(content, text, strnlen(text, LONGEST_TEXT)));
}

struct packet {
    char *start, *content;
};

/* One that holds a message as FIELD. */
static inline struct packet begin_packet(struct perfetto *self, unsigned field)
{
    char *start = begin(ct_writer_reserve(self->writer, MOST_PACKET), TRACE_PACKET);
    return (struct packet){start, begin(put_number(start, PACKET_SEQUENCE, 1), field)};
}

/* It ends in one more FIELD, which has a VALUE. */
static inline void end_packet(struct perfetto *self, struct packet packet, char *out, unsigned field,
                              uint64_t value)
{
    self->writer->at = end(packet.start, put_number(end(packet.content, out), field, value));
}

static char *put_entry(char *out, unsigned field, uint64_t id, const char *text)
{
    char *entry = begin(out, field);
    return end(entry, put_text(put_number(entry, ENTRY_ID, id), ENTRY_TEXT, text));
}

static uint64_t track_id(enum track_kind kind, uint64_t number)
{
    return number * TRACK_KINDS + kind;
}

static void write_owner(struct perfetto *self, uint32_t track, bool is_process)
{
    const struct ct_timeline_track *owner = &self->timeline->tracks.items[track];
    uint64_t pid = ct_timeline_process_id(self->timeline, track);
    char name[256], suffix[32] = "";
    if (!is_process && owner->tid <= 0 && owner->cpu >= 0)
        snprintf(suffix, sizeof suffix, " on CPU %d", owner->cpu);
    snprintf(name, sizeof name, "%s%s", owner->comm,
             is_process && !self->timeline->is_timed ? " (1 ns is 1 instruction)" : suffix);
    struct packet packet = begin_packet(self, PACKET_TRACK);
    char *content = begin(put_number(packet.content, TRACK_ID,
                                     is_process ? track_id(OF_PROCESS, pid) : track_id(OF_THREAD, track)),
                          is_process ? TRACK_PROCESS : TRACK_THREAD);
    char *out = put_number(content, OWNER_PID, pid);
    if (!is_process)
        out = put_number(out, OWNER_TID, ct_timeline_thread_id(self->timeline, track));
    end_packet(self, packet, end(content, put_text(out, is_process ? PROCESS_NAME : THREAD_NAME, name)),
               PACKET_FLAGS, 0);
}

static void write_track(void *self, uint32_t track, bool names_process)
{
    if (names_process)
        write_owner(self, track, true);
    write_owner(self, track, false);
}

/* The ID of the track of a CPU, or of a thread's interrupts, which it describes on first use. */
static uint64_t side_track(struct perfetto *self, enum track_kind kind, uint32_t number)
{
    uint64_t id = track_id(kind, number);
    bool added = false;
    self->failed |= !ct_table_add(&self->described, &id, &added);
    if (!added)
        return id;
    char name[32];
    snprintf(name, sizeof name, "CPU %u", number);
    struct packet packet = begin_packet(self, PACKET_TRACK);
    char *out =
        put_text(put_number(packet.content, TRACK_ID, id), TRACK_NAME, kind == OF_CPU ? name : "interrupts");
    if (kind == OF_INTERRUPTS)
        out = put_number(out, TRACK_PARENT, track_id(OF_THREAD, number));
    end_packet(self, packet, out, PACKET_FLAGS, 0);
    return id;
}

static struct ct_source_location location_of(const struct ct_frame *frame)
{
    struct ct_source *source = frame->key.binary ? ct_binary_source(frame->key.binary) : NULL;
    const struct ct_scope *scope = source ? ct_source_scope(source, frame->key.entry, NULL) : NULL;
    while (scope && scope->caller)
        scope = scope->caller;
    return scope ? scope->declared : (struct ct_source_location){0};
}

/* A frame's name, binary and location all have one more than its number as their ID. */
static void intern_frame(struct perfetto *self, uint32_t number)
{
    const struct ct_frame *frame = ct_frame(self->timeline->frames, number);
    struct ct_source_location location = location_of(frame);
    const char *file = location.file ? ct_frames_text(self->timeline->frames, "%s", location.file) : NULL;
    self->failed |= location.file && !file;
    struct packet packet = begin_packet(self, PACKET_INTERNED);
    char *out = put_entry(packet.content, INTERNED_NAME, number + 1ULL, frame->key.name);
    out = put_entry(out, INTERNED_CATEGORY, number + 1ULL, frame->binary_name);
    if (file) {
        char *entry = begin(out, INTERNED_LOCATION);
        out = put_text(put_number(entry, ENTRY_ID, number + 1ULL), ENTRY_TEXT, file);
        out = end(entry, put_number(put_text(out, LOCATION_FUNCTION, frame->key.name), LOCATION_LINE,
                                    location.line));
    }
    end_packet(self, packet, out, PACKET_FLAGS, NEEDS_STATE);
    self->frames[number] = file ? LOCATED : NAMED;
}

static inline char *put_event(char *out, enum event_type type, uint64_t track)
{
    return put_number(put_number(out, EVENT_TYPE, type), EVENT_TRACK, track);
}

static inline char *put_argument(char *out, uint64_t name, uint64_t value)
{
    char *argument = begin(out, EVENT_ARGUMENT);
    return end(argument, put_number(put_number(argument, ARGUMENT_NAME, name), ARGUMENT_VALUE, value));
}

static char *put_exception_number(char *out, uint16_t exception)
{
    int number = ct_exception_own_number(exception);
    return number < 0 ? out : put_argument(out, NUMBER_ID, (uint64_t)number);
}

/* NAME may be NULL. */
static void write_event(struct perfetto *self, enum event_type type, uint64_t track, uint64_t time,
                        const char *name)
{
    struct packet packet = begin_packet(self, PACKET_EVENT);
    char *out = put_event(packet.content, type, track);
    end_packet(self, packet, name ? put_text(out, EVENT_TEXT, name) : out, PACKET_TIME, time);
}

static uint64_t track_of(struct perfetto *self, const struct ct_timeline_call *span)
{
    return span->frame == CT_NONE ? side_track(self, OF_INTERRUPTS, span->track)
                                  : track_id(OF_THREAD, span->track);
}

static void begin_span(struct perfetto *self, const struct ct_timeline_call *span)
{
    uint64_t track = track_of(self, span), id = span->frame + 1ULL;
    bool is_call = span->frame != CT_NONE;
    if (is_call && self->frames[span->frame] == UNSEEN)
        intern_frame(self, span->frame);
    struct packet packet = begin_packet(self, PACKET_EVENT);
    char *out = put_event(packet.content, BEGIN, track);
    out = is_call ? put_number(put_number(out, EVENT_NAME, id), EVENT_CATEGORY, id)
                  : put_exception_number(put_text(out, EVENT_TEXT, ct_exception_name(span->exception).text),
                                         span->exception);
    if (is_call && self->frames[span->frame] == LOCATED)
        out = put_number(out, EVENT_LOCATION, id);
    end_packet(self, packet, put_argument(out, INSTRUCTIONS_ID, span->instructions), PACKET_TIME,
               span->start);
}

/* Ends the open spans that do not hold NEXT, which may be NULL. */
static void end_spans(struct perfetto *self, const struct ct_timeline_call *next)
{
    for (; self->open.count; self->open.count--) {
        const struct ct_timeline_call *span = self->open.items[self->open.count - 1];
        if (next && next->track == span->track && next->order < span->order &&
            next->start + next->duration <= span->start + span->duration)
            break;
        write_event(self, END, track_of(self, span), span->start + span->duration, NULL);
    }
}

static void write_spans(struct perfetto *self, const ct_timeline_calls *spans)
{
    CT_EACH (span, *spans) {
        end_spans(self, span);
        begin_span(self, span);
        self->failed |= !CT_PUSH(self->open, span);
    }
    end_spans(self, NULL);
}

static void write_turn(struct perfetto *self, const struct ct_timeline_turn *turn)
{
    const struct ct_timeline_track *owner = &self->timeline->tracks.items[turn->track];
    uint64_t track = side_track(self, OF_CPU, (uint32_t)turn->cpu);
    char name[256];
    snprintf(name, sizeof name, "%s %d", owner->comm, owner->tid);
    write_event(self, BEGIN, track, turn->start, owner->tid < 0 ? owner->comm : name);
    write_event(self, END, track, turn->end, NULL);
}

static void write_mark(struct perfetto *self, const struct ct_timeline_mark *mark)
{
    bool is_interrupt = !mark->is_gap && mark->kind == CT_EXCEPTION_INTERRUPT;
    uint64_t track =
        is_interrupt ? side_track(self, OF_INTERRUPTS, mark->track) : track_id(OF_THREAD, mark->track);
    struct packet packet = begin_packet(self, PACKET_EVENT);
    char *out =
        put_text(put_event(packet.content, INSTANT, track), EVENT_TEXT, ct_timeline_mark_name(mark).text);
    end_packet(self, packet, mark->is_gap ? out : put_exception_number(out, mark->exception), PACKET_TIME,
               mark->time);
}

bool ct_write_perfetto(struct ct_writer *writer, const struct ct_timeline *timeline, struct ct_error *error)
{
    struct perfetto self = {writer, timeline, calloc(timeline->frames->all.count, 1),
                            .described = CT_TABLE(uint64_t, uint64_t)};
    if (!self.frames)
        return ct_fail_memory(error);
    struct packet packet = begin_packet(&self, PACKET_INTERNED);
    char *out = put_entry(packet.content, INTERNED_ARGUMENT, INSTRUCTIONS_ID, "instructions");
    end_packet(&self, packet, put_entry(out, INTERNED_ARGUMENT, NUMBER_ID, "number"), PACKET_FLAGS,
               CLEARS_STATE);
    self.failed = !ct_timeline_each_track(timeline, write_track, &self);
    write_spans(&self, &timeline->spans);
    write_spans(&self, &timeline->interrupts);
    CT_EACH (turn, timeline->turns)
        write_turn(&self, turn);
    CT_EACH (mark, timeline->marks)
        write_mark(&self, mark);
    free(self.frames);
    free(self.open.items);
    ct_table_clear(&self.described);
    return !self.failed || ct_fail_memory(error);
}
