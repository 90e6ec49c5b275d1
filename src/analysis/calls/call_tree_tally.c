/* Fills a call tree that has no stacks with every instruction or branch of a trace. A group is a root. */
#include "analysis/calls/call_tree.h"
#include "analysis/counts/execution.h"

struct builder {
    struct ct_call_tree *tree;
    ct_owners owners;
};

static bool choose_root(void *context, struct ct_session *session, const struct ct_slice *slice,
                        uint32_t *group, struct ct_error *error)
{
    _Static_assert(CT_NONE == CT_NO_GROUP, "what has no root is left out");
    struct builder *builder = context;
    return ct_call_tree_own(builder->tree, &builder->owners, session, slice, group, error);
}

static bool add_run(void *context, const struct ct_run_count *run, struct ct_error *error)
{
    struct ct_call_tree *tree = context;
    if (tree->options.shape == CT_TREE_BRANCHES)
        return true;
    for (uint64_t address = run->first; address - run->first <= run->last - run->first;) {
        struct ct_frame_span span = ct_frames_look_up(tree->frames, run->mapping, address);
        uint32_t node = ct_call_tree_child(tree, run->group, span.frame);
        if (node == CT_NONE)
            return ct_fail_memory(error);
        uint64_t end = CT_MIN(span.end - 1, run->last) + 1;
        ct_call_node(tree, node)->count +=
            run->count * ct_step_instructions(run->mapping, run->isa, &address, end);
    }
    return true;
}

static bool add_edge(void *context, const struct ct_edge_count *edge, struct ct_error *error)
{
    struct ct_call_tree *tree = context;
    if (tree->options.shape != CT_TREE_BRANCHES)
        return true;
    struct ct_branch_key key = {edge->group,
                                .from = ct_frames_look_up(tree->frames, edge->source, edge->from).frame};
    key.to = ct_frames_look_up(tree->frames, edge->target, edge->to).frame;
    return ct_call_tree_add_branch(tree, key, edge->count) || ct_fail_memory(error);
}

bool ct_call_tree_add_tally(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    bool has_tasks = tree->options.by_comm || tree->options.by_thread || tree->options.by_cpu ||
                     ct_filter_needs_order(tree->filter);
    if (!has_tasks && ct_call_tree_root(tree, NULL, NULL, -1) == CT_NONE)
        return ct_fail_memory(error);
    struct builder builder = {.tree = tree};
    struct ct_tally_options options = {.needs_time = ct_filter_parts(tree->filter) & CT_FILTER_TIME,
                                       .loads_symbols = true,
                                       .group = has_tasks ? choose_root : NULL,
                                       .context = &builder,
                                       .within = tree->filter};
    bool ok = ct_tally(trace, &options, &(struct ct_tally_sink){tree, add_run, .edge = add_edge}, error);
    free(builder.owners.items);
    return ok;
}
