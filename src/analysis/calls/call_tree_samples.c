/* Fills a call tree with samples, recorded or synthesized. */
#include "analysis/calls/call_tree.h"
#include "analysis/samples/samples.h"
#include "base/cursor.h"

struct builder {
    struct ct_trace *trace;
    struct ct_call_tree *tree;
    CT_VEC(uint64_t) path; /* addresses, from the root down */
    /* Neighbouring samples mostly share their root. */
    const struct ct_perf_event *event;
    struct ct_thread_view thread;
    int32_t cpu;
    uint32_t root;
    size_t round;
};

static uint32_t root_of(struct builder *builder, const struct ct_sample *sample)
{
    const struct ct_thread_view *thread = &builder->thread;
    if (sample->event != builder->event || sample->tid != thread->tid || sample->cpu != builder->cpu ||
        sample->moment < thread->since || sample->moment >= thread->until) {
        builder->event = sample->event;
        builder->cpu = sample->cpu;
        builder->thread = ct_machine_thread_on(builder->trace->machine, sample->cpu, sample->pid, sample->tid,
                                               sample->moment);
        builder->root = ct_call_tree_root(builder->tree, sample->event, thread, sample->cpu);
    }
    return builder->root;
}

/* Appends the callers, nearest first. A call chain starts with the sample's own address. */
static bool append_callers(struct builder *builder, const struct ct_sample *sample)
{
    if (!CT_RESERVE(builder->path, sample->callchain_count))
        return false;
    size_t frames = 0;
    for (size_t i = 0; i < sample->callchain_count && frames < builder->tree->max_stack; i++)
        if (sample->callchain[i] < CT_PERF_CONTEXT_MAX && frames++ > 0)
            builder->path.items[builder->path.count++] = sample->callchain[i];
    builder->tree->has_callers |= sample->callchain_count > 0;
    return true;
}

static bool append_history(struct builder *builder, const struct ct_sample *sample)
{
    if (!CT_RESERVE(builder->path, 2 * sample->branch_count))
        return false;
    for (size_t i = 0; i < sample->branch_count; i++) {
        if (!sample->branches[i].from && !sample->branches[i].to)
            continue;
        builder->path.items[builder->path.count++] = sample->branches[i].to;
        builder->path.items[builder->path.count++] = sample->branches[i].from;
    }
    return true;
}

static bool add_path(struct builder *builder, const struct ct_sample *sample, uint64_t ip)
{
    struct ct_call_tree *tree = builder->tree;
    bool is_history = tree->options.shape == CT_TREE_HISTORY;
    builder->path.count = 0;
    if (!CT_PUSH(builder->path, ip) || (is_history && !append_history(builder, sample)) ||
        (tree->options.shape != CT_TREE_FLAT && !append_callers(builder, sample)))
        return false;
    uint32_t node = builder->root;
    for (size_t i = 0, count = builder->path.count; i < count; i++) {
        size_t index = is_history ? i : count - 1 - i;
        /* A return address may belong to the next line, or even the next function; the call is just before
         * it. */
        uint64_t address = builder->path.items[index];
        uint32_t frame = ct_frames_find(tree->frames, sample->space, address);
        if (frame != CT_NONE && index > 0 && !is_history && ct_frame(tree->frames, frame)->key.binary &&
            (ct_frame(tree->frames, frame)->has_symbol || !tree->options.detail.bare_addresses))
            frame = ct_frames_find(tree->frames, sample->space, address - 1);
        if ((node = ct_call_tree_child(tree, node, frame)) == CT_NONE)
            return false;
    }
    ct_call_node(tree, node)->weight += sample->period;
    ct_call_node(tree, node)->count++;
    return true;
}

/* KEY lacks its two frames. */
static bool add_branch(struct ct_call_tree *tree, struct ct_branch_key key, const struct ct_space *space,
                       uint64_t from, uint64_t to)
{
    key.from = ct_frames_find(tree->frames, space, from);
    key.to = ct_frames_find(tree->frames, space, to);
    return ct_call_tree_add_branch(tree, key, 1);
}

static bool add_branch_stack(struct builder *builder, const struct ct_sample *sample)
{
    ct_call_node(builder->tree, builder->root)->count++;
    for (size_t i = 0; i < sample->branch_count; i++) {
        const struct ct_branch_entry *entry = &sample->branches[i];
        struct ct_branch_key key = {
            .root = builder->root,
            .cycles = (uint16_t)ct_branch_entry_cycles(entry),
            .prediction = entry->flags & (CT_PERF_ENTRY_MISPREDICTED | CT_PERF_ENTRY_PREDICTED),
        };
        if (!add_branch(builder->tree, key, sample->space, entry->from, entry->to))
            return false;
    }
    return true;
}

static bool is_selected(const struct builder *builder, const struct ct_sample *sample)
{
    return ct_filter_cpu(builder->tree->filter, sample->cpu) &&
           ct_filter_time(builder->tree->filter, sample->time);
}

static bool take_sample(void *context, const struct ct_sample *sample, struct ct_error *error)
{
    struct builder *builder = context;
    if (!is_selected(builder, sample))
        return true;
    bool ok = root_of(builder, sample) != CT_NONE &&
              (builder->tree->options.shape == CT_TREE_BRANCHES ? add_branch_stack(builder, sample)
                                                                : add_path(builder, sample, sample->ip));
    return ok || ct_fail_memory(error);
}

static bool take_branches(void *context, const struct ct_branch_sample *branch, size_t count,
                          struct ct_error *error)
{
    struct builder *builder = context;
    struct ct_call_tree *tree = builder->tree;
    bool ok = true;
    for (const struct ct_branch_sample *end = branch + count; ok && branch < end; branch++) {
        if (!ct_filter_cpu(tree->filter, branch->common->cpu) || !ct_filter_time(tree->filter, branch->time))
            continue;
        ok = root_of(builder, branch->common) != CT_NONE;
        if (ok && tree->options.shape == CT_TREE_BRANCHES) {
            ct_call_node(tree, builder->root)->count++;
            ok = add_branch(tree, (struct ct_branch_key){.root = builder->root}, branch->common->space,
                            branch->ip, branch->addr);
        } else if (ok) {
            ok = add_path(builder, branch->common, branch->ip);
        }
    }
    return ok || ct_fail_memory(error);
}

static bool take_record(void *context, const struct ct_record *record, struct ct_error *error)
{
    (void)error;
    const struct builder *builder = context;
    if (record->type == CT_PERF_RECORD_LOST_SAMPLES && record->size >= 16)
        builder->tree->lost_samples += ct_load(record->bytes + 8, 8);
    return true;
}

static void begin(void *context, struct ct_work *work)
{
    struct builder *builder = context;
    if (builder->round != work->round)
        memset(builder->tree->frames->recent, 0, sizeof builder->tree->frames->recent);
    builder->round = work->round;
    builder->event = NULL;
}

bool ct_call_tree_add_samples(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    struct builder builder = {.trace = trace, .tree = tree};
    struct ct_sample_sink sink = {
        .context = &builder,
        .within = tree->filter,
        .is_serial = true,
        .begin = begin,
        .record = take_record,
        .sample = take_sample,
        .branches = take_branches,
    };
    bool ok = ct_samples_run(tree->samples, &sink, error);
    free(builder.path.items);
    return ok;
}
