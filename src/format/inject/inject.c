#include "format/inject/inject.h"

#include "analysis/samples/samples.h"
#include "capture/perf/file.h"
#include "capture/perf/writer.h"
#include "format/describe/build_ids.h"

#include <stdio.h>

enum {
    WORD = sizeof(uint64_t),
    HEADER = sizeof(struct ct_perf_record_header),
    ROUND_BYTES = 4 << 20, /* perf keeps two rounds in memory to sort them */
    FIRST_MADE_UP_ID = 2000000000,
};

struct injection {
    struct ct_perf_writer file;
    const struct ct_capture *capture;
    const struct ct_perf_event
        *synthesized[2]; /* the events of instruction and branch samples; either may be NULL */
    const struct ct_perf_event *written[2]; /* the same as the output has them */
    uint64_t *made_up_ids;                  /* one for each event */
    bool decodes, keeps_recorded;
    uint64_t unflushed_time; /* of the latest record that perf may still be holding back */
    size_t round_size;
};

/* Where one thread puts records. Without `times`, that is the file itself. */
struct encoder {
    struct injection *injection;
    struct ct_writer *out;
    ct_words *times; /* one for each record, by which it is merged into the file */
};

static bool writer_works(const struct encoder *self, struct ct_error *error)
{
    return !self->out->failed || (self->times ? ct_fail_memory(error) : ct_writer_flush(self->out, error));
}

static const struct ct_perf_event *as_written(const struct injection *self,
                                              const struct ct_perf_event *recorded)
{
    return &self->file.events.items[recorded - self->capture->events.items];
}

static bool gains(const struct ct_perf_event *written, const struct ct_perf_event *recorded, uint64_t type)
{
    return written->attr.sample_type & ~recorded->attr.sample_type & type;
}

static void note_sample_time(struct ct_perf_writer *file, uint64_t time)
{
    if (time && (!file->first_sample_time || time < file->first_sample_time))
        file->first_sample_time = time;
    file->last_sample_time = CT_MAX(file->last_sample_time, time);
}

/* How many rounds must end before a record. perf takes a sample without a time at once, but holds a timed
 * mapping back until two rounds have ended. */
static unsigned rounds_before(struct injection *self, const struct ct_perf_record_header *record,
                              uint64_t time)
{
    if (record->type != CT_PERF_RECORD_SAMPLE) {
        self->unflushed_time = CT_MAX(self->unflushed_time, time);
        return 0;
    }
    note_sample_time(&self->file, time);
    self->round_size += time ? record->size : 0;
    unsigned rounds = time < self->unflushed_time ? 2 : self->round_size > ROUND_BYTES;
    self->unflushed_time = rounds == 2 ? 0 : self->unflushed_time;
    self->round_size = rounds ? 0 : self->round_size;
    return rounds;
}

static bool merge(void *context, struct ct_work *work, struct ct_error *error)
{
    struct injection *self = context;
    struct ct_writer *out = self->file.out;
    const char *start = work->out->memory, *at = start;
    CT_EACH (time, work->notes) {
        struct ct_perf_record_header record;
        memcpy(&record, at, HEADER);
        for (unsigned rounds = rounds_before(self, &record, *time); rounds; rounds--, start = at) {
            ct_write_block(out, start, (size_t)(at - start));
            ct_write(out, &(struct ct_perf_record_header){CT_PERF_RECORD_FINISHED_ROUND, 0, HEADER}, HEADER);
        }
        at += record.size;
    }
    ct_write_block(out, start, (size_t)(at - start));
    return !out->failed || ct_writer_flush(out, error);
}

static void note_time(const struct encoder *self, uint64_t time)
{
    if (self->times && !CT_PUSH(*self->times, time))
        self->out->failed = true;
}

