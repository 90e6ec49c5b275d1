/* From runs and edges at run-time addresses to counts at each binary's own. */
#include "analysis/counts/branch_stacks.h"
#include "analysis/counts/counts.h"
#include "image/binary.h"
#include "isa/instruction.h"

#include <pthread.h>
#include <string.h>

/* Run-time addresses that lie in one binary at one load bias. */
struct window {
    const struct ct_mapping *mapping;
    uint64_t start, size, bias;
    struct ct_binary_counts *entry; /* NULL if they lie in none that was found */
};

/* Runs have one, and edges another. */
struct placer {
    struct placing *placing;
    struct window recent;
    CT_VEC(struct ct_binary_counts *) by_number; /* of the machine's binaries */
};

struct placing {
    struct ct_counts part;
    pthread_mutex_t adding_entry;
    struct placer runs, edges;
};

static struct ct_binary_counts *entry_for(struct placer *placer, struct ct_binary *binary)
{
    if (!CT_REACH(placer->by_number, binary->number))
        return NULL;
    struct ct_binary_counts **entry = &placer->by_number.items[binary->number];
    if (*entry)
        return *entry;
    pthread_mutex_lock(&placer->placing->adding_entry);
    *entry = ct_counts_entry(&placer->placing->part, binary->path, ct_binary_build_id(binary));
    if (*entry)
        (*entry)->binary = binary;
    pthread_mutex_unlock(&placer->placing->adding_entry);
    return *entry;
}

static bool move_window(struct placer *placer, const struct ct_mapping *mapping, uint64_t address)
{
    struct window *window = &placer->recent;
    *window = (struct window){.mapping = mapping, .start = address, .size = 1};
    if (!mapping || address < mapping->start || ct_binary_status(mapping->binary) != CT_BINARY_FOUND)
        return true;
    uint64_t own = ct_mapping_address(mapping, address);
    window->bias = address - own;
    size_t count;
    const struct ct_segment *segments = ct_binary_segments(mapping->binary, &count);
    for (size_t i = 0; i < count; i++) {
        uint64_t into = own - segments[i].address;
        if (segments[i].executable && into < segments[i].file_size) {
            uint64_t before = CT_MIN(into, address - mapping->start);
            window->start = address - before;
            window->size = before + CT_MIN(segments[i].file_size - into, mapping->end - address);
            break;
        }
    }
    window->entry = entry_for(placer, mapping->binary);
    return window->entry != NULL;
}

struct placed {
    struct ct_binary_counts *entry;
    uint64_t address;
};

static inline bool place(struct placer *placer, const struct ct_mapping *mapping, uint64_t address,
                         struct placed *placed)
{
    const struct window *window = &placer->recent;
    if ((window->mapping != mapping || address - window->start >= window->size) &&
        !move_window(placer, mapping, address))
        return false;
    *placed = (struct placed){window->entry, address - window->bias};
    return true;
}

static bool take_run(void *context, const struct ct_run_count *run, struct ct_error *error)
{
    struct placer *placer = &((struct placing *)context)->runs;
    struct placed first, last;
    if (!place(placer, run->mapping, run->first, &first) || !place(placer, run->mapping, run->last, &last))
        return ct_fail_memory(error);
    if (!first.entry || first.entry != last.entry || last.address < first.address ||
        last.address - first.address != run->last - run->first) {
        placer->placing->part.totals.unplaced_runs += run->count;
        return true;
    }
    uint8_t flags = run->ends_untaken ? CT_IS_SKIPPED : 0;
    struct ct_count item = {first.address, last.address, run->count, run->isa, flags};
    return ct_count_list_add(&first.entry->runs, item) || ct_fail_memory(error);
}

static inline bool add_edge(struct ct_binary_counts *entry, uint64_t from, uint64_t to,
                            const struct ct_edge_count *edge)
{
    /* Trace marks a branch as taken and a branch stack does not; both must give the same item. */
    struct ct_count item = {from, to, edge->count, .flags = edge->flags & (CT_IS_TAKEN - 1)};
    item.flags |= edge->to ? 0 : CT_IS_SKIPPED;
    return !entry || ct_count_list_add(&entry->edges, item);
}

