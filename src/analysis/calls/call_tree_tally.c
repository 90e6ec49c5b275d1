/* Fills a call tree that has no stacks with every instruction or branch of a trace. A group is a root. */
#include "analysis/calls/call_tree.h"
#include "analysis/counts/execution.h"

struct builder {
    struct ct_call_tree *tree;
    const struct ct_trace *trace;
    CT_VEC(struct ct_owner) lanes;
};

static bool choose_root(void *context, const struct ct_slice *slice, uint32_t *group, struct ct_error *error)
{
    struct builder *builder = context;
    if (!CT_REACH(builder->lanes, slice->lane))
        return ct_fail_memory(error);
    struct ct_owner *owner = &builder->lanes.items[slice->lane];
    if (!ct_call_tree_own(builder->tree, builder->trace, slice->place, slice->moment, owner))
        return ct_fail_memory(error);
    *group = ct_filter_moment(builder->tree->filter, slice->place, slice->time) ? owner->root : CT_NO_GROUP;
    return true;
}

static bool add_run(void *context, const struct ct_run_count *run, struct ct_error *error)
{
    struct ct_call_tree *tree = context;
    if (tree->options.shape == CT_TREE_BRANCHES)
        return true;
    for (uint64_t address = run->first; address - run->first <= run->last - run->first;) {
        const struct ct_site *site = ct_frames_find(tree->frames, run->space, address);
        uint32_t node = site ? ct_call_tree_child(tree, run->group, run->group, site->frame) : CT_NONE;
        if (node == CT_NONE)
            return ct_fail_memory(error);
        uint64_t end = CT_MIN(site->end - 1, run->last) + 1;
        ct_call_node(tree, node)->count +=
            run->count * ct_step_instructions(run->space, run->isa, &address, end);
    }
    return true;
}

static bool add_edge(void *context, const struct ct_edge_count *edge, struct ct_error *error)
{
    struct ct_call_tree *tree = context;
    return tree->options.shape != CT_TREE_BRANCHES ||
           ct_call_tree_add_branch(tree, (struct ct_branch_key){.root = edge->group}, edge->space, edge->from,
                                   edge->to, edge->count) ||
           ct_fail_memory(error);
}

bool ct_call_tree_add_tally(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    bool has_tasks = tree->options.by_comm || tree->options.by_thread || tree->options.by_cpu ||
                     ct_filter_needs_order(tree->filter);
    if (!has_tasks && ct_call_tree_root(tree, NULL, NULL, -1) == CT_NONE)
        return ct_fail_memory(error);
    struct builder builder = {.tree = tree, .trace = trace};
    struct ct_tally_options options = {.group = has_tasks ? choose_root : NULL, .context = &builder};
    bool ok = ct_tally(trace, &options, &(struct ct_tally_sink){tree, add_run, add_edge}, error);
    free(builder.lanes.items);
    return ok;
}
