/* Chooses how a call tree is filled. */
#include "analysis/calls/call_tree.h"
#include "analysis/counts/execution.h"
#include "analysis/samples/samples.h"

static bool list_event(struct ct_call_tree *tree, const struct ct_perf_event *event)
{
    for (size_t i = 0; i < tree->tasks.count; i++)
        if (((const struct ct_stack_owner *)ct_table_at(&tree->tasks, i))->event == event)
            return CT_PUSH(tree->events, event);
    return true;
}

static bool list_events(struct ct_call_tree *tree, const struct ct_capture *capture)
{
    if (!tree->samples)
        return list_event(tree, NULL);
    CT_EACH (event, capture->events)
        if (!list_event(tree, event))
            return false;
    return list_event(tree, ct_samples_branch_event(tree->samples)) &&
           list_event(tree, ct_samples_instruction_event(tree->samples));
}

static bool add_trace(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    bool needs_walk = tree->options.shape == CT_TREE_STACKS || tree->weight != CT_WEIGHT_INSTRUCTIONS;
    if (!ct_filter_suits_trace(tree->filter, trace, error) ||
        !(needs_walk ? ct_call_tree_add_walk : ct_call_tree_add_tally)(tree, trace, error))
        return false;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        struct ct_call_node *node = ct_call_node(tree, i);
        if (tree->weight == CT_WEIGHT_INSTRUCTIONS || tree->weight == CT_WEIGHT_CALLS)
            node->weight = tree->weight == CT_WEIGHT_CALLS ? node->calls : node->count;
    }
    return true;
}

bool ct_call_tree_fill(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    tree->frames = ct_frames_create(tree->options.detail, tree->filter);
    if (!tree->frames)
        return ct_fail_memory(error);
    if (!(tree->samples ? ct_call_tree_add_samples : add_trace)(tree, trace, error))
        return false;
    if (!list_events(tree, trace->capture))
        return ct_fail_memory(error);
    if (tree->events.count == 0)
        return ct_fail(error, CT_ERROR_EMPTY, "there are no samples%s",
                       tree->filter ? " that pass the filters; widen them"
                                    : "; `coretrail info` lists what the capture holds");
    return true;
}
