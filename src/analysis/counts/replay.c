#include "analysis/counts/replay.h"

#include "image/state.h"

/* Where a file seems to be mapped. An edge to address 0 would be one whose target is unknown. */
#define BASE (UINT64_C(1) << 32)

static uint64_t mapped_address(struct ct_binary *binary, uint64_t address)
{
    return address == CT_OUTSIDE || ct_is_kernel_code(binary) ? address
                                                              : BASE + ct_binary_file_offset(binary, address);
}

static bool replay_binary(struct ct_count_replay *replay, const struct ct_binary_counts *entry,
                          struct ct_mapping *mapping, const struct ct_tally_sink *sink,
                          struct ct_error *error)
{
    struct ct_binary *binary = entry->binary;
    bool is_kernel = ct_is_kernel_code(binary);
    *mapping = (struct ct_mapping){is_kernel ? 0 : BASE, CT_OUTSIDE, 0, binary, is_kernel};
    CT_EACH (item, entry->runs) {
        uint64_t first = mapped_address(binary, item->from);
        struct ct_run_count run = {.mapping = mapping,
                                   .first = first,
                                   .last = first + (item->to - item->from),
                                   .count = item->count,
                                   .isa = item->isa,
                                   .ends_untaken = item->flags};
        if (!sink->run(sink->context, &run, error))
            return false;
    }
    CT_EACH (item, entry->edges) {
        struct ct_edge_count edge = {.source = item->from == CT_OUTSIDE ? NULL : mapping,
                                     .target = item->to == CT_OUTSIDE ? NULL : mapping,
                                     .from = mapped_address(binary, item->from),
                                     .to = mapped_address(binary, item->to),
                                     .count = item->count,
                                     .flags = item->flags};
        if (!(item->flags & CT_IS_SKIPPED) && (item->from != CT_OUTSIDE || replay->has_arrivals) &&
            !sink->edge(sink->context, &edge, error))
            return false;
    }
    return true;
}

static bool replay_all(void *context, const struct ct_tally_options *options,
                       const struct ct_tally_sink *sink, struct ct_error *error)
{
    struct ct_count_replay *replay = context;
    if (options->group)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "a counts file knows no threads, CPUs, times or calls; leave those keys and filters out, or "
            "report on the capture");
    /* Each has its own, since a sink may know a mapping by its address. */
    size_t count = replay->counts->binaries.count;
    struct ct_mapping *mappings = calloc(count + 1, sizeof *mappings);
    bool done = mappings || ct_fail_memory(error);
    for (size_t i = 0; done && i < count; i++) {
        const struct ct_binary_counts *entry = replay->counts->binaries.items[i];
        done = ct_binary_status(entry->binary) != CT_BINARY_FOUND ||
               replay_binary(replay, entry, &mappings[i], sink, error);
    }
    free(mappings);
    return done;
}

void ct_count_replay_start(struct ct_count_replay *replay, const struct ct_counts *counts, bool has_arrivals)
{
    *replay = (struct ct_count_replay){
        {replay_all, replay, counts->totals.stacks > 0}, counts, .has_arrivals = has_arrivals};
}
