#include "analysis/counts/first_runs.h"

#include "engine/session.h"

struct first_runs {
    struct ct_counts *counts;
    CT_VEC(bool) seen; /* by the number of a path */
};

static bool add_path(struct ct_counts *counts, const struct ct_path *path)
{
    const struct ct_mapping *mapping = &path->region->mapping;
    struct ct_binary_counts *entry =
        ct_counts_entry(counts, mapping->binary->path, ct_binary_build_id(mapping->binary));
    for (size_t i = 0; entry && i < path->range_count; i++)
        if (!ct_table_add(&entry->first_runs,
                          &(uint64_t){ct_mapping_address(mapping, mapping->start + path->ranges[i].start)},
                          NULL))
            return false;
    return entry != NULL;
}

static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct first_runs *runs = context;
    for (size_t i = 0; slice->kind == CT_SLICE_STEPS && i < slice->steps.count; i++) {
        const struct ct_path *path = ct_first_step(&slice->steps)[i].path;
        if (!CT_REACH(runs->seen, path->number) ||
            (!runs->seen.items[path->number] && !add_path(runs->counts, path)))
            return ct_fail_memory(error);
        runs->seen.items[path->number] = true;
    }
    return true;
}

bool ct_counts_add_first_runs(struct ct_counts *counts, struct ct_trace *trace, struct ct_error *error)
{
    struct first_runs runs = {.counts = counts};
    bool done =
        ct_each_slice(trace, &(struct ct_session_options){.any_clock = true}, take_slice, &runs, error);
    free(runs.seen.items);
    return done;
}
