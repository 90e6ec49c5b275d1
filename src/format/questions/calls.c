/* The durations of calls as a table, with histograms and the causes of the slowest, or as JSON. */
#include "analysis/calls/stopwatch.h"
#include "format/questions/questions.h"

#include <inttypes.h>

enum { DEFAULT_SLOWEST = 5, BAR_WIDTH = 40, CAUSE_SHARE = 10, NANOSECONDS = 1000000000 };

static const char *const units[] = {"instructions", "cycles", "nanoseconds"};

struct page {
    struct ct_writer *writer;
    const struct ct_calls_options *options;
    const struct ct_call_times *times;
    bool is_timed, selects_times; /* the second: a start can be given to --time */
};

/* A callee that accounts for at least a tenth of what a call took beyond the median one. */
struct cause {
    struct ct_callee callee, usual;
    int depth; /* from 1 */
};

typedef CT_VEC(struct cause) cause_list;

static uint64_t excess_of(const struct cause *cause)
{
    return cause->callee.total - CT_MIN(cause->usual.total, cause->callee.total);
}

static const struct ct_timed_call *median_call(const struct ct_routine_durations *routine)
{
    return ct_percentile(routine, 50)->example;
}

static int greatest_excess_first(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return excess_of(a) != excess_of(b)
               ? CT_COMPARE(excess_of(b), excess_of(a))
               : strcmp(a->callee.chain[a->depth - 1], b->callee.chain[b->depth - 1]);
}

/* Appends those directly below PARENT, each followed by its own. False when memory runs out. */
static bool find_causes(const struct ct_timed_call *call, const struct ct_timed_call *median,
                        const struct cause *parent, cause_list *causes)
{
    int depth = parent->depth;
    if (!median || call->duration <= median->duration || depth == CT_CALLEE_DEPTH)
        return true;
    cause_list found = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < call->callees.count; i++) {
        const struct ct_callee *callee = ct_table_at(&call->callees, i);
        if (!callee->chain[depth] || (depth + 1 < CT_CALLEE_DEPTH && callee->chain[depth + 1]) ||
            memcmp(callee->chain, parent->callee.chain, (size_t)depth * sizeof *callee->chain) != 0)
            continue;
        const struct ct_callee *usual = ct_table_find(&median->callees, callee);
        struct cause cause = {*callee, usual ? *usual : (struct ct_callee){.calls = 0}, depth + 1};
        ok = excess_of(&cause) * CAUSE_SHARE < call->duration - median->duration || CT_PUSH(found, cause);
    }
    CT_SORT(found, greatest_excess_first);
    CT_EACH (cause, found)
        ok = ok && CT_PUSH(*causes, *cause) && find_causes(call, median, cause, causes);
    free(found.items);
    return ok;
}

static void write_row(const struct page *page, const struct ct_routine_durations *routine)
{
    ct_writef(page->writer, "%9" PRIu64 " %12" PRIu64, routine->calls, routine->total);
    if (page->is_timed)
        ct_writef(page->writer, " %11" PRIu64, routine->off_cpu);
    if (routine->calls)
        ct_writef(page->writer, " %9" PRIu64 " %9" PRIu64 " %9" PRIu64 " %10" PRIu64,
                  routine->bins.items->least, ct_percentile(routine, 50)->least,
                  ct_percentile(routine, 99)->least, ct_percentile(routine, 100)->most);
    else
        ct_writef(page->writer, " %9s %9s %9s %10s", "-", "-", "-", "-");
    ct_writef(page->writer, " %5" PRIu64 "  %s  (%s)\n", routine->cut, routine->name, routine->binary);
}

