/* Counts as an object, and source lines. */
#include "analysis/counts/selected_counts.h"
#include "analysis/source/provenance.h"
#include "symbols/symbols.h"

#include <coretrail/describe.h>
#include <coretrail/results.h>

struct counted {
    struct ct_counted_binary shown;
    struct ct_binary *binary;
    char build_id[CT_BUILD_ID_TEXT_SIZE];
    CT_VEC(struct ct_counted_instruction) instructions;
    CT_VEC(struct ct_counted_edge) edges;
};

struct ct_code_counts {
    CT_VEC(struct counted) binaries;
};

static bool list_instructions(struct counted *counted, const struct ct_selected_counts *selected,
                              const struct ct_binary_counts *counts, struct ct_error *error)
{
    ct_instruction_counts all = {0};
    bool done = ct_counts_expand(counts, &all, error) &&
                (CT_RESERVE(counted->instructions, all.count) || ct_fail_memory(error));
    CT_EACH (one, all)
        if (done && ct_selects_code(selected, counts->binary, one->address))
            counted->instructions.items[counted->instructions.count++] =
                (struct ct_counted_instruction){one->address, one->count, one->taken};
    free(all.items);
    return done;
}

static bool list_edges(struct counted *counted, const struct ct_selected_counts *selected,
                       const struct ct_binary_counts *counts, struct ct_error *error)
{
    for (size_t i = 0; i < counts->edges.count;) {
        struct ct_count edge = ct_count_list_next(&counts->edges, &i);
        if (ct_selects_code(selected, counts->binary, edge.from == CT_OUTSIDE ? edge.to : edge.from) &&
            !CT_PUSH(counted->edges, (struct ct_counted_edge){edge.from, edge.to, edge.count}))
            return ct_fail_memory(error);
    }
    return true;
}

static bool list_binaries(struct ct_code_counts *result, const struct ct_selected_counts *selected,
                          struct ct_error *error)
{
    if (!CT_RESERVE(result->binaries, selected->counts.binaries.count))
        return ct_fail_memory(error);
    CT_EACH (entry, selected->counts.binaries) {
        const struct ct_binary_counts *counts = *entry;
        struct counted *counted = &result->binaries.items[result->binaries.count++];
        *counted = (struct counted){.binary = counts->binary};
        if (!list_instructions(counted, selected, counts, error) ||
            !list_edges(counted, selected, counts, error))
            return false;
        ct_build_id_text(&counts->build_id, counted->build_id);
        counted->shown = (struct ct_counted_binary){counts->binary->path,        counted->build_id,
                                                    counted->instructions.items, counted->instructions.count,
                                                    counted->edges.items,        counted->edges.count};
    }
    return true;
}

struct ct_code_counts *ct_trace_counts(struct ct_trace *trace, const struct ct_filter_options *filter,
                                       struct ct_error *error)
{
    static const struct ct_filter_options everything;
    struct ct_code_counts *counts = calloc(1, sizeof *counts);
    if (!counts) {
        ct_fail_memory(error);
        return NULL;
    }
    struct ct_selected_counts selected;
    bool done = ct_select_counts(&selected, trace, filter ? filter : &everything, error) &&
                list_binaries(counts, &selected, error);
    ct_selected_counts_clear(&selected);
    if (done && ct_trace_accept_losses(trace, error))
        return counts;
    ct_code_counts_free(counts);
    return NULL;
}

void ct_code_counts_free(struct ct_code_counts *counts)
{
    if (!counts)
        return;
    CT_EACH (counted, counts->binaries) {
        free(counted->instructions.items);
        free(counted->edges.items);
    }
    free(counts->binaries.items);
    free(counts);
}

const struct ct_counted_binary *ct_code_counts_binary(const struct ct_code_counts *counts, size_t index)
{
    return index < counts->binaries.count ? &counts->binaries.items[index].shown : NULL;
}

static bool find_source(struct ct_binary *binary, uint64_t address, unsigned depth,
                        struct ct_source_frame *frame)
{
    struct ct_provenance found =
        ct_provenance_of(&(struct ct_frame_detail){.inlines = true, .lines = true}, binary, address);
    const struct ct_scope *scope = found.scope;
    struct ct_source_location location = found.line ? found.line->location : (struct ct_source_location){0};
    for (; depth && scope && scope->caller; depth--, scope = scope->caller)
        location = scope->call;
    if (depth)
        return false;
    *frame = (struct ct_source_frame){
        .file = location.file, .line = location.line, .discriminator = location.discriminator};
    if (found.function.symbol && !(scope && scope->caller))
        frame->function = ct_symbol_name(binary, found.function.symbol);
    else if (scope)
        frame->function = ct_binary_demangle(binary, scope->linkage_name);
    return true;
}

bool ct_code_counts_source(const struct ct_code_counts *counts, size_t index, uint64_t address,
                           unsigned depth, struct ct_source_frame *frame)
{
    return index < counts->binaries.count &&
           find_source(counts->binaries.items[index].binary, address, depth, frame);
}

bool ct_space_source(const struct ct_space *space, uint64_t address, unsigned depth,
                     struct ct_source_frame *frame)
{
    const struct ct_mapping *mapping = ct_space_find(space, address);
    return mapping && find_source(mapping->binary, ct_mapping_address(mapping, address), depth, frame);
}
