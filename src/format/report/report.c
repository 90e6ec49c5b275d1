/* Decides what a report shows, from the options and from what the capture holds. */
#include "format/report/report.h"

#include "format/report/parts.h"

#include "analysis/counts/execution.h"
#include "analysis/samples/samples.h"

#include <inttypes.h>

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

static bool parse_call_graph(const char *text, struct ct_report_plan *plan, struct ct_error *error)
{
    while (*(text += strspn(text, ","))) {
        size_t length = strcspn(text, ",");
        char *end;
        double number = strtod(text, &end);
        if (is_word(text, length, "none"))
            plan->graphs = false;
        else if (is_word(text, length, "caller") || is_word(text, length, "callee"))
            plan->callers_first = is_word(text, length, "caller");
        else if (end == text + length && number >= 0 && number <= 100)
            plan->graph_limit = number;
        else if (!is_word(text, length, "graph") && !is_word(text, length, "function") &&
                 !is_word(text, length, "percent"))
            return ct_fail(
                error, CT_ERROR_USAGE,
                "`call_graph` does not know '%.*s'; use none, graph, caller, callee or a least percentage",
                (int)CT_MIN(length, 64), text);
        text += length;
    }
    return true;
}

/* The fields that some sample will have. */
static uint64_t sample_fields(const struct ct_call_tree *tree, const struct ct_trace *trace,
                              const char *itrace_text)
{
    uint64_t fields = 0;
    CT_EACH (event, trace->capture->events)
        fields |= event->attr.sample_type;
    const struct ct_perf_event *synthesized = ct_samples_instruction_event(tree->samples);
    if (synthesized)
        fields |= synthesized->attr.sample_type;
    struct ct_itrace itrace;
    if (itrace_text &&
        ct_itrace_parse(itrace_text, CT_ITRACE_REPORT, trace->capture, &itrace, &(struct ct_error){0}))
        fields |= (itrace.add_callchain ? CT_PERF_SAMPLE_CALLCHAIN : 0) |
                  (itrace.add_last_branch ? CT_PERF_SAMPLE_BRANCH_STACK : 0);
    return fields;
}

static bool is_on(enum ct_switch value, bool by_default)
{
    return value == CT_SWITCH_DEFAULT ? by_default : value == CT_SWITCH_ON;
}

static bool choose_shape(struct ct_report_plan *plan, struct ct_call_tree *tree, const struct ct_trace *trace,
                         struct ct_error *error)
{
    const struct ct_report_options *options = plan->options;
    uint64_t fields = tree->samples ? sample_fields(tree, trace, options->selection.itrace) : 0;
    bool has_stacks = fields & CT_PERF_SAMPLE_BRANCH_STACK, has_chains = fields & CT_PERF_SAMPLE_CALLCHAIN;
    bool by_branch = is_on(options->branch_stack, has_stacks && options->children != CT_SWITCH_ON);
    bool has_branches = has_stacks || !tree->samples || ct_samples_branch_event(tree->samples);
    if (options->branch_history ? !has_stacks : by_branch && !has_branches)
        return ct_fail(error, CT_ERROR_UNSUPPORTED, "the samples have no branch stacks; %s",
                       ct_has_trace(trace) ? "add l to `itrace`" : "record with perf record -b");
    if (options->branch_history) {
        tree->options.shape = CT_TREE_HISTORY;
        plan->graphs = true;
    } else if (by_branch) {
        tree->options.shape = CT_TREE_BRANCHES;
        if (tree->weight != CT_WEIGHT_INSTRUCTIONS)
            return ct_fail(error, CT_ERROR_USAGE, "`branch_stack` counts branches, so it takes no `weight`");
    } else if (has_chains || !tree->samples) {
        plan->callers_first = plan->children = is_on(options->children, has_chains);
        plan->graphs = has_chains || plan->children || options->call_graph;
    }
    if (options->call_graph && !parse_call_graph(options->call_graph, plan, error))
        return false;
    if (tree->options.shape == CT_TREE_FLAT && (plan->children || plan->graphs))
        tree->options.shape = CT_TREE_STACKS;
    return true;
}