static void note_sample(const struct encoder *self, const struct ct_perf_event *event, uint64_t time)
{
    time = event->attr.sample_type & CT_PERF_SAMPLE_TIME ? time : 0;
    note_time(self, time);
    if (!self->times)
        note_sample_time(&self->injection->file, time);
}

static bool fail_size(struct ct_error *error)
{
    return ct_fail(error, CT_ERROR_LIMIT,
                   "a record would pass perf's limit of 64 KB; ask `itrace` for fewer entries");
}

static struct ct_perf_sample to_encode(const struct ct_perf_event *event, const struct ct_sample *sample)
{
    return (struct ct_perf_sample){
        .origin = {sample->pid, sample->tid, sample->cpu, sample->time, event->ids[0]},
        .misc = sample->cpumode,
        .ip = sample->ip,
        .addr = sample->addr,
        .period = sample->period,
        .callchain = sample->callchain,
        .callchain_count = sample->callchain_count,
        .branches = sample->branches,
        .branch_count = sample->branch_count,
        .hardware_index = sample->hardware_index};
}

static bool write_synthesized(const struct encoder *self, const struct ct_sample *sample,
                              struct ct_error *error)
{
    const struct ct_perf_event *event =
        self->injection->written[sample->event == self->injection->synthesized[1]];
    struct ct_perf_sample encoded = to_encode(event, sample);
    size_t size = ct_perf_sample_size(&event->attr, &encoded);
    if (size > CT_PERF_RECORD_MAX)
        return fail_size(error);
    note_sample(self, event, sample->time);
    char *out = ct_writer_reserve(self->out, size);
    self->out->at = out + ct_perf_encode_sample(out, size, &event->attr, &encoded);
    return writer_works(self, error);
}

/* One thread's branch samples differ only in their times and addresses, so one is encoded and the rest are
 * copies. */
static bool take_branches(void *context, const struct ct_branch_sample *branches, size_t count,
                          struct ct_error *error)
{
    const struct encoder *self = context;
    const struct ct_perf_event *event = self->injection->written[1];
    uint64_t pattern[16], type = event->attr.sample_type;
    size_t size = 0, ip_at = HEADER + (type & CT_PERF_SAMPLE_IDENTIFIER ? WORD : 0);
    size_t time_at = ip_at + WORD + (type & CT_PERF_SAMPLE_TID ? WORD : 0);
    size_t addr_at = time_at + (type & CT_PERF_SAMPLE_TIME ? WORD : 0);
    for (const struct ct_branch_sample *branch = branches; branch < branches + count; branch++) {
        if (branch == branches || branch->common != branch[-1].common) {
            struct ct_perf_sample encoded = to_encode(event, branch->common);
            size = ct_perf_encode_sample(pattern, sizeof pattern, &event->attr, &encoded);
        }
        char *out = ct_writer_reserve(self->out, sizeof pattern);
        note_sample(self, event, branch->time);
        memcpy(out, pattern, sizeof pattern);
        memcpy(out + ip_at, &branch->ip, WORD);
        memcpy(out + time_at, &branch->time, WORD);
        memcpy(out + addr_at, &branch->addr, WORD);
        self->out->at = out + size;
    }
    return writer_works(self, error);
}

static char *put_word(char *out, uint64_t word)
{
    return mempcpy(out, &word, WORD);
}

static char *put_array(char *out, const void *items, size_t size)
{
    return size ? mempcpy(out, items, size) : out;
}

/* Ends the record that starts at the writer's position and has been filled up to END. */
static bool end_record(const struct encoder *self, const struct ct_record *record, char *end,
                       struct ct_error *error)
{
    char *start = self->out->at;
    if (end - start > UINT16_MAX)
        return fail_size(error);
    memcpy(start, &(struct ct_perf_record_header){record->type, record->misc, (uint16_t)(end - start)},
           HEADER);
    self->out->at = end;
    return writer_works(self, error);
}

