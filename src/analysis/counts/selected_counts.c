#include "analysis/counts/selected_counts.h"

#include "analysis/counts/branch_stacks.h"
#include "analysis/counts/execution.h"
#include "image/binary.h"

struct home {
    const struct ct_binary *binary;
    struct ct_mapping mapping;
    uint64_t bias;
};

/* Stands between the source of runs and edges and the counts. */
struct watcher {
    struct ct_selected_counts *selected;
    struct ct_trace *trace;
    const struct ct_tally_sink *sink;
};

static bool watch_run(void *context, const struct ct_run_count *run, struct ct_error *error)
{
    const struct watcher *watcher = context;
    bool needs_home = ct_filter_parts(watcher->selected->filter) & CT_FILTER_CODE;
    const struct ct_mapping *mapping = needs_home ? run->mapping : NULL;
    if (mapping) {
        struct home *home = ct_table_add(&watcher->selected->homes, &mapping->binary, NULL);
        if (!home)
            return ct_fail_memory(error);
        *home =
            (struct home){mapping->binary, *mapping, run->first - ct_mapping_address(mapping, run->first)};
    }
    return watcher->sink->run(watcher->sink->context, run, error);
}

static bool watch_edge(void *context, const struct ct_edge_count *edge, struct ct_error *error)
{
    const struct watcher *watcher = context;
    const struct ct_mapping *source = edge->source, *target = edge->target;
    if (source && target && target->binary != source->binary) {
        struct ct_crossing_key key = {source->binary, target->binary, ct_mapping_address(source, edge->from),
                                      ct_mapping_address(target, edge->to)};
        struct ct_crossing *crossing = ct_table_add(&watcher->selected->crossings, &key, NULL);
        if (!crossing)
            return ct_fail_memory(error);
        crossing->count += edge->count;
    }
    return watcher->sink->edge(watcher->sink->context, edge, error);
}

static bool watch_failure(void *context, const struct ct_run_count *instruction, struct ct_error *error)
{
    const struct watcher *watcher = context;
    struct ct_failure_key key = {instruction->mapping->binary,
                                 ct_mapping_address(instruction->mapping, instruction->last)};
    struct ct_failure *failure = ct_table_add(&watcher->selected->failures, &key, NULL);
    if (failure)
        failure->count += instruction->count;
    return failure || ct_fail_memory(error);
}

static bool produce(void *context, const struct ct_tally_sink *sink, struct ct_error *error)
{
    struct watcher *watcher = context;
    const struct ct_filter *filter = watcher->selected->filter;
    struct ct_tally_sink watched = {watcher, watch_run, watch_edge, .failure = watch_failure};
    watcher->sink = sink;
    if (ct_has_trace(watcher->trace))
        return ct_tally_filtered(watcher->trace, filter, &watched, error);
    if (ct_filter_needs_order(filter))
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "counts from branch stacks cannot be filtered by thread, CPU, time or call; leave "
                       "those filters out");
    struct ct_counts losses = {0};
    bool ok = ct_tally_stacks(watcher->trace, &(struct ct_tally_options){0}, &watched, &losses, error);
    ct_counts_clear(&losses);
    return ok;
}

bool ct_select_counts(struct ct_selected_counts *selected, struct ct_trace *trace,
                      const struct ct_filter_options *filter, struct ct_error *error)
{
    *selected = (struct ct_selected_counts){
        .crossings = CT_TABLE(struct ct_crossing_key, struct ct_crossing),
        .failures = CT_TABLE(struct ct_failure_key, struct ct_failure),
        .homes = CT_TABLE(const struct ct_binary *, struct home),
    };
    return ct_filter_open(trace, filter, &selected->filter, error) &&
           ct_counts_add_from(&selected->counts, produce,
                              &(struct watcher){.selected = selected, .trace = trace}, 1, error) &&
           ct_counts_settle(&selected->counts, error);
}

void ct_selected_counts_clear(struct ct_selected_counts *selected)
{
    ct_counts_clear(&selected->counts);
    ct_table_clear(&selected->crossings);
    ct_table_clear(&selected->failures);
    ct_table_clear(&selected->homes);
    ct_filter_close(selected->filter);
}

bool ct_selects_code(const struct ct_selected_counts *selected, const struct ct_binary *binary,
                     uint64_t address)
{
    if (!(ct_filter_parts(selected->filter) & CT_FILTER_CODE))
        return true;
    const struct home *home = ct_table_find(&selected->homes, &binary);
    return home && ct_filter_mapped(selected->filter, &home->mapping, address + home->bias);
}
