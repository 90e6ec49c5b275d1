#include "format/script/run.h"

#include "format/describe/record_text.h"
#include "format/script/script.h"

#include <inttypes.h>

enum { DEFAULT_MAX_STACK = 127, SOFTWARE_DUMMY = 9 };

/* The layout is that of perf's line for an error in Intel PT trace. */
static bool write_gap(void *context, const struct ct_slice *gap, struct ct_error *error)
{
    struct ct_script *script = context;
    const struct ct_place *place = &gap->place;
    struct ct_thread_view thread =
        ct_machine_thread_on(script->trace->machine, place->cpu, place->pid, place->tid, gap->moment);
    if (!ct_filter_cpu(script->filter, place->cpu) || !ct_filter_time(script->filter, gap->time) ||
        !ct_filter_thread(script->filter, &thread))
        return true;
    ct_write_text(script->out, " instruction trace error type 1");
    if (gap->time)
        ct_writef(script->out, " time %" PRIu64 ".%09" PRIu64, gap->time / 1000000000,
                  gap->time % 1000000000);
    ct_writef(script->out, " cpu %d pid %d tid %d ip %#" PRIx64 " code %d: %s\n", place->cpu, place->pid,
              place->tid, gap->gap.address, (int)gap->gap.cause + 1, ct_name_of_cause(gap->gap.cause));
    return ct_script_may_go_on(script, error);
}

static bool shows(const struct ct_script_options *options, uint32_t record_type)
{
    switch (record_type) {
    case CT_PERF_RECORD_MMAP:
    case CT_PERF_RECORD_MMAP2:
        return options->show_mmap_events;
    case CT_PERF_RECORD_COMM:
    case CT_PERF_RECORD_FORK:
    case CT_PERF_RECORD_EXIT:
        return options->show_task_events;
    case CT_PERF_RECORD_SWITCH:
    case CT_PERF_RECORD_SWITCH_CPU_WIDE:
        return options->show_switch_events;
    case CT_PERF_RECORD_LOST:
        return options->show_lost_events;
    default:
        return false;
    }
}

/* As in perf, the only filter for records is the CPU's. */
static bool write_record(void *context, const struct ct_record *record, struct ct_error *error)
{
    struct ct_script *script = context;
    if (script->options->show_task_events)
        ct_script_note_record(script, record);
    if (shows(script->options, record->type) && ct_filter_cpu(script->filter, record->cpu)) {
        ct_script_write_record_head(script, record);
        ct_write_record_text(script->out, record);
    }
    return ct_script_may_go_on(script, error);
}

static bool admit_event(struct ct_script *script, const struct ct_perf_event *event, struct ct_error *error)
{
    if (!event)
        return true;
    script->event_width = CT_MAX(script->event_width, strlen(event->name));
    if (event->is_trace ||
        (event->attr.type == CT_PERF_TYPE_SOFTWARE && event->attr.config == SOFTWARE_DUMMY))
        return true;
    if (event->attr.type == CT_PERF_TYPE_TRACEPOINT && !script->choice.classes[CT_CLASS_TRACEPOINT].changed)
        ct_notice(&script->trace->notices, CT_NOTICE_REMARK,
                  "the arguments of tracepoints are not printed; perf script prints them");
    if (ct_fields_for(&script->choice, event, true) & (CT_FIELD_DISASM | CT_FIELD_BRSTACKDISASM) &&
        !ct_script_need_disassembler(script)) {
        *error = script->trouble;
        return false;
    }
    return ct_fields_check(&script->choice, event, script->has_trace, error);
}

static bool admit_events(struct ct_script *script, const struct ct_samples *samples, struct ct_error *error)
{
    CT_EACH (event, script->trace->capture->events)
        script->has_trace |= event->is_trace;
    CT_EACH (event, script->trace->capture->events)
        if (!admit_event(script, event, error))
            return false;
    return admit_event(script, ct_samples_instruction_event(samples), error) &&
           admit_event(script, ct_samples_branch_event(samples), error);
}

static void clear(struct ct_script *script)
{
    if (script->disassembler)
        ct_disassembler_close(script->disassembler);
    ct_table_clear(&script->named_threads);
    ct_pieces_free(&script->pieces);
}

