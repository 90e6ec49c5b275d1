#include "analysis/calls/call_tree.h"

#include "analysis/counts/execution.h"
#include "analysis/samples/samples.h"

struct node_key {
    uint32_t parent, frame;
};

static bool open_samples(struct ct_call_tree *tree, struct ct_trace *trace,
                         const struct ct_selection *selection, struct ct_error *error)
{
    if (selection->weight != CT_WEIGHT_INSTRUCTIONS)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "`weight` is for CoreSight trace without `itrace`; samples are weighted by their periods");
    struct ct_itrace itrace;
    if (!selection->no_itrace &&
        !ct_itrace_parse(selection->itrace, CT_ITRACE_REPORT, trace->capture, &itrace, error))
        return false;
    tree->samples = ct_samples_open(trace, selection->no_itrace ? NULL : &itrace, error);
    return tree->samples != NULL;
}

struct ct_call_tree *ct_call_tree_open(struct ct_trace *trace, const struct ct_selection *selection,
                                       struct ct_error *error)
{
    struct ct_call_tree *tree = calloc(1, sizeof *tree);
    if (!tree) {
        (void)ct_fail_memory(error);
        return NULL;
    }
    tree->weight = selection->weight;
    tree->max_stack = selection->max_stack ? selection->max_stack : CT_DEFAULT_MAX_STACK;
    tree->cuts_stacks = selection->max_stack;
    tree->tasks = CT_TABLE(struct ct_stack_owner, struct ct_stack_owner);
    tree->nodes = CT_TABLE(struct node_key, struct ct_call_node);
    tree->branches = CT_TABLE(struct ct_branch_key, struct ct_branch_count);
    bool exact = ct_has_trace(trace) && !selection->itrace && !selection->no_itrace;
    if (ct_filter_open(trace, &selection->filter, &tree->filter, error) &&
        (exact || open_samples(tree, trace, selection, error)))
        return tree;
    ct_call_tree_close(tree);
    return NULL;
}

void ct_call_tree_close(struct ct_call_tree *tree)
{
    if (!tree)
        return;
    if (tree->samples)
        ct_samples_close(tree->samples);
    ct_filter_close(tree->filter);
    ct_frames_destroy(tree->frames);
    ct_table_clear(&tree->tasks);
    ct_table_clear(&tree->nodes);
    ct_table_clear(&tree->branches);
    free(tree->events.items);
    free(tree);
}

const char *ct_call_tree_unit(const struct ct_call_tree *tree, const struct ct_perf_event *event)
{
    static const char *const units[] = {"instructions", "cycles", "nanoseconds", "calls"};
    return event ? event->name : tree->options.shape == CT_TREE_BRANCHES ? "branches" : units[tree->weight];
}

static uint32_t add_node(struct ct_call_tree *tree, uint32_t parent, uint32_t frame)
{
    if (tree->options.has_twins && !tree->samples && parent != CT_NONE)
        return ct_table_append(&tree->nodes, &(struct ct_call_node){.parent = parent, .frame = frame})
                   ? (uint32_t)tree->nodes.count - 1
                   : CT_NONE;
    const struct ct_call_node *node = ct_table_add(&tree->nodes, &(struct node_key){parent, frame}, NULL);
    return node ? (uint32_t)(node - ct_call_node(tree, 0)) : CT_NONE;
}

uint32_t ct_call_tree_root(struct ct_call_tree *tree, const struct ct_perf_event *event,
                           const struct ct_thread_view *thread, int32_t cpu)
{
    const struct ct_call_tree_options *options = &tree->options;
    struct ct_stack_owner task = {
        .event = event,
        .comm = options->by_comm ? ct_frames_comm(tree->frames, thread) : NULL,
        .pid = options->by_thread ? thread->pid : -1,
        .tid = options->by_thread ? thread->tid : -1,
        .cpu = options->by_cpu ? cpu : -1,
        .excluded = thread && !ct_filter_thread(tree->filter, thread),
    };
    const struct ct_stack_owner *entry =
        task.comm || !options->by_comm ? ct_table_add(&tree->tasks, &task, NULL) : NULL;
    return entry ? add_node(tree, CT_NONE, (uint32_t)ct_table_index(&tree->tasks, entry)) : CT_NONE;
}

bool ct_call_tree_own(struct ct_call_tree *tree, ct_owners *owners, struct ct_session *session,
                      const struct ct_slice *slice, uint32_t *root, struct ct_error *error)
{
    if (!CT_REACH(*owners, slice->lane))
        return ct_fail_memory(error);
    struct ct_owner *owner = &owners->items[slice->lane];
    if (!ct_same_place(&owner->place, &slice->place)) {
        struct ct_thread_view thread = ct_thread_of(&slice->place);
        *owner = (struct ct_owner){slice->place, ct_call_tree_root(tree, NULL, &thread, slice->place.cpu)};
    }
    bool takes, done = ct_filter_slice(tree->filter, session, slice, &takes, error);
    *root = takes ? owner->root : CT_NONE;
    return done && (owner->root != CT_NONE || ct_fail_memory(error));
}

uint32_t ct_call_tree_add_child(struct ct_call_tree *tree, uint32_t parent, uint32_t frame)
{
    uint32_t outer = frame == CT_NONE ? CT_NONE : ct_frame(tree->frames, frame)->key.outer;
    if (frame == CT_NONE ||
        (outer != CT_NONE && (parent = ct_call_tree_child(tree, parent, outer)) == CT_NONE))
        return CT_NONE;
    return add_node(tree, parent, frame);
}

bool ct_call_tree_add_branch(struct ct_call_tree *tree, struct ct_branch_key key, uint64_t count)
{
    struct ct_branch_count *branch =
        key.from != CT_NONE && key.to != CT_NONE ? ct_table_add(&tree->branches, &key, NULL) : NULL;
    if (branch)
        branch->count += count;
    return branch != NULL;
}
