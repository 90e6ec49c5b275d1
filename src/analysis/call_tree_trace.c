/* Fills a call tree with every instruction of a trace. */
#include "analysis/call_tree.h"
#include "analysis/execution.h"
#include "analysis/pace.h"

/* Where one activation has got to. */
struct level {
    uint64_t start, size; /* of the site that it is in; the size is 0 until its first instruction */
    const struct ct_space *space;
    uint32_t frame, node;
};

struct thread {
    struct ct_thread_view view;
    int32_t cpu;
    uint32_t root;
    CT_VEC(struct level) stack; /* the last is running; empty only before the thread's first event */
    size_t resolved;            /* how many levels know their node: only those that get weight need one */
    bool called;                /* the last level is new */
};

struct builder {
    struct ct_trace *trace;
    struct ct_call_tree *tree;
    CT_VEC(struct thread) threads;
    size_t most_callers;
    /* Of the current event: */
    struct thread *thread;
    const struct ct_space *space;
    struct ct_pace *pace;
    bool counts;
};

static struct level *top_of(const struct thread *thread)
{
    return &thread->stack.items[thread->stack.count - 1];
}

static struct ct_call_node *running_node(struct builder *builder)
{
    struct thread *thread = builder->thread;
    struct level *levels = thread->stack.items;
    for (; thread->resolved < thread->stack.count; thread->resolved++) {
        size_t callers = CT_MIN(thread->resolved, builder->most_callers);
        struct level *level = &levels[thread->resolved];
        uint32_t parent = callers ? levels[callers - 1].node : thread->root;
        level->node = ct_call_tree_child(builder->tree, thread->root, parent, level->frame);
        if (level->node == CT_NONE)
            return NULL;
    }
    return ct_call_node(builder->tree, top_of(thread)->node);
}

static bool credit(struct builder *builder, uint64_t instructions)
{
    if (instructions == 0)
        return true;
    uint64_t cost = builder->pace ? ct_pace_spend(builder->pace, instructions) : 0;
    if (!builder->counts)
        return true;
    struct ct_call_node *node = running_node(builder);
    if (!node)
        return false;
    node->count += instructions;
    node->weight += cost;
    return true;
}

static bool count_call(struct builder *builder)
{
    struct ct_call_tree *tree = builder->tree;
    struct ct_call_node *node = running_node(builder);
    if (!node)
        return false;
    for (unsigned depth = ct_frame(tree->frames, node->frame)->depth; depth > 0; depth--)
        node = ct_call_node(tree, node->parent);
    node->calls++;
    return true;
}

/* A jump to the start of another function is a tail call. */
static bool move_to(struct builder *builder, uint64_t address)
{
    struct thread *thread = builder->thread;
    struct ct_frames *frames = builder->tree->frames;
    const struct ct_site *site = ct_frames_find(frames, builder->space, address);
    if (!site)
        return false;
    struct level *top = top_of(thread);
    bool is_call =
        thread->called ||
        (site->is_entry && (top->frame == CT_NONE ||
                            !ct_same_function(ct_frame(frames, top->frame), ct_frame(frames, site->frame))));
    if (top->frame != site->frame)
        thread->resolved = CT_MIN(thread->resolved, thread->stack.count - 1);
    *top = (struct level){site->start, site->end - site->start, builder->space, site->frame, top->node};
    thread->called = false;
    return !(is_call && builder->counts) || count_call(builder);
}

static bool holds(const struct level *level, uint64_t address)
{
    return address - level->start < level->size;
}

/* Credits the instructions of a run that leaves the running level's site, but for those in its last site,
 * whose number it gives in *LEFT. */
static bool cross_sites(struct builder *builder, const struct ct_run *run, uint64_t *left)
{
    const struct level *top = top_of(builder->thread);
    uint64_t address = run->start;
    for (*left = run->instructions; *left > 0;) {
        if (!holds(top, address) && !move_to(builder, address))
            return false;
        if (holds(top, run->source))
            break;
        uint64_t count = ct_step_instructions(builder->space, run->isa, &address, top->start + top->size);
        count = CT_MIN(CT_MAX(count, 1), *left);
        *left -= count;
        if (!credit(builder, count))
            return false;
    }
    return true;
}

static void check_space(const struct builder *builder)
{
    struct level *top = top_of(builder->thread);
    if (top->space != builder->space)
        top->size = 0;
}

static bool change_stack(struct builder *builder, const struct ct_run *run)
{
    struct thread *thread = builder->thread;
    if (run->pops) {
        thread->stack.count -= CT_MIN(run->pops, thread->stack.count - 1);
        thread->resolved = CT_MIN(thread->resolved, thread->stack.count);
        thread->called = false;
        check_space(builder);
    }
    if (!run->pushes)
        return true;
    /* An exception can leave from a function that has not yet run an instruction. */
    if (top_of(thread)->frame == CT_NONE && !move_to(builder, run->source))
        return false;
    thread->called = true;
    return CT_PUSH(thread->stack, (struct level){.frame = CT_NONE});
}