static void destroy_copy(void *local)
{
    clear(local);
    free(local);
}

static void *create_copy(void *context)
{
    const struct ct_script *original = context;
    struct ct_script *script = calloc(1, sizeof *script);
    if (!script)
        return NULL;
    memcpy(script, original, offsetof(struct ct_script, heads));
    script->disassembler = NULL;
    if (ct_pieces_init(&script->pieces, script->trace->options.jobs))
        return script;
    destroy_copy(script);
    return NULL;
}

static void begin(void *local, struct ct_work *work)
{
    struct ct_script *script = local;
    for (size_t i = 0; script->round != work->round && i < CT_HEAD_CACHE; i++)
        script->heads[i].event = NULL;
    script->round = work->round;
    script->out = work->out;
}

static bool merge(void *context, struct ct_work *work, struct ct_error *error)
{
    struct ct_writer *out = ((struct ct_script *)context)->out;
    ct_write_block(out, work->out->memory, (size_t)(work->out->at - work->out->memory));
    return !out->failed || ct_writer_flush(out, error);
}

static bool flush(void *context, struct ct_error *error)
{
    return ct_writer_flush(((struct ct_script *)context)->out, error);
}

static bool write_samples(struct ct_script *script, struct ct_error *error)
{
    const struct ct_script_options *options = script->options;
    struct ct_itrace itrace = {0};
    if (!options->no_itrace &&
        !ct_itrace_parse(options->itrace, CT_ITRACE_SCRIPT, script->trace->capture, &itrace, error))
        return false;
    script->attaches_chains = itrace.add_callchain;
    script->max_stack =
        options->max_stack ? options->max_stack : CT_MAX(DEFAULT_MAX_STACK, itrace.callchain_size);
    struct ct_samples *samples = ct_samples_open(script->trace, options->no_itrace ? NULL : &itrace, error);
    if (!samples)
        return false;
    bool indents = script->choice.classes[CT_CLASS_HARDWARE].shown & CT_FIELD_CALLINDENT;
    bool shows_records = options->show_mmap_events || options->show_task_events ||
                         options->show_switch_events || options->show_lost_events;
    struct ct_sample_sink sink = {
        .context = script,
        .within = script->filter,
        .wants_depths = indents,
        /* With these, a line depends on all that came before it. */
        .is_serial = indents || options->relative_time || options->delta_time || options->show_task_events,
        .create = create_copy,
        .destroy = destroy_copy,
        .begin = begin,
        .merge = merge,
        .flush = flush,
        .record = shows_records ? write_record : NULL,
        .sample = ct_script_write_sample,
        .branches = ct_script_write_batch,
        .instructions = ct_script_write_batch,
        .gap = write_gap,
    };
    bool done = admit_events(script, samples, error) && ct_samples_run(samples, &sink, error);
    ct_samples_close(samples);
    return done;
}

static bool write_all(struct ct_script *script, struct ct_error *error)
{
    script->out = ct_writer_open(script->options->output, script->trace->capture->origins, error);
    if (!script->out)
        return false;
    const struct ct_script_options *options = script->options;
    bool has_header = options->header || options->header_only;
    bool done = (!has_header ||
                 ct_write_header_text(script->out, script->trace->capture, options->show_info, error)) &&
                (options->header_only || write_samples(script, error)) &&
                ct_trace_accept_losses(script->trace, error);
    return ct_writer_close(script->out, done, error);
}

bool ct_write_script(struct ct_trace *trace, const struct ct_script_options *options, struct ct_error *error)
{
    if (options->relative_time && options->delta_time)
        return ct_fail(error, CT_ERROR_USAGE, "`relative_time` and `delta_time` exclude each other");
    struct ct_script *script = calloc(1, sizeof *script);
    if (!script)
        return ct_fail_memory(error);
    script->trace = trace;
    script->options = options;
    script->named_threads = CT_TABLE(int32_t, int32_t);
    bool done = ct_fields_parse(options->fields, options->field_count, &script->choice, error) &&
                ct_filter_open(trace, &options->filter, &script->filter, error) && write_all(script, error);
    clear(script);
    ct_filter_close(script->filter);
    free(script);
    return done;
}