/* A recorded sample, with the history that was attached and without the trace that it came from. */
static bool write_recorded(const struct encoder *self, const struct ct_sample *sample, struct ct_error *error)
{
    const struct ct_record *record = sample->record;
    const struct ct_perf_event *event = as_written(self->injection, record->event);
    uint64_t type = event->attr.sample_type, branch_type = event->attr.branch_sample_type;
    struct ct_sample recorded;
    struct ct_sample_parts parts;
    if (!ct_record_sample_parts(record, &recorded, &parts))
        return true;
    size_t end = type & CT_PERF_SAMPLE_AUX ? record->size : parts.aux;
    size_t chain_size = sample->callchain_count * WORD,
           stack_size = sample->branch_count * sizeof *sample->branches;
    if (end + chain_size + stack_size + 5 * WORD > CT_WRITER_MAX_RESERVE)
        return fail_size(error);
    note_sample(self, event, sample->time);

    char *out = ct_writer_reserve(self->out, end + chain_size + stack_size + 5 * WORD) + HEADER;
    if (gains(event, record->event, CT_PERF_SAMPLE_IDENTIFIER))
        out = put_word(out, event->ids[0]);
    out = mempcpy(out, record->bytes + HEADER, parts.callchain - HEADER);
    if (type & CT_PERF_SAMPLE_CALLCHAIN)
        out = put_array(put_word(out, sample->callchain_count), sample->callchain, chain_size);
    out = mempcpy(out, record->bytes + parts.callchain_end, parts.branches - parts.callchain_end);
    size_t rest = parts.branches;
    if (type & CT_PERF_SAMPLE_BRANCH_STACK && !recorded.branch_count &&
        !(branch_type & CT_PERF_SAMPLE_BRANCH_COUNTERS)) {
        out = put_word(out, sample->branch_count);
        if (branch_type & CT_PERF_SAMPLE_BRANCH_HW_INDEX)
            out = put_word(out, sample->has_branch_stack ? sample->hardware_index : UINT64_MAX);
        out = put_array(out, sample->branches, stack_size);
        rest = parts.branches_end;
    }
    return end_record(self, record, mempcpy(out, record->bytes + rest, end - rest), error);
}

static bool take_sample(void *context, const struct ct_sample *sample, struct ct_error *error)
{
    const struct encoder *self = context;
    return sample->record ? !self->injection->keeps_recorded || write_recorded(self, sample, error)
                          : write_synthesized(self, sample, error);
}

static bool is_left_out(const struct injection *self, uint32_t type)
{
    switch (type) {
    case CT_PERF_RECORD_HEADER_ATTR:
    case CT_PERF_RECORD_HEADER_EVENT_TYPE:
    case CT_PERF_RECORD_HEADER_TRACING_DATA:
    case CT_PERF_RECORD_HEADER_BUILD_ID:
    case CT_PERF_RECORD_HEADER_FEATURE:
    case CT_PERF_RECORD_COMPRESSED:
    case CT_PERF_RECORD_COMPRESSED2:
    case CT_PERF_RECORD_SAMPLE:
        return true;
    case CT_PERF_RECORD_AUX:
    case CT_PERF_RECORD_ITRACE_START:
    case CT_PERF_RECORD_AUX_OUTPUT_HW_ID:
    case CT_PERF_RECORD_AUXTRACE_INFO:
    case CT_PERF_RECORD_AUXTRACE:
    case CT_PERF_RECORD_FINISHED_ROUND:
        return self->decodes;
    default:
        return type >= CT_SIMPLEPERF_RECORD_FIRST;
    }
}