static bool follow_runs(struct builder *builder, const struct ct_run *run, const struct ct_run *end)
{
    check_space(builder);
    struct level top = *top_of(builder->thread);
    uint64_t waiting = 0; /* instructions in the running level's site that are yet to be credited */
    for (; run < end; run++) {
        if (holds(&top, run->start) & holds(&top, run->source)) {
            waiting += run->instructions;
        } else if (run->instructions) {
            if (!credit(builder, waiting) || !cross_sites(builder, run, &waiting))
                return false;
            top = *top_of(builder->thread);
        }
        if (run->pops | run->pushes) {
            if (!credit(builder, waiting) || !change_stack(builder, run))
                return false;
            waiting = 0;
            top = *top_of(builder->thread);
        }
    }
    return credit(builder, waiting);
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

static struct thread *thread_of(struct builder *builder, const struct ct_walk_event *event)
{
    if (!CT_REACH(builder->threads, event->thread))
        return NULL;
    struct thread *thread = &builder->threads.items[event->thread];
    if (thread->stack.count == 0 && !CT_PUSH(thread->stack, (struct level){.frame = CT_NONE}))
        return NULL;
    if (ct_update_thread_view(builder->trace, event, &thread->view) || thread->cpu != event->place->cpu) {
        thread->cpu = event->place->cpu;
        thread->root = ct_call_tree_root(builder->tree, NULL, &thread->view, thread->cpu);
        thread->resolved = 0;
    }
    return thread->root == CT_NONE ? NULL : thread;
}

static bool count_branches(struct builder *builder, const struct ct_walk_event *event)
{
    struct ct_branch_key key = {.root = builder->thread->root};
    for (const struct ct_run *run = event->runs; builder->counts && run < event->runs + event->run_count;
         run++)
        if (ct_run_branches(run) &&
            !ct_call_tree_add_branch(builder->tree, key, builder->space, run->source, run->target, 1))
            return false;
    return true;
}

static bool take_event(void *context, const struct ct_walk_event *event, struct ct_pace *pace,
                       struct ct_error *error)
{
    struct builder *builder = context;
    if (event->kind != CT_WALK_RUNS && event->kind != CT_WALK_FORGET)
        return true;
    builder->thread = thread_of(builder, event);
    if (!builder->thread)
        return ct_fail_memory(error);
    if (event->kind == CT_WALK_FORGET) {
        forget(builder->thread, event->frames_kept);
        return true;
    }
    builder->space = event->place->space;
    builder->pace = pace;
    builder->counts = ct_filter_moment(builder->tree->filter, event);
    bool ok = builder->tree->options.shape == CT_TREE_BRANCHES
                  ? count_branches(builder, event)
                  : follow_runs(builder, event->runs, event->runs + event->run_count);
    return ok || ct_fail_memory(error);
}

static bool add_walk(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    tree->has_callers = tree->options.shape == CT_TREE_STACKS;
    struct builder builder = {
        .trace = trace, .tree = tree, .most_callers = tree->has_callers ? tree->max_stack - 1 : 0};
    struct ct_walk_options options = {
        .stacks = tree->has_callers || tree->weight == CT_WEIGHT_CALLS,
        .resume_stacks = true,
    };
    bool ok = ct_walk_paced(trace, options, tree->weight, take_event, &builder, error);
    CT_EACH (thread, builder.threads)
        free(thread->stack.items);
    free(builder.threads.items);
    return ok;
}

/* A tally has one root, which is the first node. */
static bool tally_run(void *context, const struct ct_run_count *run, struct ct_error *error)
{
    struct ct_call_tree *tree = context;
    if (tree->options.shape == CT_TREE_BRANCHES)
        return true;
    for (uint64_t address = run->first; address - run->first <= run->last - run->first;) {
        const struct ct_site *site = ct_frames_find(tree->frames, run->space, address);
        uint32_t node = site ? ct_call_tree_child(tree, 0, 0, site->frame) : CT_NONE;
        if (node == CT_NONE)
            return ct_fail_memory(error);
        uint64_t end = CT_MIN(site->end - 1, run->last) + 1;
        ct_call_node(tree, node)->count +=
            run->count * ct_step_instructions(run->space, run->isa, &address, end);
    }
    return true;
}

static bool tally_edge(void *context, const struct ct_edge_count *edge, struct ct_error *error)
{
    struct ct_call_tree *tree = context;
    return tree->options.shape != CT_TREE_BRANCHES ||
           ct_call_tree_add_branch(tree, (struct ct_branch_key){0}, edge->space, edge->from, edge->to,
                                   edge->count) ||
           ct_fail_memory(error);
}

static bool add_tally(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    if (ct_call_tree_root(tree, NULL, NULL, -1) == CT_NONE)
        return ct_fail_memory(error);
    return ct_tally(trace, &(struct ct_tally_options){0},
                    &(struct ct_tally_sink){tree, tally_run, tally_edge}, error);
}

bool ct_call_tree_add_trace(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error)
{
    const struct ct_call_tree_options *options = &tree->options;
    bool needs_walk = options->shape == CT_TREE_STACKS || tree->weight != CT_WEIGHT_INSTRUCTIONS ||
                      options->by_comm || options->by_thread || options->by_cpu ||
                      ct_filter_needs_walk(tree->filter);
    if (!ct_filter_suits_trace(tree->filter, trace, error) ||
        !(needs_walk ? add_walk : add_tally)(tree, trace, error))
        return false;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        struct ct_call_node *node = ct_call_node(tree, i);
        if (tree->weight == CT_WEIGHT_INSTRUCTIONS || tree->weight == CT_WEIGHT_CALLS)
            node->weight = tree->weight == CT_WEIGHT_CALLS ? node->calls : node->count;
    }
    return true;
}
