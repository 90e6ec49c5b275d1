#include "analysis/rows/call_rows.h"
#include "analysis/rows/range_rows.h"

struct ct_row_cursor {
    struct ct_row_sink sink;
    enum ct_row_kind kind;
    struct ct_sample_options options;
    bool has_ended, has_failed;
    struct ct_error error;
    ct_words words;
    const char *event; /* of the latest sample, whose place and numbers follow */
    struct ct_place place;
    struct ct_sample_row sample;
};

static bool describe(struct ct_row_cursor *cursor, const struct ct_trace_sample *sample)
{
    struct ct_trace *trace = cursor->sink.trace;
    struct ct_place place = {sample->space, sample->space, sample->comm,
                             sample->cpu,   sample->pid,   .tid = sample->tid};
    if (sample->event == cursor->event && ct_same_place(&place, &cursor->place) &&
        place.cpu == cursor->place.cpu)
        return true;
    cursor->event = sample->event;
    cursor->place = place;
    return ct_row_origin_of(trace, &place, &cursor->sample.at, &cursor->error) &&
           ct_number_text(trace, sample->event, &cursor->sample.event, &cursor->error);
}

static bool add_words(struct ct_row_cursor *cursor, const void *words, size_t size, uint32_t *first)
{
    *first = (uint32_t)cursor->words.count;
    if (cursor->words.count > UINT32_MAX)
        return ct_fail(&cursor->error, CT_ERROR_LIMIT, "a batch's stacks pass 32 GiB; read fewer rows");
    if (!size)
        return true;
    void *copy = ct_words_add(&cursor->words, size);
    return copy ? memcpy(copy, words, size) != NULL : ct_fail_memory(&cursor->error);
}

static bool give_sample(struct ct_row_cursor *cursor, const struct ct_trace_sample *sample)
{
    struct ct_sample_row *row = &cursor->sample;
    if (!describe(cursor, sample))
        return false;
    row->at.time = sample->time;
    row->at.flags = sample->flags;
    row->ip = sample->ip;
    row->addr = sample->addr;
    row->period = sample->period;
    row->kind = sample->kind;
    row->callchain_count = (uint32_t)sample->callchain_count;
    row->branch_count = (uint32_t)sample->branch_count;
    return add_words(cursor, sample->callchain, sample->callchain_count * sizeof *sample->callchain,
                     &row->callchain) &&
           add_words(cursor, sample->branches, sample->branch_count * sizeof *sample->branches,
                     &row->branches) &&
           ct_give_row(&cursor->sink, row, sizeof *row, &cursor->error);
}

static bool take_samples(void *context, const struct ct_trace_sample *samples, size_t count)
{
    struct ct_row_cursor *cursor = context;
    for (size_t i = 0; i < count; i++)
        if (ct_wants_row(&cursor->sink, samples[i].time) && !give_sample(cursor, &samples[i]))
            return false;
    return true;
}

static bool make_sample_rows(struct ct_row_cursor *cursor)
{
    struct ct_error error;
    cursor->event = NULL;
    cursor->error.status = CT_OK;
    bool done = ct_trace_samples(cursor->sink.trace, &cursor->options, take_samples, cursor, &error);
    if (!done && cursor->error.status == CT_OK)
        cursor->error = error;
    return done;
}

static bool make_trace_rows(struct ct_row_cursor *cursor, struct ct_error *error)
{
    struct ct_trace *trace = cursor->sink.trace;
    struct ct_filter *filter = NULL;
    bool done = ct_filter_open(trace, &cursor->options.filter, &filter, error) &&
                ct_filter_suits_trace(filter, trace, error) &&
                (cursor->kind == CT_ROWS_CALLS ? ct_make_call_rows : ct_make_range_rows)(&cursor->sink,
                                                                                         filter, error);
    ct_filter_close(filter);
    return done && ct_trace_accept_losses(trace, error);
}

static void make_rows(void *context)
{
    struct ct_row_cursor *cursor = context;
    cursor->has_failed = !(cursor->kind == CT_ROWS_SAMPLES ? make_sample_rows(cursor)
                                                           : make_trace_rows(cursor, &cursor->error));
    cursor->has_ended = true;
}