static bool take_record(void *context, const struct ct_record *record, struct ct_error *error)
{
    const struct encoder *self = context;
    if (is_left_out(self->injection, record->type))
        return true;
    if (record->type == CT_PERF_RECORD_AUXTRACE)
        return ct_perf_writer_copy_trace(&self->injection->file, record, error) && writer_works(self, error);
    /* perf forgets a thread at its exit, and the last of its trace comes after that. */
    note_time(self, ct_is_side_band(record->type) && record->type != CT_PERF_RECORD_EXIT ? record->time : 0);
    char *out = mempcpy(ct_writer_reserve(self->out, record->size + WORD), record->bytes, record->size);
    const struct ct_perf_event *event = record->event ? as_written(self->injection, record->event) : NULL;
    if (event && gains(event, record->event, CT_PERF_SAMPLE_IDENTIFIER) &&
        event->attr.flags & CT_PERF_ATTR_SAMPLE_ID_ALL)
        out = put_word(out, event->ids[0]);
    return end_record(self, record, out, error);
}

static bool take_gap(void *context, const struct ct_slice *gap, struct ct_error *error)
{
    enum { INSTRUCTION_TRACE = 1, WITH_TIME = 1 };
    const struct encoder *self = context;
    struct {
        struct ct_perf_record_header header;
        uint32_t type, code;
        int32_t cpu, pid, tid, format;
        uint64_t ip, time;
        char message[64];
    } record = {{CT_PERF_RECORD_AUXTRACE_ERROR, 0, sizeof record},
                INSTRUCTION_TRACE,
                gap->gap.cause + 1U,
                gap->place.cpu,
                gap->place.pid,
                gap->place.tid,
                WITH_TIME,
                gap->gap.address,
                gap->time,
                ""};
    snprintf(record.message, sizeof record.message, "%s", ct_name_of_cause(gap->gap.cause));
    note_time(self, 0);
    ct_write(self->out, &record, sizeof record);
    return writer_works(self, error);
}

/* The trace event and perf's dummy event have no samples. */
static void make_room_for_history(struct ct_perf_event *event, const struct ct_itrace *itrace)
{
    enum { DUMMY = 9 };
    struct ct_perf_attr *attr = &event->attr;
    attr->sample_type &= ~(uint64_t)CT_PERF_SAMPLE_AUX;
    attr->aux_sample_size = 0;
    if (event->is_trace || (attr->type == CT_PERF_TYPE_SOFTWARE && attr->config == DUMMY))
        return;
    if (itrace->add_last_branch && !(attr->sample_type & CT_PERF_SAMPLE_BRANCH_STACK)) {
        attr->sample_type |= CT_PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = 0; /* trace has no hardware index, and create_gcov rejects one */
    }
    if (itrace->add_callchain)
        attr->sample_type |= CT_PERF_SAMPLE_CALLCHAIN;
}

/* Events whose samples differ in layout can only be told apart by an identifier, which simpleperf does not
 * record. */
static bool list_events(struct injection *self, const struct ct_itrace *itrace, struct ct_error *error)
{
    size_t count = self->capture->events.count + CT_LENGTH(self->synthesized);
    if (!CT_RESERVE(self->file.events, count) || !(self->made_up_ids = calloc(CT_MAX(count, 1), WORD)))
        return ct_fail_memory(error);
    CT_EACH (event, self->capture->events) {
        struct ct_perf_event *written = &self->file.events.items[self->file.events.count++];
        *written = *event;
        if (itrace)
            make_room_for_history(written, itrace);
    }
    for (size_t i = 0; i < CT_LENGTH(self->synthesized); i++) {
        self->written[i] = &self->file.events.items[self->file.events.count];
        if (self->synthesized[i])
            self->file.events.items[self->file.events.count++] = *self->synthesized[i];
    }
    if (self->file.events.count == self->capture->events.count)
        return true;
    uint64_t id = FIRST_MADE_UP_ID;
    CT_EACH (event, self->file.events) {
        event->attr.sample_type |= CT_PERF_SAMPLE_IDENTIFIER;
        if (event->id_count > 0)
            continue;
        while (ct_perf_event_by_id(self->capture, ++id, NULL))
            continue;
        uint64_t *own = &self->made_up_ids[event - self->file.events.items];
        *own = id;
        event->ids = own;
        event->id_count = 1;
    }
    return true;
}

