#include "format/export/export.h"

#include "analysis/counts/execution.h"
#include "format/export/pictures.h"

#include <inttypes.h>

static bool choose_event(const struct ct_call_tree *tree, const char *name, struct ct_trace *trace,
                         const struct ct_perf_event **chosen, struct ct_error *error)
{
    CT_EACH (event, tree->events) {
        if (name && strcmp(name, ct_call_tree_unit(tree, *event)) != 0)
            continue;
        *chosen = *event;
        if (!name && tree->events.count > 1)
            ct_notice(&trace->notices, CT_NOTICE_REMARK,
                      "%zu events have samples, and these are of %s; `event` chooses another",
                      tree->events.count, (*event)->name);
        return true;
    }
    return ct_fail(error, CT_ERROR_EMPTY,
                   "no event called '%s' has samples; '%s' does, and `coretrail report` shows all", name,
                   ct_call_tree_unit(tree, tree->events.items[0]));
}

static bool write_flames(struct ct_writer *writer, const struct ct_call_tree *tree,
                         const struct ct_perf_event *event, const struct ct_flames *flames,
                         const struct ct_export_options *options, struct ct_error *error)
{
    if (flames->list.count == 0)
        return ct_fail(error, CT_ERROR_EMPTY, "there are no %s%s", ct_call_tree_unit(tree, event),
                       tree->filter ? " that pass the filters; widen them" : " to show");
    if (options->format == CT_EXPORT_FOLDED)
        return ct_write_folded(writer, flames, error);
    if (options->format == CT_EXPORT_PPROF)
        return ct_write_pprof(writer, tree, event, error);
    struct ct_caption caption = {
        .title = ct_frames_text(tree->frames, "%s", options->title ? options->title : "Flame graph"),
        .unit = ct_call_tree_unit(tree, event),
        .exact = !tree->samples,
    };
    return caption.title ? ct_write_svg(writer, flames, &caption, error) : ct_fail_memory(error);
}

static bool write_stacks(struct ct_writer *writer, struct ct_trace *trace,
                         const struct ct_export_options *options, struct ct_error *error)
{
    struct ct_call_tree *tree = ct_call_tree_open(trace, &options->selection, error);
    if (!tree)
        return false;
    tree->options = (struct ct_call_tree_options){
        .shape = CT_TREE_STACKS,
        .detail = {.inlines = !options->selection.no_inline,
                   .lines = options->format == CT_EXPORT_PPROF,
                   .entry_addresses = !tree->samples,
                   .short_names = options->format != CT_EXPORT_PPROF && !options->full_names},
        .by_comm = true,
        .has_twins = options->format != CT_EXPORT_PPROF,
        .in_order = options->format == CT_EXPORT_PPROF,
    };
    const struct ct_perf_event *event = NULL;
    struct ct_flames flames = {0};
    bool ok = ct_call_tree_fill(tree, trace, error) &&
              choose_event(tree, options->event, trace, &event, error) &&
              ct_flames_from_tree(&flames, tree, event,
                                  options->format == CT_EXPORT_FOLDED ? 0 : CT_FINEST_FLAME, error) &&
              write_flames(writer, tree, event, &flames, options, error);
    ct_flames_clear(&flames);
    ct_call_tree_close(tree);
    return ok;
}

static void add_remarks(struct ct_trace *trace, const struct ct_timeline *timeline)
{
    struct ct_notices *notices = &trace->notices;
    if (!timeline->is_timed)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the timeline counts each thread's instructions, one to a %s, because %s",
                  timeline->has_system ? "nanosecond" : "microsecond", ct_trace_why_timeless(trace));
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
                  "the timeline leaves out the last %" PRIu64 " %s; `time` chooses a shorter span",
                  timeline->surplus_marks,
                  timeline->has_system ? "gaps, exceptions and turns on a CPU" : "gaps and exceptions");
    if (timeline->has_skipped)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the trace before `time` was skipped, so callers from long before appear only once "
                  "something returns to them");
    if (timeline->filtered_instructions)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the filters leave out %" PRIu64 " of the %" PRIu64 " instructions that were decoded",
                  timeline->filtered_instructions, trace->totals.instructions);
}

static bool write_timeline(struct ct_writer *writer, struct ct_trace *trace,
                           const struct ct_export_options *options, struct ct_error *error)
{
    enum { DEFAULT_MAX_CALLS = 200000 };
    bool is_perfetto = options->format == CT_EXPORT_PERFETTO;
    struct ct_timeline timeline = {
        .min_duration = options->min_duration,
        .max_spans = options->max_calls ? options->max_calls : DEFAULT_MAX_CALLS,
        .max_depth = options->selection.max_stack ? options->selection.max_stack : CT_DEFAULT_MAX_STACK,
        .short_names = !options->full_names,
        .has_system = is_perfetto,
    };
    bool ok = (!is_perfetto || ct_outfile_refuse_terminal(&writer->file, "a Perfetto trace", error)) &&
              ct_timeline_fill(&timeline, trace, &options->selection.filter, error);
    if (ok)
        add_remarks(trace, &timeline);
    ok = ok &&
         (timeline.spans.count ||
          ct_fail(error, CT_ERROR_EMPTY, "no call is left for the timeline; widen the filters and limits")) &&
         (is_perfetto ? ct_write_perfetto : ct_write_chrome)(writer, &timeline, error);
    ct_timeline_clear(&timeline);
    return ok;
}

bool ct_write_export(struct ct_writer *writer, struct ct_trace *trace,
                     const struct ct_export_options *options, struct ct_error *error)
{
    if (options->format == CT_EXPORT_PPROF &&
        !ct_outfile_refuse_terminal(&writer->file, "a pprof profile", error))
        return false;
    bool is_timeline = options->format == CT_EXPORT_CHROME || options->format == CT_EXPORT_PERFETTO;
    if (!is_timeline && options->format != CT_EXPORT_LCOV)
        return write_stacks(writer, trace, options, error);
    const struct ct_selection *selection = &options->selection;
    const char *what = is_timeline ? "a timeline" : "coverage";
    if (selection->itrace || selection->no_itrace || selection->weight != CT_WEIGHT_INSTRUCTIONS ||
        options->event)
        return ct_fail(error, CT_ERROR_USAGE,
                       "%s is of the whole trace, so it takes no `itrace`, `event` or `weight`", what);
    if (!ct_has_trace(trace))
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s needs CoreSight trace, and this capture has none; record with -e cs_etm//, or export its "
            "samples as folded, svg or pprof",
            what);
    return is_timeline ? write_timeline(writer, trace, options, error)
                       : ct_write_lcov(writer, trace, &selection->filter, error);
}