static unsigned bits_of(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static void write_histogram(struct ct_writer *writer, const struct ct_routine_durations *routine)
{
    uint64_t counts[65] = {0}, most = 1;
    CT_EACH (bin, routine->bins) {
        counts[bits_of(bin->least)] += bin->count;
        most = CT_MAX(most, counts[bits_of(bin->least)]);
    }
    ct_writef(writer, "%12s %9s\n", "At least", "Calls");
    for (unsigned bits = bits_of(routine->bins.items->least);
         bits <= bits_of(ct_percentile(routine, 100)->most); bits++) {
        ct_writef(writer, "%12" PRIu64 " %9" PRIu64 "%s", bits ? (uint64_t)1 << (bits - 1) : 0, counts[bits],
                  counts[bits] ? "  " : "");
        for (uint64_t i = 0; i * most < counts[bits] * BAR_WIDTH; i++)
            ct_write_text(writer, "#");
        ct_write_text(writer, "\n");
    }
}

static void write_seconds(struct ct_writer *writer, const char *before, uint64_t time)
{
    ct_writef(writer, "%s%" PRIu64 ".%09" PRIu64, before, time / NANOSECONDS, time % NANOSECONDS);
}

static void write_command(const struct page *page, const struct ct_timed_call *call)
{
    const char *input = page->options->input_arguments;
    ct_writef(page->writer, "    coretrail export --format=chrome -o call.json%s%s", input ? " " : "",
              input ? input : "");
    if (call->tid >= 0)
        ct_writef(page->writer, " --tid %d", call->tid);
    if (page->selects_times) {
        write_seconds(page->writer, " --time ", call->start);
        write_seconds(page->writer, ",", call->start + call->duration);
    }
    ct_write_text(page->writer, "\n");
}

static void write_call(const struct page *page, const struct ct_timed_call *call,
                       const struct ct_timed_call *median, const cause_list *causes)
{
    struct ct_writer *writer = page->writer;
    ct_writef(writer, "\n  %" PRIu64 " %s", call->duration, units[page->times->weight]);
    if (call->tid >= 0)
        ct_writef(writer, " in thread %d", call->tid);
    if (page->is_timed)
        write_seconds(writer, ", at ", call->start);
    else
        ct_writef(writer, ", after %" PRIu64, call->start);
    if (call->off_cpu)
        ct_writef(writer, ", %" PRIu64 " of them off the CPU", call->off_cpu);
    ct_write_text(writer, "\n");
    CT_EACH (cause, *causes)
        ct_writef(
            writer, "    %+11" PRId64 "  %*s%s: %" PRIu64 " call%s, against %" PRIu64 " in the median call\n",
            (int64_t)excess_of(cause), 2 * (cause->depth - 1), "", cause->callee.chain[cause->depth - 1],
            cause->callee.calls, cause->callee.calls == 1 ? "" : "s", cause->usual.calls);
    if (median && !causes->count && call->duration > median->duration)
        ct_writef(writer, "    %+11" PRId64 "  in itself, or spread over its callees\n",
                  (int64_t)(call->duration - median->duration));
    write_command(page, call);
}

static void write_json_call(const struct page *page, const struct ct_timed_call *call,
                            const cause_list *causes)
{
    struct ct_writer *writer = page->writer;
    ct_writef(writer, "{\"tid\": %d, \"start\": %" PRIu64 ", \"duration\": %" PRIu64, call->tid, call->start,
              call->duration);
    if (page->is_timed)
        ct_writef(writer, ", \"off_cpu\": %" PRIu64, call->off_cpu);
    ct_write_text(writer, page->times->explains ? ", \"causes\": [" : "");
    CT_EACH (cause, *causes) {
        ct_write_text(writer, cause == causes->items ? "{\"name\": \"" : ", {\"name\": \"");
        ct_write_json_text(writer, cause->callee.chain[cause->depth - 1]);
        ct_writef(writer, "\", \"depth\": %d, \"excess\": %" PRIu64 ", \"calls\": %" PRIu64 "}", cause->depth,
                  excess_of(cause), cause->callee.calls);
    }
    ct_write_text(writer, page->times->explains ? "]}" : "}");
}

static bool write_slowest(const struct page *page, const struct ct_routine_durations *routine)
{
    cause_list causes = {0};
    bool ok = true;
    CT_EACH (call, routine->slowest) {
        causes.count = 0;
        ok = ok && find_causes(call, median_call(routine), &(struct cause){.depth = 0}, &causes);
        if (page->options->json) {
            ct_write_text(page->writer, call == routine->slowest.items ? "" : ", ");
            write_json_call(page, call, &causes);
        } else {
            write_call(page, call, median_call(routine), &causes);
        }
    }
    free(causes.items);
    return ok;
}

static bool write_text(const struct page *page)
{
    const struct ct_table *routines = &page->times->durations.routines;
    ct_writef(page->writer, "Durations are in %s.\n\n%9s %12s%s %9s %9s %9s %10s %5s  Function\n",
              units[page->times->weight], "Calls", "Total", page->is_timed ? "     Off CPU" : "", "Min",
              "Median", "p99", "Max", "Cut");
    for (size_t i = 0; i < routines->count; i++)
        write_row(page, ct_table_at(routines, i));
    for (size_t i = 0; i < routines->count; i++) {
        const struct ct_routine_durations *routine = ct_table_at(routines, i);
        if (!routine->slowest.count)
            continue;
        ct_writef(page->writer, "\n%s  (%s)\n", routine->name, routine->binary);
        write_histogram(page->writer, routine);
        if (!write_slowest(page, routine))
            return false;
    }
    return true;
}

static bool write_json_routine(const struct page *page, const struct ct_routine_durations *routine)
{
    struct ct_writer *writer = page->writer;
    ct_write_text(writer, "  {\"name\": \"");
    ct_write_json_text(writer, routine->name);
    ct_write_text(writer, "\", \"binary\": \"");
    ct_write_json_text(writer, routine->binary);
    ct_writef(writer, "\", \"calls\": %" PRIu64 ", \"cut\": %" PRIu64 ", \"total\": %" PRIu64, routine->calls,
              routine->cut, routine->total);
    if (page->is_timed)
        ct_writef(writer, ", \"off_cpu\": %" PRIu64, routine->off_cpu);
    if (routine->calls)
        ct_writef(writer,
                  ", \"min\": %" PRIu64 ", \"median\": %" PRIu64 ", \"p99\": %" PRIu64 ", \"max\": %" PRIu64,
                  routine->bins.items->least, ct_percentile(routine, 50)->least,
                  ct_percentile(routine, 99)->least, ct_percentile(routine, 100)->most);
    else
        ct_write_text(writer, ", \"min\": null, \"median\": null, \"p99\": null, \"max\": null");
    ct_write_text(writer, ", \"slowest\": [");
    bool ok = write_slowest(page, routine);
    ct_write_text(writer, "]}");
    return ok;
}

static bool write_json(const struct page *page)
{
    const struct ct_table *routines = &page->times->durations.routines;
    bool ok = true;
    ct_writef(page->writer, "{\"unit\": \"%s\", \"functions\": [", units[page->times->weight]);
    for (size_t i = 0; ok && i < routines->count; i++) {
        ct_write_text(page->writer, i ? ",\n" : "\n");
        ok = write_json_routine(page, ct_table_at(routines, i));
    }
    ct_write_text(page->writer, "\n]}\n");
    return ok;
}

bool ct_write_calls(struct ct_writer *writer, struct ct_trace *trace, const struct ct_calls_options *options,
                    struct ct_error *error)
{
    enum ct_weight natural = ct_trace_has_times(trace) ? CT_WEIGHT_TIME : CT_WEIGHT_INSTRUCTIONS;
    struct ct_call_times times = {.weight = options->has_weight ? options->weight : natural,
                                  .explains = options->filter.symbols != NULL};
    if (times.weight >= CT_LENGTH(units))
        return ct_fail(error, CT_ERROR_USAGE, "a duration is in instructions, cycles or time");
    ct_durations_init(&times.durations, options->slowest                  ? options->slowest
                                        : times.explains || options->json ? DEFAULT_SLOWEST
                                                                          : 0);
    bool is_timed = times.weight == CT_WEIGHT_TIME;
    struct page page = {writer, options, &times, is_timed, is_timed && !ct_trace_why_timeless(trace)};
    bool ok = ct_time_calls(&times, trace, &options->filter, error) &&
              (times.durations.routines.count ||
               ct_fail(error, CT_ERROR_EMPTY, "no call begins in the trace%s",
                       times.filter ? " that passes the filters; widen them. An inlined function has no calls"
                                    : "")) &&
              ((options->json ? write_json(&page) : write_text(&page)) || ct_fail_memory(error));
    ct_call_times_clear(&times);
    return ok;
}
