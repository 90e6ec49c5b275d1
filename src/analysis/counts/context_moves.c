#include "analysis/counts/context_moves.h"

struct numbered_binary {
    const struct ct_binary *binary;
    uint32_t number; /* as in a context */
};

struct counted_run {
    struct ct_context_run key;
    uint64_t count;
};

struct counted_call {
    struct call_key {
        const struct ct_region *source_region, *target_region;
        uint32_t source_offset, target_offset;
        struct ct_calling_context context;
    } key;
    uint64_t count;
    struct ct_calling_context entered;
    uint8_t flags;
};

void ct_move_counts_init(struct ct_move_counts *moves)
{
    moves->binaries = CT_TABLE(void *, struct numbered_binary);
    moves->runs = CT_TABLE(struct ct_context_run, struct counted_run);
    moves->calls = CT_TABLE(struct call_key, struct counted_call);
}

static struct ct_context_tree *tree_of(const struct ct_move_counts *moves, struct ct_calling_context context)
{
    return &moves->counts.binaries.items[context.binary - 1]->contexts;
}

/* Makes CONTEXT one of BINARY's. */
static bool move_into(struct ct_move_counts *moves, struct ct_binary *binary,
                      struct ct_calling_context *context)
{
    struct numbered_binary *known = ct_table_add(&moves->binaries, &binary, NULL);
    if (known && !known->number) {
        struct ct_binary_counts *entry =
            ct_counts_entry(&moves->counts, binary->path, ct_binary_build_id(binary));
        if (!entry || !ct_context_add_root(&entry->contexts))
            return false;
        entry->binary = binary;
        for (known->number = (uint32_t)moves->counts.binaries.count;
             moves->counts.binaries.items[known->number - 1] != entry;)
            known->number--;
    }
    if (known && context->binary != known->number)
        *context = (struct ct_calling_context){known->number, CT_ROOT_CONTEXT};
    return known != NULL;
}

static bool enter(struct ct_move_counts *moves, struct ct_binary *binary, uint64_t site,
                  struct ct_calling_context *context)
{
    return move_into(moves, binary, context) &&
           (context->index = ct_context_enter(tree_of(moves, *context), context->index, site)) !=
               CT_NO_CONTEXT;
}

static bool count_waiting_runs(struct ct_move_counts *moves)
{
    ct_table_prefetch(&moves->runs, moves->waiting, moves->waiting_count);
    while (moves->waiting_count) {
        struct counted_run *run = ct_table_add(&moves->runs, &moves->waiting[--moves->waiting_count], NULL);
        if (!run)
            return false;
        run->count++;
    }
    return true;
}

static bool count_run(struct ct_move_counts *moves, struct ct_calling_context context,
                      const struct ct_move *move)
{
    moves->waiting[moves->waiting_count++] =
        (struct ct_context_run){move->path, context, move->first, move->last};
    return moves->waiting_count < CT_TABLE_BATCH || count_waiting_runs(moves);
}

static bool count_call(struct ct_move_counts *moves, struct ct_calling_context *context,
                       const struct ct_move *move)
{
    struct call_key key = {move->source.region, move->target.region, move->source.offset, move->target.offset,
                           *context};
    bool is_new;
    struct counted_call *call = ct_table_add(&moves->calls, &key, &is_new);
    if (!call)
        return false;
    if (is_new) {
        *call = (struct counted_call){key, 0, *context, move->flags};
        if (move->kind != CT_MOVE_PLT &&
            !enter(moves, move->source.region->mapping.binary, ct_own_address(move->source), &call->entered))
            return false;
    }
    call->count += move->is_counted;
    *context = call->entered;
    return true;
}

