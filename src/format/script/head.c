/* The start of a line: who, when, and which event. */
#include "base/text.h"
#include "format/script/script.h"

#include <stdio.h>

enum { LONGEST_NAME = CT_HEAD_PART - 32 };

static char *put_right(char *out, const char *text, size_t length, size_t width)
{
    size_t padding = width - CT_MIN(width, length);
    memset(out, ' ', padding);
    return mempcpy(out + padding, text, length);
}

static char *put_number(char *out, int64_t value, size_t width)
{
    char digits[24] = "-";
    char *end = ct_put_decimal(digits + (value < 0), (uint64_t)(value < 0 ? -value : value));
    return put_right(out, digits, (size_t)(end - digits), width);
}

static char *put_time(char *out, uint64_t time, bool nanoseconds)
{
    uint32_t fraction = (uint32_t)(time % 1000000000);
    out = put_number(out, (int64_t)(time / 1000000000), 5);
    *out++ = '.';
    for (int group = 2; group >= 0; group--, fraction /= 1000) {
        uint32_t three = fraction % 1000;
        memcpy(out + 3 * group,
               (char[]){(char)('0' + three / 100), (char)('0' + three / 10 % 10), (char)('0' + three % 10)},
               3);
    }
    return out + (nanoseconds ? 9 : 6);
}

uint32_t ct_script_fields(const struct ct_script *script, const struct ct_perf_event *event)
{
    uint32_t fields = ct_fields_for(&script->choice, event, script->has_trace);
    bool has_chain = (event->attr.sample_type & CT_PERF_SAMPLE_CALLCHAIN) ||
                     (script->attaches_chains && !(fields & CT_STYLE_BRANCH));
    bool shows_chain = has_chain && (fields & CT_FIELD_IP) && !script->options->hide_call_graph;
    return fields | (shows_chain ? CT_STYLE_CHAIN : 0U);
}

static char *put_thread(char *out, uint32_t fields, const struct ct_thread_view *thread, int32_t pid,
                        int32_t tid, int32_t cpu)
{
    if (fields & CT_FIELD_COMM) {
        char nameless[16] = ":";
        if (!thread->comm)
            *put_number(nameless + 1, thread->tid, 0) = 0;
        const char *comm = thread->comm ? thread->comm : nameless;
        out = put_right(out, comm, strnlen(comm, LONGEST_NAME), fields & CT_STYLE_CHAIN ? 0 : 16);
        *out++ = ' ';
    }
    if (fields & (CT_FIELD_PID | CT_FIELD_TID)) {
        out = put_number(out, fields & CT_FIELD_PID ? pid : tid, 7);
        if ((fields & CT_FIELD_PID) && (fields & CT_FIELD_TID)) {
            *out++ = '/';
            char *start = out;
            out = put_number(out, tid, 0);
            out = put_right(out, "", 0, 7 - CT_MIN(7, (size_t)(out - start)));
        }
        *out++ = ' ';
    }
    if (fields & CT_FIELD_CPU)
        out += sprintf(out, "[%03d] ", cpu);
    return out;
}

static char *put_when(struct ct_script *script, char *out, uint32_t fields, uint64_t time)
{
    const struct ct_script_options *options = script->options;
    if (!(fields & CT_FIELD_TIME))
        return out;
    uint64_t base = script->has_time_base ? script->time_base : time;
    if (options->relative_time || options->delta_time) {
        script->time_base = options->delta_time ? time : base;
        script->has_time_base = time != 0;
        time -= CT_MIN(time, base);
    }
    return ct_put_text(put_time(out, time, options->nanoseconds), ": ");
}

static char *put_event(const struct ct_script *script, char *out, uint32_t fields,
                       const struct ct_sample *sample)
{
    if (fields & CT_FIELD_PERIOD) {
        char digits[24];
        out = put_right(out, digits, (size_t)(ct_put_decimal(digits, sample->period) - digits), 10);
        *out++ = ' ';
    }
    if (fields & CT_FIELD_EVENT) {
        const char *name = sample->event->name;
        out = put_right(out, name, strnlen(name, LONGEST_NAME), CT_MIN(script->event_width, LONGEST_NAME));
        out = ct_put_text(out, ": ");
    }
    return out;
}

