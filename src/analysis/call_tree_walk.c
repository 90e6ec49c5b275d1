/* Fills a call tree by following every thread through a trace. */
#include "analysis/call_tree.h"
#include "analysis/execution.h"
#include "analysis/pace.h"

/* Where one activation has got to. */
struct level {
    uint32_t frame; /* CT_NONE until its first instruction */
    uint32_t node;
};

struct thread {
    struct ct_owner owner;
    CT_VEC(struct level) stack; /* the last is running; empty only before the thread's first event */
    size_t resolved;            /* how many levels know their node: only those that get weight need one */
    bool called;                /* the last level is new */
};

struct builder {
    struct ct_trace *trace;
    struct ct_call_tree *tree;
    CT_VEC(struct thread) threads;
    size_t most_callers;
};

static struct level *top_of(const struct thread *thread)
{
    return &thread->stack.items[thread->stack.count - 1];
}

static bool resolve(const struct builder *builder, struct thread *thread)
{
    struct level *levels = thread->stack.items;
    for (; thread->resolved < thread->stack.count; thread->resolved++) {
        size_t callers = CT_MIN(thread->resolved, builder->most_callers);
        struct level *level = &levels[thread->resolved];
        uint32_t parent = callers ? levels[callers - 1].node : thread->owner.root;
        level->node = ct_call_tree_child(builder->tree, thread->owner.root, parent, level->frame);
        if (level->node == CT_NONE)
            return false;
    }
    return true;
}

/* Returns whether that is a call. A jump to the start of another function is a tail call. */
static bool move_to(const struct ct_frames *frames, struct thread *thread, const struct ct_visit *visit)
{
    struct level *top = top_of(thread);
    bool is_call = thread->called || visit->is_entry;
    if (top->frame != CT_NONE) {
        if (ct_frame(frames, top->frame)->region && ct_frame_goes_on(frames, top->frame, visit->frame))
            return false;
        is_call = visit->is_entry && !ct_same_function(frames, top->frame, visit->frame);
    }
    top->frame = visit->frame;
    thread->resolved = CT_MIN(thread->resolved, thread->stack.count - 1);
    thread->called = false;
    return is_call;
}

static void count_call(const struct ct_call_tree *tree, struct ct_call_node *node)
{
    for (unsigned depth = ct_frame(tree->frames, node->frame)->depth; depth > 0; depth--)
        node = ct_call_node(tree, node->parent);
    node->calls++;
}

static bool follow_visits(const struct builder *builder, struct thread *thread,
                          const struct ct_walk_event *event, struct ct_pace *pace)
{
    const struct ct_call_tree *tree = builder->tree;
    bool counts = ct_filter_moment(tree->filter, event->place, event->time);
    for (const struct ct_visit *visit = event->visits, *end = visit + event->visit_count; visit < end;
         visit++) {
        uint32_t frame = top_of(thread)->frame;
        /* An exception can leave from a function that has not yet run an instruction. */
        bool runs = visit->instructions || (visit->pushes && frame == CT_NONE);
        bool is_call = runs && visit->frame != frame && move_to(tree->frames, thread, visit);
        uint64_t cost = pace && visit->instructions ? ct_pace_spend(pace, visit->instructions) : 0;
        if (runs && counts) {
            if (!resolve(builder, thread))
                return false;
            struct ct_call_node *node = ct_call_node(tree, top_of(thread)->node);
            node->count += visit->instructions;
            node->weight += cost;
            if (is_call)
                count_call(tree, node);
        }
        if (visit->pops) {
            thread->stack.count -= CT_MIN(visit->pops, thread->stack.count - 1);
            thread->resolved = CT_MIN(thread->resolved, thread->stack.count);
            thread->called = false;
        } else if (visit->pushes) {
            thread->called = true;
            if (!CT_PUSH(thread->stack, (struct level){.frame = CT_NONE}))
                return false;
        }
    }
    return true;
}

static void forget(struct thread *thread, size_t callers_kept)
{
    size_t kept = CT_MIN(callers_kept + 1, thread->stack.count);
    memmove(thread->stack.items, thread->stack.items + thread->stack.count - kept,
            kept * sizeof(struct level));
    thread->stack.count = kept;
    thread->resolved = 0;
    if (callers_kept == 0) {
        *top_of(thread) = (struct level){.frame = CT_NONE};
        thread->called = false;
    }
}

static bool take_event(void *context, const struct ct_walk_event *event, struct ct_pace *pace,
                       struct ct_error *error)
{
    struct builder *builder = context;
    if (event->kind != CT_WALK_VISITS && event->kind != CT_WALK_FORGET)
        return true;
    if (!CT_REACH(builder->threads, event->thread))
        return ct_fail_memory(error);
    struct thread *thread = &builder->threads.items[event->thread];
    if (thread->stack.count == 0 && !CT_PUSH(thread->stack, (struct level){.frame = CT_NONE}))
        return ct_fail_memory(error);
    if (event->kind == CT_WALK_FORGET) {
        forget(thread, event->frames_kept);
        return true;
    }
    uint32_t root = thread->owner.root;
    if (!ct_call_tree_own(builder->tree, builder->trace, event->place, event->moment, &thread->owner))
        return ct_fail_memory(error);
    if (thread->owner.root != root)
        thread->resolved = 0;
    return follow_visits(builder, thread, event, pace) || ct_fail_memory(error);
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
    return ok;
}