static bool make_plan(struct ct_report_plan *plan, struct ct_call_tree *tree, const struct ct_trace *trace,
                      struct ct_error *error)
{
    static const char *const default_keys[] = {
        [CT_TREE_FLAT] = "comm,dso,symbol",
        [CT_TREE_STACKS] = "comm,dso,symbol",
        [CT_TREE_HISTORY] = "srcline,symbol,dso",
        [CT_TREE_BRANCHES] = "comm,dso_from,symbol_from,symbol_to,cycles",
    };
    if (!choose_shape(plan, tree, trace, error))
        return false;
    enum ct_tree_shape shape = tree->options.shape;
    tree->options.detail = (struct ct_frame_detail){
        .inlines = shape == CT_TREE_STACKS && !plan->options->selection.no_inline,
        .lines = shape == CT_TREE_HISTORY,
        .addresses_without_lines = shape == CT_TREE_HISTORY,
        .bare_addresses = tree->samples != NULL,
        .entry_addresses = shape == CT_TREE_STACKS || tree->weight == CT_WEIGHT_CALLS,
    };
    const char *keys = plan->options->sort && *plan->options->sort ? plan->options->sort : "+";
    bool extends = *keys == '+';
    /* Stored counts know no threads. */
    const char *defaults = default_keys[shape] + (plan->is_stored ? strlen("comm,") : 0);
    return (!extends || ct_columns_add(&plan->columns, defaults, &tree->options, error)) &&
           ct_columns_add(&plan->columns, keys + extends, &tree->options, error);
}

static bool write_preamble(struct ct_writer *writer, const struct ct_call_tree *tree, bool is_stored)
{
    static const struct {
        const char *label;
        enum ct_filter_list list;
    } lists[] = {{"dso", CT_FILTER_DSOS}, {"comm", CT_FILTER_COMMS}, {"symbol", CT_FILTER_SYMBOLS}};
    ct_write_text(writer, tree->samples ? "# These figures come from samples.\n#\n"
                          : is_stored
                              ? "# These figures come from a counts file.\n#\n"
                              : "# These figures come from the whole trace: nothing is sampled.\n#\n");
    for (size_t i = 0; i < CT_LENGTH(lists); i++) {
        const char *name = ct_filter_only_name(tree->filter, lists[i].list);
        if (name && !(name = ct_frames_text(tree->frames, "%s", name)))
            return false;
        if (name)
            ct_writef(writer, "# %s: %s\n", lists[i].label, name);
    }
    ct_writef(writer, "#\n# Total Lost Samples: %" PRIu64 "\n#\n", tree->lost_samples);
    return true;
}

static bool write_tables(struct ct_writer *writer, const struct ct_report_plan *plan,
                         const struct ct_call_tree *tree, struct ct_error *error)
{
    bool ok = plan->options->quiet || write_preamble(writer, tree, plan->is_stored);
    for (size_t i = 0; ok && i < tree->events.count; i++) {
        struct ct_rows rows = {.tree = tree, .columns = &plan->columns, .event = tree->events.items[i]};
        ok = ct_rows_fill(&rows, plan->children) && ct_write_table(writer, plan, &rows);
        ct_rows_clear(&rows);
    }
    return ok || ct_fail_memory(error);
}

static bool write_shares(struct ct_writer *writer, struct ct_trace *trace,
                         const struct ct_report_options *options, struct ct_error *error)
{
    struct ct_selection selection = options->selection;
    /* A history is of samples: those recorded with the trace if there are any, or else synthesized ones. */
    if (options->branch_history && !selection.itrace && ct_has_trace(trace))
        selection.itrace = trace->capture->has_samples ? "L" : "il";
    struct ct_report_options settled = *options;
    settled.selection = selection;
    struct ct_report_plan plan = {.options = &settled,
                                  .columns.full_paths = options->full_source_path,
                                  .graph_limit = 0.5,
                                  .is_stored = trace->stored != NULL};
    struct ct_call_tree *tree = ct_call_tree_open(trace, &selection, error);
    bool ok = tree && make_plan(&plan, tree, trace, error) && ct_call_tree_fill(tree, trace, error);
    if (ok) {
        plan.graphs &= tree->has_callers || tree->options.shape == CT_TREE_HISTORY;
        ok = write_tables(writer, &plan, tree, error);
    }
    ct_call_tree_close(tree);
    return ok;
}

bool ct_write_report(struct ct_writer *writer, struct ct_trace *trace,
                     const struct ct_report_options *options, struct ct_error *error)
{
    return (options->annotate ? ct_write_annotation : write_shares)(writer, trace, options, error);
}