static const char *why_refused(const struct ct_trace *trace, enum ct_row_kind kind,
                               const struct ct_sample_options *options)
{
    if (kind > CT_ROWS_SAMPLES)
        return "a cursor is over ranges, calls or samples";
    if (trace->options.single_pass)
        return "a cursor can go back, so open the trace without `single_pass`";
    if (kind != CT_ROWS_SAMPLES && options && (options->itrace || options->no_itrace))
        return "`itrace` and `no_itrace` are for a cursor over samples";
    return NULL;
}

struct ct_row_cursor *ct_rows_open(struct ct_trace *trace, enum ct_row_kind kind,
                                   const struct ct_sample_options *options, struct ct_error *error)
{
    const char *refusal = why_refused(trace, kind, options);
    struct ct_row_cursor *cursor = refusal ? NULL : malloc(sizeof *cursor);
    if (cursor)
        *cursor = (struct ct_row_cursor){.sink = {trace, .maker = {make_rows, .context = cursor}},
                                         .kind = kind,
                                         .options = options ? *options : (struct ct_sample_options){0}};
    else if (refusal)
        ct_fail(error, CT_ERROR_USAGE, "%s", refusal);
    else
        ct_fail_memory(error);
    return cursor;
}

static bool resume(struct ct_row_cursor *cursor, struct ct_error *error)
{
    struct ct_trace *trace = cursor->sink.trace;
    if (!cursor->sink.maker.is_paused && !ct_trace_may_decode(trace, error))
        return false;
    trace->has_paused_cursor = false;
    bool resumed = ct_coroutine_resume(&cursor->sink.maker);
    trace->has_paused_cursor = cursor->sink.maker.is_paused;
    return resumed || ct_fail(error, CT_ERROR_MEMORY, "the system refused a thread; free some memory");
}

static void start_over(struct ct_row_cursor *cursor)
{
    cursor->sink.is_cancelled = true;
    if (cursor->sink.maker.is_paused)
        resume(cursor, &cursor->error);
    cursor->sink.is_cancelled = cursor->has_ended = cursor->has_failed = false;
    cursor->sink.beyond = 0;
}

void ct_rows_close(struct ct_row_cursor *cursor)
{
    if (!cursor)
        return;
    start_over(cursor);
    free(cursor->words.items);
    free(cursor);
}

bool ct_rows_read(struct ct_row_cursor *cursor, void *rows, size_t row_size, size_t capacity, size_t *count,
                  struct ct_error *error)
{
    struct ct_row_sink *sink = &cursor->sink;
    *count = cursor->words.count = 0;
    if (!capacity || row_size < sizeof(struct ct_row_origin))
        return ct_fail(error, CT_ERROR_USAGE, "a batch must have room for a row");
    sink->next = rows;
    sink->end = sink->next + capacity * row_size;
    sink->row_size = row_size;
    if (!cursor->has_ended && !resume(cursor, error))
        return false;
    /* The rows before a failure are sound, so it waits for the next read. */
    *count = (size_t)(sink->next - (char *)rows) / row_size;
    if (*count || !cursor->has_failed)
        return true;
    *error = cursor->error;
    return false;
}

void ct_rows_seek(struct ct_row_cursor *cursor, uint64_t time)
{
    enum { FAR = 10 * 1000 * 1000 }; /* in nanoseconds: about as much trace as it takes to start over */
    const struct ct_row_sink *sink = &cursor->sink;
    if (time < sink->beyond || cursor->has_failed || (sink->can_skip && time - sink->beyond > FAR))
        start_over(cursor);
    cursor->sink.from = time;
}

const uint64_t *ct_rows_words(const struct ct_row_cursor *cursor, size_t *count)
{
    *count = cursor->words.count;
    return cursor->words.items;
}

const struct ct_space *ct_trace_space(const struct ct_trace *trace, uint32_t number)
{
    const struct ct_space *const *spaces = trace->row_spaces.entries;
    return number && number <= trace->row_spaces.count ? spaces[number - 1] : NULL;
}

const char *ct_trace_text(const struct ct_trace *trace, uint32_t number)
{
    const struct ct_names *texts = &trace->row_texts;
    return number && number <= texts->table.count ? ct_names_at(texts, number - 1) : NULL;
}
