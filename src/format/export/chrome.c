/* A call timeline in Chrome's trace event format, which the Perfetto UI opens. */
#include "base/text.h"
#include "format/export/pictures.h"

#include <inttypes.h>

struct output {
    struct ct_writer *writer;
    const struct ct_timeline *timeline;
    size_t events;
    bool is_on_interrupts; /* the format has only threads, so their track is one with an ID that none has */
};

/* The format counts microseconds. One stands for an instruction where there is no time. */
static char *put_time(char *out, const struct ct_timeline *timeline, uint64_t time)
{
    if (!timeline->is_timed)
        return ct_put_decimal(out, time);
    char *point = ct_put_decimal(out, time / 1000), *end = ct_put_decimal(point, 1000 + time % 1000);
    *point = '.';
    return end;
}

/* Readers add a start and a duration as doubles, and drop a call whose end then passes its caller's. Where
 * three decimals would miss the end, the duration gets more. */
static char *put_duration(char *out, const struct ct_timeline *timeline, const struct ct_timeline_call *span)
{
    double start = (double)span->start / 1000, end = (double)(span->start + span->duration) / 1000;
    if (!timeline->is_timed || start + (double)span->duration / 1000 == end)
        return put_time(out, timeline, span->duration);
    uint64_t whole = (uint64_t)(end - start);
    char *point = ct_put_decimal(out, whole);
    out = ct_put_decimal(point, (uint64_t)(1e15 + (end - start - (double)whole) * 1e15));
    *point = '.';
    return out;
}

/* Leaves room for a few more numbers. */
static char *start_event(struct output *output, const char *phase, uint32_t track, uint64_t time)
{
    enum { FIRST_INTERRUPTS_ID = 3 << 29 };
    uint64_t tid = output->is_on_interrupts ? FIRST_INTERRUPTS_ID + (uint64_t)track
                                            : ct_timeline_thread_id(output->timeline, track);
    char *out = ct_put_text(ct_writer_reserve(output->writer, 256), output->events++ ? ",\n" : "\n");
    out = ct_put_text(ct_put_text(out, "{\"ph\":\""), phase);
    out = ct_put_decimal(ct_put_text(out, "\",\"pid\":"), ct_timeline_process_id(output->timeline, track));
    out = ct_put_decimal(ct_put_text(out, ",\"tid\":"), tid);
    return put_time(ct_put_text(out, ",\"ts\":"), output->timeline, time);
}

static void write_track_name(struct output *output, uint32_t track, bool of_process)
{
    const struct ct_timeline_track *owner = &output->timeline->tracks.items[track];
    output->writer->at = start_event(output, "M", track, 0);
    ct_writef(output->writer, ",\"cat\":\"__metadata\",\"name\":\"%s_name\",\"args\":{\"name\":\"",
              of_process ? "process" : "thread");
    ct_write_json_text(output->writer, owner->comm);
    if (!of_process && owner->tid <= 0 && owner->cpu >= 0)
        ct_writef(output->writer, " on CPU %d", owner->cpu);
    if (output->is_on_interrupts)
        ct_write_text(output->writer, ": interrupts");
    if (of_process && !output->timeline->is_timed)
        ct_write_text(output->writer, " (1 us is 1 instruction)");
    ct_write_text(output->writer, "\"}}");
}

static void write_track(void *output, uint32_t track, bool names_process)
{
    if (names_process)
        write_track_name(output, track, true);
    write_track_name(output, track, false);
}

static void end_exception(struct ct_writer *writer, uint16_t exception)
{
    int number = ct_exception_own_number(exception);
    if (number >= 0)
        ct_writef(writer, ",\"args\":{\"number\":%d}", number);
    ct_write_text(writer, "}");
}

static void write_span(struct output *output, const struct ct_timeline_call *span)
{
    struct ct_writer *writer = output->writer;
    char *out = ct_put_text(start_event(output, "X", span->track, span->start), ",\"dur\":");
    writer->at = ct_put_text(put_duration(out, output->timeline, span), ",\"name\":\"");
    if (span->frame == CT_NONE) {
        ct_writef(writer, "%s\",\"cat\":\"interrupt\"", ct_exception_name(span->exception).text);
        end_exception(writer, span->exception);
        return;
    }
    const struct ct_frame *frame = ct_frame(output->timeline->frames, span->frame);
    ct_write_json_text(writer, frame->key.name);
    ct_write_text(writer, "\",\"cat\":\"");
    ct_write_json_text(writer, frame->binary_name);
    ct_write_text(writer, "\"}");
}

static void write_mark(struct output *output, const struct ct_timeline_mark *mark)
{
    const char *category = mark->is_gap ? "gap" : "exception";
    output->writer->at = start_event(output, "I", mark->track, mark->time);
    ct_writef(output->writer, ",\"s\":\"t\",\"cat\":\"%s\",\"name\":\"%s\"", category,
              ct_timeline_mark_name(mark).text);
    end_exception(output->writer, mark->is_gap ? CT_UNKNOWN_EXCEPTION : mark->exception);
}

static void write_summary(struct ct_writer *writer, const struct ct_timeline *timeline)
{
    ct_writef(writer,
              "{\"displayTimeUnit\":\"ns\",\n\"otherData\":{\"clock\":\"%s\",\"calls\":%zu,\"min_duration\":"
              "%" PRIu64 ",\"calls_too_short\":%" PRIu64 ",\"calls_too_deep\":%" PRIu64
              ",\"marks_left_out\":%" PRIu64 ",\"instructions_filtered_out\":%" PRIu64 "},\n",
              timeline->is_timed ? "timestamps" : "instructions", timeline->spans.count,
              timeline->min_duration, timeline->too_short, timeline->too_deep, timeline->surplus_marks,
              timeline->filtered_instructions);
}

bool ct_write_chrome(struct ct_writer *writer, const struct ct_timeline *timeline, struct ct_error *error)
{
    struct output output = {writer, timeline, 0, false};
    write_summary(writer, timeline);
    ct_write_text(writer, "\"traceEvents\":[");
    if (!ct_timeline_each_track(timeline, write_track, &output))
        return ct_fail_memory(error);
    CT_EACH (span, timeline->spans)
        write_span(&output, span);
    CT_EACH (mark, timeline->marks)
        write_mark(&output, mark);
    output.is_on_interrupts = true;
    CT_EACH (span, timeline->interrupts) {
        if (span == timeline->interrupts.items || span->track != span[-1].track)
            write_track_name(&output, span->track, false);
        write_span(&output, span);
    }
    ct_write_text(writer, "\n]}\n");
    return true;
}