static void start_head(struct ct_script *script, struct ct_head *head, const struct ct_sample *sample)
{
    struct ct_thread_view thread =
        ct_machine_thread_on(script->trace->machine, sample->cpu, sample->pid, sample->tid, sample->moment);
    bool shown = ct_filter_cpu(script->filter, sample->cpu) && ct_filter_thread(script->filter, &thread);
    head->event = sample->event;
    head->pid = sample->pid;
    head->tid = sample->tid;
    head->cpu = sample->cpu;
    head->since = thread.since;
    head->until = thread.until;
    head->fields = shown ? ct_script_fields(script, sample->event) : 0;
    head->time_at =
        (uint32_t)(put_thread(head->text, head->fields, &thread, head->pid, head->tid, head->cpu) -
                   head->text);
    head->period_at = UINT32_MAX;
}

const struct ct_head *ct_script_update_head(struct ct_script *script, struct ct_head *head,
                                            const struct ct_sample *sample, uint64_t time)
{
    if (head->event != sample->event || head->tid != sample->tid || head->pid != sample->pid ||
        head->cpu != sample->cpu || sample->moment < head->since || sample->moment >= head->until)
        start_head(script, head, sample);
    head->times = 0;
    if (!head->fields || !ct_filter_time(script->filter, time))
        return NULL;
    char when[48];
    size_t when_length = (size_t)(put_when(script, when, head->fields, time) - when);
    char *out = mempcpy(head->text + head->time_at, when, when_length);
    /* Mostly the time alone has changed, and not in width. */
    if (out - head->text != head->period_at || head->period != sample->period) {
        head->period_at = (uint32_t)(out - head->text);
        head->length = (uint32_t)(put_event(script, out, head->fields, sample) - head->text);
    }
    /* Times are printed in microseconds, unless something needs them exactly. */
    const struct ct_script_options *options = script->options;
    bool is_exact =
        options->nanoseconds || options->relative_time || ct_filter_parts(script->filter) & CT_FILTER_TIME;
    head->times = options->delta_time ? 0 : is_exact ? 1 : 1000;
    head->time = time - (is_exact ? 0 : time % 1000);
    head->period = sample->period;
    return head;
}

static bool is_named(const struct ct_script *script, int32_t tid)
{
    return tid == 0 || ct_table_find(&script->named_threads, &tid);
}

void ct_script_note_record(struct ct_script *script, const struct ct_record *record)
{
    struct ct_side_band body;
    if (ct_record_side_band(record, &body) &&
        (record->type == CT_PERF_RECORD_COMM ||
         (record->type == CT_PERF_RECORD_FORK && is_named(script, body.parent_tid))))
        script->pieces.failed |= !ct_table_add(&script->named_threads, &body.tid, NULL);
}

void ct_script_write_record_head(struct ct_script *script, const struct ct_record *record)
{
    const struct ct_capture *capture = script->trace->capture;
    const struct ct_perf_event *event = record->event ? record->event : capture->events.items;
    uint32_t fields = event ? ct_script_fields(script, event) : 0;
    int32_t pid = record->pid, tid = record->tid;
    struct ct_side_band subject;
    if (!ct_record_side_band(record, &subject))
        subject = (struct ct_side_band){.pid = pid, .tid = tid};
    if (event && !(event->attr.flags & CT_PERF_ATTR_SAMPLE_ID_ALL)) {
        pid = subject.pid;
        tid = subject.tid;
    }
    struct ct_thread_view thread =
        ct_machine_thread(script->trace->machine, subject.pid, subject.tid, record->moment);
    /* The threads that ran before the recording began are all forked and named at one moment. */
    if (record->type == CT_PERF_RECORD_FORK)
        thread.comm = is_named(script, subject.parent_tid)
                          ? ct_machine_thread(script->trace->machine, subject.parent_pid, subject.parent_tid,
                                              record->moment)
                                .comm
                          : NULL;
    char *out =
        put_thread(ct_writer_reserve(script->out, 2 * CT_HEAD_PART), fields, &thread, pid, tid, record->cpu);
    script->out->at = put_when(script, out, fields, record->time);
}
