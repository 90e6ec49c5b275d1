/* A call timeline in Chrome's trace event format, which the Perfetto UI opens. */
#include "analysis/calls/timeline.h"
#include "base/text.h"
#include "format/export/pictures.h"

#include <inttypes.h>

enum {
    DEFAULT_MAX_CALLS = 200000,
    FIRST_SPARE_ID = 1 << 30, /* above any thread ID of Linux */
};

static const char *const exception_names[] = {
    [CT_EXCEPTION_RESET] = "reset",
    [CT_EXCEPTION_CALL] = "system call",
    [CT_EXCEPTION_INTERRUPT] = "interrupt",
    [CT_EXCEPTION_FAULT] = "fault",
    [CT_EXCEPTION_TRANSACTION_FAILURE] = "transaction failure",
};

struct output {
    struct ct_writer *writer;
    const struct ct_timeline *timeline;
    size_t events;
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

/* Idle threads all have the ID 0, and unknown ones none, yet each needs its own track. */
static uint64_t thread_id(const struct ct_timeline *timeline, uint32_t track)
{
    int32_t tid = timeline->tracks.items[track].tid;
    return tid > 0 ? (uint64_t)tid : FIRST_SPARE_ID + (uint64_t)track;
}

static uint64_t process_id(const struct ct_timeline *timeline, uint32_t track)
{
    const struct ct_timeline_track *owner = &timeline->tracks.items[track];
    return owner->pid > 0 ? (uint64_t)owner->pid : owner->tid > 0 ? (uint64_t)owner->tid : FIRST_SPARE_ID;
}

/* Leaves room for a few more numbers. */
static char *start_event(struct output *output, const char *phase, uint32_t track, uint64_t time)
{
    char *out = ct_put_text(ct_writer_reserve(output->writer, 256), output->events++ ? ",\n" : "\n");
    out = ct_put_text(ct_put_text(out, "{\"ph\":\""), phase);
    out = ct_put_decimal(ct_put_text(out, "\",\"pid\":"), process_id(output->timeline, track));
    out = ct_put_decimal(ct_put_text(out, ",\"tid\":"), thread_id(output->timeline, track));
    return put_time(ct_put_text(out, ",\"ts\":"), output->timeline, time);
}

static void write_track_name(struct output *output, uint32_t track, bool of_process)
{
    const struct ct_timeline_track *owner = &output->timeline->tracks.items[track];
    output->writer->at = start_event(output, "M", track, 0);
    ct_writef(output->writer, ",\"cat\":\"__metadata\",\"name\":\"%s_name\",\"args\":{\"name\":\"",
              of_process ? "process" : "thread");
    ct_write_json_text(output->writer, owner->tid < 0 ? "unknown thread" : owner->comm);
    if (!of_process && owner->tid <= 0 && owner->cpu >= 0)
        ct_writef(output->writer, " on CPU %d", owner->cpu);
    if (of_process && !output->timeline->is_timed)
        ct_write_text(output->writer, " (1 us is 1 instruction)");
    ct_write_text(output->writer, "\"}}");
}

/* A process takes the name of its main thread, or else of its first. */
static bool write_tracks(struct output *output)
{
    const struct ct_timeline *timeline = output->timeline;
    struct ct_table named = CT_TABLE(uint64_t, uint64_t);
    bool ok = true;
    for (int only_main = 1; only_main >= 0; only_main--) {
        for (uint32_t i = 0; ok && i < timeline->tracks.count; i++) {
            const struct ct_timeline_track *track = &timeline->tracks.items[i];
            if (!track->comm || (track->pid == track->tid) != only_main)
                continue;
            bool added;
            ok = ct_table_add(&named, &(uint64_t){process_id(timeline, i)}, &added) != NULL;
            if (added)
                write_track_name(output, i, true);
            write_track_name(output, i, false);
        }
    }
    ct_table_clear(&named);
    return ok;
}

static void write_span(struct output *output, const struct ct_timeline_call *span)
{
    struct ct_writer *writer = output->writer;
    const struct ct_frame *frame = ct_frame(output->timeline->frames, span->frame);
    char *out = ct_put_text(start_event(output, "X", span->track, span->start), ",\"dur\":");
    writer->at = ct_put_text(put_duration(out, output->timeline, span), ",\"name\":\"");
    ct_write_json_text(writer, frame->key.name);
    ct_write_text(writer, "\",\"cat\":\"");
    ct_write_json_text(writer, frame->binary_name);
    ct_write_text(writer, "\"}");
}

static void write_mark(struct output *output, const struct ct_timeline_mark *mark)
{
    const char *category = mark->is_gap ? "gap" : "exception";
    output->writer->at = start_event(output, "I", mark->track, mark->time);
    ct_writef(output->writer, ",\"s\":\"t\",\"cat\":\"%s\",\"name\":\"%s: ", category, category);
    ct_write_json_text(output->writer,
                       mark->is_gap ? ct_name_of_cause(mark->kind) : exception_names[mark->kind]);
    ct_write_text(output->writer, "\"}");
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

static void add_remarks(struct ct_trace *trace, const struct ct_timeline *timeline)
{
    struct ct_notices *notices = &trace->notices;
    if (!timeline->is_timed)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the timeline counts each thread's instructions, one to a microsecond, because %s",
                  ct_trace_why_timeless(trace));
    if (timeline->too_short)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the timeline has %zu calls and leaves out %" PRIu64 " shorter than %" PRIu64
                  " %s; see `min_duration`, `max_calls` and `time`",
                  timeline->spans.count, timeline->too_short, timeline->min_duration,
                  timeline->is_timed ? "ns" : "instructions");
    if (timeline->too_deep)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the timeline leaves out %" PRIu64 " calls deeper than `max_stack` %u", timeline->too_deep,
                  timeline->max_depth);
    if (timeline->surplus_marks)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the timeline leaves out the last %" PRIu64
                  " gaps and exceptions; `time` chooses a shorter span",
                  timeline->surplus_marks);
    if (timeline->filtered_instructions)
        ct_notice(notices, CT_NOTICE_REMARK, "the filters leave %" PRIu64 " instructions out of the timeline",
                  timeline->filtered_instructions);
}

static bool write_timeline(struct ct_writer *writer, const struct ct_timeline *timeline,
                           struct ct_error *error)
{
    if (timeline->spans.count == 0)
        return ct_fail(error, CT_ERROR_EMPTY,
                       "no call is left for the timeline; widen the filters and limits");
    struct output output = {writer, timeline, 0};
    write_summary(writer, timeline);
    ct_write_text(writer, "\"traceEvents\":[");
    if (!write_tracks(&output))
        return ct_fail_memory(error);
    CT_EACH (span, timeline->spans)
        write_span(&output, span);
    CT_EACH (mark, timeline->marks)
        write_mark(&output, mark);
    ct_write_text(writer, "\n]}\n");
    return true;
}

bool ct_write_chrome(struct ct_writer *writer, struct ct_trace *trace,
                     const struct ct_export_options *options, struct ct_error *error)
{
    struct ct_timeline timeline = {
        .min_duration = options->min_duration,
        .max_spans = options->max_calls ? options->max_calls : DEFAULT_MAX_CALLS,
        .max_depth = options->selection.max_stack ? options->selection.max_stack : CT_DEFAULT_MAX_STACK,
        .short_names = !options->full_names,
    };
    bool ok = ct_timeline_fill(&timeline, trace, &options->selection.filter, error);
    if (ok)
        add_remarks(trace, &timeline);
    ok = ok && write_timeline(writer, &timeline, error);
    ct_timeline_clear(&timeline);
    return ok;
}
