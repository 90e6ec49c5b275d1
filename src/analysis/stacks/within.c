#include "analysis/stacks/within.h"

struct path_entry {
    const struct ct_path *path;
    uint32_t before;
};

void ct_within_clear(struct ct_within *within)
{
    free(within->threads.items);
    free(within->stack.calls.items);
    ct_table_clear(&within->entries);
}

static bool is_chosen(const struct ct_within *within, const struct ct_region *region, uint32_t offset)
{
    return region && ct_filter_call(within->filter, &region->mapping, region->mapping.start + offset);
}

/* NULL when memory runs out. */
static const struct path_entry *entry_of(struct ct_within *within, const struct ct_path *path)
{
    bool added;
    if (!within->entries.key_size)
        within->entries = CT_TABLE(const struct ct_path *, struct path_entry);
    struct path_entry *entry = ct_table_add(&within->entries, &path, &added);
    if (entry && added) {
        unsigned range = 0;
        while (range < path->range_count && !is_chosen(within, path->region, path->ranges[range].start))
            range++;
        entry->before = range < path->range_count ? path->ranges[range].before : UINT32_MAX;
    }
    return entry;
}

/* Sets *FOUND to the slice's first instruction in a chosen function, or to its end. */
static bool find_entry(struct ct_within *within, const struct ct_slice *slice, uint64_t *found)
{
    const struct ct_step *steps = ct_first_step(&slice->steps);
    *found = slice->end;
    for (size_t i = 0; i < slice->steps.count && *found == slice->end; i++) {
        const struct path_entry *entry = entry_of(within, steps[i].path);
        if (!entry)
            return false;
        if (entry->before != UINT32_MAX)
            *found = steps[i].before + entry->before;
    }
    return true;
}

/* With no call on the stack, a return matches no frame. */
static bool leaves_outermost(const struct ct_stack *stack, const struct ct_branch *branch)
{
    return !ct_stack_depth(stack) && branch->flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
}

struct leaving {
    struct ct_stack *stack;
    struct ct_within_thread *thread;
    uint64_t found;
};

static void watch(void *context, const struct ct_branch *branch, uint64_t place)
{
    struct leaving *leaving = context;
    if (place >= leaving->found)
        return;
    leaving->thread->has_returned = leaves_outermost(leaving->stack, branch);
    ct_stack_follow(leaving->stack, branch);
    if (leaving->thread->has_returned || ct_stack_depth(leaving->stack) < leaving->thread->depth)
        leaving->found = place;
}

/* The slice's first instruction after the thread's call, or its end. */
static uint64_t find_exit(struct ct_stack *stack, struct ct_within_thread *thread,
                          const struct ct_slice *slice)
{
    struct ct_branch_span span =
        ct_branches_between(ct_first_step(&slice->steps), slice->steps.count, 0, UINT64_MAX);
    struct leaving leaving = {stack, thread, slice->end};
    while (ct_take_branches(&span, true, watch, &leaving) && leaving.found == slice->end)
        continue;
    if (leaving.found == slice->end) {
        struct ct_branch last = ct_branch_from(span.last, ct_last_range(span.last->path));
        thread->has_returned = leaves_outermost(stack, &last);
    }
    return leaving.found;
}

/* Brings THREAD up to date with what happened since its last steps. */
static void catch_up(const struct ct_within *within, struct ct_within_thread *thread,
                     const struct ct_followed_thread *followed)
{
    if (followed->forgot || thread->has_returned || followed->kept_depth < thread->depth)
        *thread = (struct ct_within_thread){0};
    for (const struct ct_call *call = followed->stack; followed->forgot && call; call = call->caller)
        if (is_chosen(within, call->branch.source_region, call->branch.source_offset))
            *thread = (struct ct_within_thread){call->depth - 1, .is_inside = true};
}

bool ct_within_cut(struct ct_within *within, struct ct_follower *follower, struct ct_session *session)
{
    if (!ct_filter_has_calls(within->filter))
        return true;
    const struct ct_slice *slice = follower->slice;
    const struct ct_followed_thread *followed = follower->lane->thread;
    if (!CT_REACH(within->threads, followed->number))
        return ct_fail_memory(follower->error);
    struct ct_within_thread *thread = &within->threads.items[followed->number];
    catch_up(within, thread, followed);
    uint64_t change = slice->end;
    if (!thread->is_inside && !find_entry(within, slice, &change))
        return ct_fail_memory(follower->error);
    if (change == slice->first)
        *thread = (struct ct_within_thread){ct_call_depth(followed->stack), .is_inside = true};
    if (thread->is_inside) {
        within->stack.landings = follower->stack.landings;
        ct_stack_set(&within->stack, followed->stack);
        change = find_exit(&within->stack, thread, slice);
    }
    return (!within->stack.failed || ct_fail_memory(follower->error)) &&
           ct_session_cut(session, change, follower->error);
}
