/* Fills a call tree by following every thread through a trace. */
#include "analysis/calls/call_tree.h"
#include "analysis/counts/execution.h"
#include "analysis/stacks/pace.h"

/* Where one activation has got to. */
struct level {
    uint32_t frame, function; /* CT_NONE until its first instruction */
    uint32_t parent, node;
    bool called; /* and it has not yet run */
};

static const struct level unknown = {.frame = CT_NONE, .function = CT_NONE};

struct thread {
    struct ct_owner owner;
    CT_VEC(struct level) stack; /* the last is running; empty only before the thread's first event */
    bool has_nodes;             /* they are not made while the filter leaves the thread out */
};

struct builder {
    struct ct_trace *trace;
    struct ct_call_tree *tree;
    CT_VEC(struct thread) threads;
    size_t most_callers;
};

static uint32_t parent_of_callee(const struct builder *builder, const struct level *caller, size_t depth)
{
    return depth < builder->most_callers ? caller->node : caller->parent;
}

static bool find_nodes(const struct builder *builder, struct thread *thread)
{
    uint32_t parent = thread->owner.root;
    CT_EACH (level, thread->stack) {
        level->parent = parent;
        if (level->frame == CT_NONE)
            break;
        level->node = ct_call_tree_child(builder->tree, thread->owner.root, parent, level->frame);
        if (level->node == CT_NONE)
            return false;
        parent = parent_of_callee(builder, level, (size_t)(level - thread->stack.items));
    }
    return true;
}

/* What a visit does cannot be predicted, so this computes where it could branch. */
static bool follow_visits(const struct builder *builder, struct thread *thread,
                          const struct ct_walk_event *event, struct ct_pace *pace)
{
    struct ct_call_tree *tree = builder->tree;
    struct level *levels = thread->stack.items;
    size_t depth = thread->stack.count - 1;
    bool counts = thread->has_nodes;
    const struct ct_visit *visit = event->visits;
    for (const struct ct_visit *end = visit + event->visit_count; visit < end; visit++) {
        struct level *top = &levels[depth];
        /* An exception can leave from a function that has not yet run an instruction. */
        if (visit->instructions || (visit->pushes && top->frame == CT_NONE)) {
            bool stays = visit->function == top->function;
            bool is_call = top->called | (visit->is_entry & !stays); /* the second is a tail call */
            top->frame = (stays & visit->is_vague) ? top->frame : visit->frame;
            top->function = visit->function;
            top->called = false;
            uint64_t cost = pace && visit->instructions ? ct_pace_spend(pace, visit->instructions) : 0;
            if (counts) {
                top->node = ct_call_tree_child(tree, thread->owner.root, top->parent, top->frame);
                if (top->node == CT_NONE)
                    return false;
                struct ct_call_node *node = ct_call_node(tree, top->node);
                node->count += visit->instructions;
                node->weight += cost;
                node->calls += is_call;
            }
        }
        top[1] = (struct level){CT_NONE, CT_NONE, parent_of_callee(builder, top, depth),
                                .called = !visit->restores};
        depth = depth + visit->pushes - CT_MIN(visit->pops, depth);
    }
    thread->stack.count = depth + 1;
    return true;
}

static void forget(struct thread *thread, size_t callers_kept)
{
    size_t kept = CT_MIN(callers_kept + 1, thread->stack.count);
    memmove(thread->stack.items, thread->stack.items + thread->stack.count - kept,
            kept * sizeof(struct level));
    thread->stack.count = kept;
    thread->has_nodes = false;
    if (callers_kept == 0)
        thread->stack.items[0] = unknown;
}

static bool take_visits(const struct builder *builder, struct thread *thread,
                        const struct ct_walk_event *event, struct ct_pace *pace)
{
    uint32_t root = thread->owner.root;
    if (!ct_call_tree_own(builder->tree, builder->trace, event->place, event->moment, &thread->owner))
        return false;
    bool had_nodes = thread->has_nodes && thread->owner.root == root;
    thread->has_nodes = ct_filter_moment(builder->tree->filter, event->place, event->time);
    size_t pushes = 0;
    for (size_t i = 0; i < event->visit_count; i++)
        pushes += event->visits[i].pushes;
    return (had_nodes || !thread->has_nodes || find_nodes(builder, thread)) &&
           CT_RESERVE(thread->stack, pushes + 1) && follow_visits(builder, thread, event, pace);
}

static bool take_event(void *context, const struct ct_walk_event *event, struct ct_pace *pace,
                       struct ct_error *error)
{
    struct builder *builder = context;
    if (!CT_REACH(builder->threads, event->thread))
        return ct_fail_memory(error);
    struct thread *thread = &builder->threads.items[event->thread];
    if (thread->stack.count == 0 && !CT_PUSH(thread->stack, unknown))
        return ct_fail_memory(error);
    if (event->kind == CT_WALK_FORGET)
        forget(thread, event->frames_kept);
    return event->kind != CT_WALK_VISITS || take_visits(builder, thread, event, pace) ||
           ct_fail_memory(error);
}

/* A function's first instruction may be of one that is inlined in it. */
static void raise_calls(const struct ct_call_tree *tree)
{
    for (uint32_t i = (uint32_t)tree->nodes.count; i-- > 0;) {
        struct ct_call_node *node = ct_call_node(tree, i);
        if (node->calls && ct_frame(tree->frames, node->frame)->depth > 0) {
            ct_call_node(tree, node->parent)->calls += node->calls;
            node->calls = 0;
        }
    }
}

bool ct_call_tree_add_walk(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    tree->has_callers = tree->options.shape == CT_TREE_STACKS;
    struct builder builder = {
        .trace = trace, .tree = tree, .most_callers = tree->has_callers ? tree->max_stack - 1 : 0};
    bool ok = ct_walk_paced(trace, tree->frames, tree->weight, take_event, &builder, error);
    CT_EACH (thread, builder.threads)
        free(thread->stack.items);
    free(builder.threads.items);
    raise_calls(tree);
    return ok;
}