static bool copy_records(struct injection *self, struct ct_error *error)
{
    struct ct_records *records = ct_records_open(self->capture, CT_RECORDS_IN_FILE_ORDER, error);
    struct encoder encoder = {self, self->file.out, NULL};
    bool done = records;
    const struct ct_record *record;
    while (done && (record = ct_records_next(records, error))) {
        struct ct_sample sample;
        done = ct_record_sample(record, &sample) ? take_sample(&encoder, &sample, error)
                                                 : take_record(&encoder, record, error);
    }
    ct_records_close(records);
    return done && error->status == CT_OK;
}

static void *create_encoder(void *context)
{
    struct encoder *encoder = calloc(1, sizeof *encoder);
    if (encoder)
        encoder->injection = context;
    return encoder;
}

static void begin(void *local, struct ct_work *work)
{
    struct encoder *encoder = local;
    encoder->out = work->out;
    encoder->times = &work->notes;
}

static bool write_file(struct injection *self, struct ct_trace *trace, struct ct_samples *samples,
                       const struct ct_inject_options *options, struct ct_error *error)
{
    struct ct_sample_sink sink = {
        self,           .create = create_encoder, .destroy = free,       .begin = begin,
        .merge = merge, .record = take_record,    .sample = take_sample, .branches = take_branches,
        .gap = take_gap};
    if (!ct_collect_build_ids(trace, options->build_ids ? CT_IDS_OF_FILES : CT_IDS_IN_HEADER,
                              &self->file.binaries, error) ||
        !(self->file.out = ct_writer_open(options->output, self->capture->origins, error)))
        return false;
    bool done = ct_perf_writer_start(&self->file, error) &&
                (samples ? ct_samples_run(samples, &sink, error) : copy_records(self, error)) &&
                ct_perf_writer_finish(&self->file, error) && ct_trace_accept_losses(trace, error);
    return ct_writer_close(self->file.out, done, error);
}

bool ct_write_injected(struct ct_trace *trace, const struct ct_inject_options *options,
                       struct ct_error *error)
{
    const struct ct_capture *capture = trace->capture;
    struct injection self = {.file.source = capture, .capture = capture, .keeps_recorded = true};
    struct ct_itrace itrace;
    struct ct_samples *samples = NULL;
    if (!options->itrace && options->strip)
        return ct_fail(error, CT_ERROR_USAGE, "`strip` needs `itrace`, as in `itrace`=i100000il `strip`");
    if (!options->itrace && capture->events.count == 0)
        return ct_fail(error, CT_ERROR_USAGE,
                       "%s has no records to copy; give `itrace` to make samples of its trace",
                       capture->path);
    if (options->itrace && !ct_itrace_parse(options->itrace, CT_ITRACE_INJECT, capture, &itrace, error))
        return false;
    if (options->itrace && capture->layout.units.count == 0 && (capture->other_trace || options->strip))
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s has no CoreSight instruction trace for `itrace` to decode", capture->path);

    self.decodes = options->itrace && capture->layout.units.count > 0;
    if (self.decodes) {
        if (!(samples = ct_samples_open(trace, &itrace, error)))
            return false;
        self.synthesized[0] = ct_samples_instruction_event(samples);
        self.synthesized[1] = ct_samples_branch_event(samples);
        self.keeps_recorded = !options->strip || itrace.add_last_branch || itrace.add_callchain;
    }
    bool done = list_events(&self, self.decodes ? &itrace : NULL, error) &&
                (self.file.events.count > 0 ||
                 ct_fail(error, CT_ERROR_USAGE, "`itrace` asks for no samples; add i or b")) &&
                write_file(&self, trace, samples, options, error);
    if (samples)
        ct_samples_close(samples);
    ct_perf_writer_clear(&self.file);
    free(self.made_up_ids);
    return done;
}