bool ct_count_move(struct ct_move_counts *moves, struct ct_context_stack *stack, const struct ct_move *move)
{
    switch (move->kind) {
    case CT_MOVE_RUN:
        return count_run(moves, stack->present, move);
    case CT_MOVE_CALL:
        return CT_PUSH(stack->callers, stack->present) && count_call(moves, &stack->present, move);
    case CT_MOVE_INTERRUPT:
        return ct_add_outer_frame(moves, stack, NULL, 0);
    case CT_MOVE_LEAVE: {
        bool knows_caller = move->frames <= stack->callers.count;
        stack->callers.count = knows_caller ? stack->callers.count - move->frames : 0;
        stack->present =
            knows_caller ? stack->callers.items[stack->callers.count] : (struct ct_calling_context){0};
        return true;
    }
    default:
        return count_call(moves, &stack->present, move);
    }
}

bool ct_add_outer_frame(struct ct_move_counts *moves, struct ct_context_stack *stack,
                        struct ct_binary *binary, uint64_t site)
{
    if (!CT_PUSH(stack->callers, stack->present))
        return false;
    if (!binary)
        stack->present = (struct ct_calling_context){0};
    return !binary || enter(moves, binary, site, &stack->present);
}

static struct ct_context_counts *counts_in(struct ct_move_counts *moves, const struct ct_region *region,
                                           struct ct_calling_context context)
{
    return move_into(moves, region->mapping.binary, &context)
               ? ct_context_at(tree_of(moves, context), context.index)
               : NULL;
}

/* A range at a time, so that the result does not depend on where paths happened to end. */
static bool add_run(struct ct_move_counts *moves, const struct counted_run *run)
{
    const struct ct_path *path = run->key.path;
    struct ct_context_counts *counts = counts_in(moves, path->region, run->key.context);
    for (uint32_t i = run->key.first; counts && i <= run->key.last; i++) {
        const struct ct_path_range *range = &path->ranges[i];
        uint64_t first = ct_own_address((struct ct_code_point){path->region, range->start});
        uint8_t flags = range->flags & CT_IS_BRANCH ? range->flags & CT_IS_SKIPPED : 0;
        if (!ct_count_list_add(&counts->runs, (struct ct_count){first, first + range->size - range->last_size,
                                                                run->count, range->isa, flags}))
            return false;
    }
    return counts != NULL;
}

static bool add_call(struct ct_move_counts *moves, const struct counted_call *call)
{
    struct ct_code_point source = {call->key.source_region, call->key.source_offset};
    struct ct_code_point target = {call->key.target_region, call->key.target_offset};
    struct ct_count edge = {ct_own_address(source), target.region ? ct_own_address(target) : CT_OUTSIDE,
                            call->count, .flags = call->flags};
    if (target.region && target.region->mapping.binary != source.region->mapping.binary) {
        struct ct_context_counts *root = counts_in(moves, target.region, (struct ct_calling_context){0});
        if (!root || !ct_count_list_add(&root->edges, (struct ct_count){CT_OUTSIDE, edge.to, edge.count,
                                                                        .flags = edge.flags}))
            return false;
        edge.to = CT_OUTSIDE;
    }
    struct ct_context_counts *counts = counts_in(moves, source.region, call->key.context);
    return counts && ct_count_list_add(&counts->edges, edge);
}

bool ct_move_counts_finish(struct ct_move_counts *moves, struct ct_error *error)
{
    enum { AHEAD = 8 };
    bool done = count_waiting_runs(moves);
    const struct counted_run *runs = moves->runs.entries;
    for (size_t i = 0; done && i < moves->runs.count; i++) {
        const struct ct_context_run *later = &runs[CT_MIN(i + AHEAD, moves->runs.count - 1)].key;
        __builtin_prefetch(&later->path->region);
        __builtin_prefetch(&later->path->ranges[later->first]);
        done = add_run(moves, &runs[i]);
    }
    ct_table_clear(&moves->runs);
    for (size_t i = 0; done && i < moves->calls.count; i++)
        done = add_call(moves, ct_table_at(&moves->calls, i));
    moves->counts.has_contexts = true;
    return done ? ct_counts_settle(&moves->counts, error) : ct_fail_memory(error);
}

void ct_move_counts_clear(struct ct_move_counts *moves)
{
    ct_counts_clear(&moves->counts);
    ct_table_clear(&moves->binaries);
    ct_table_clear(&moves->runs);
    ct_table_clear(&moves->calls);
}