static bool take_edge(void *context, const struct ct_edge_count *edge, struct ct_error *error)
{
    struct placer *placer = &((struct placing *)context)->edges;
    struct placed from, to = {0};
    if (!place(placer, edge->source, edge->from, &from) ||
        (edge->to && !place(placer, edge->target, edge->to, &to)))
        return ct_fail_memory(error);
    bool added = from.entry == to.entry ? add_edge(from.entry, from.address, to.address, edge)
                                        : add_edge(from.entry, from.address, CT_OUTSIDE, edge) &&
                                              add_edge(to.entry, CT_OUTSIDE, to.address, edge);
    return added || ct_fail_memory(error);
}

static bool settle(void *context, bool edges, struct ct_error *error)
{
    struct placing *placing = context;
    CT_EACH (entry, (edges ? &placing->edges : &placing->runs)->by_number)
        if (*entry && !ct_count_list_settle(edges ? &(*entry)->edges : &(*entry)->runs))
            return ct_fail_memory(error);
    return true;
}

static uint64_t instructions_in(struct ct_binary *binary, const struct ct_count *run)
{
    uint64_t span = run->to - run->from, count = 0;
    if (ct_fixed_size(run->isa))
        return span / ct_fixed_size(run->isa) + 1;
    size_t available;
    const uint8_t *code = ct_binary_code(binary, run->from, &available);
    struct ct_instruction instruction;
    for (size_t at = 0; code && at <= span; at += instruction.size, count++)
        if (!ct_instruction_decode(run->isa, code + at, available - at, run->from + at, &instruction))
            break;
    return count;
}

static bool sum_parts(struct ct_counts *part, struct ct_error *error)
{
    CT_EACH (each, part->binaries) {
        struct ct_binary_counts *entry = *each;
        if (!ct_count_list_settle(&entry->runs) || !ct_count_list_settle(&entry->edges))
            return ct_fail_memory(error);
        CT_EACH (run, entry->runs)
            entry->instructions += run->count * instructions_in(entry->binary, run);
    }
    return true;
}

bool ct_counts_add_from(struct ct_counts *counts, ct_count_producer *produce, void *context, uint64_t weight,
                        struct ct_error *error)
{
    struct placing placing = {
        .adding_entry = PTHREAD_MUTEX_INITIALIZER, .runs.placing = &placing, .edges.placing = &placing};
    bool done =
        produce(context, &(struct ct_tally_sink){&placing, take_run, take_edge, .settle = settle}, error) &&
        sum_parts(&placing.part, error) && ct_counts_absorb(counts, &placing.part, weight, error);
    ct_counts_clear(&placing.part);
    free(placing.runs.by_number.items);
    free(placing.edges.by_number.items);
    return done;
}

struct source {
    struct ct_trace *trace;
    struct ct_tally_options options;
    struct ct_counts losses; /* only its totals and missing binaries */
};

static bool produce_from_trace(void *context, const struct ct_tally_sink *sink, struct ct_error *error)
{
    struct source *source = context;
    struct ct_trace *trace = source->trace;
    const struct ct_capture *capture = trace->capture;
    bool has_trace = capture->layout.buffers.count || capture->has_aux_samples;
    /* Where trace was asked for and none came, the tally explains why. */
    if (!has_trace && (ct_has_branch_stacks(capture) || !capture->layout.units.count))
        return ct_tally_stacks(trace, &source->options, sink, &source->losses, error);
    if (!ct_tally(trace, &source->options, sink, error))
        return false;
    source->losses.totals.trace_bytes = trace->totals.trace_bytes;
    source->losses.totals.undecoded_bytes = trace->totals.undecoded_bytes;
    source->losses.totals.gaps = trace->totals.gaps;
    CT_EACH (binary, trace->missing) {
        if (!ct_names_add(&source->losses.missing, (*binary)->path, strlen((*binary)->path)))
            return ct_fail_memory(error);
    }
    return true;
}

bool ct_counts_add_trace(struct ct_counts *counts, struct ct_trace *trace,
                         const struct ct_tally_options *options, uint64_t weight, struct ct_error *error)
{
    struct source source = {.trace = trace, .options = *options};
    bool done = ct_counts_add_from(counts, produce_from_trace, &source, weight, error) &&
                ct_counts_absorb(counts, &source.losses, 1, error);
    ct_counts_clear(&source.losses);
    return done;
}
