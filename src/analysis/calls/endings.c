/* Stacks come from the summaries that the threads make. Each traced thread keeps copies of its latest slices,
 * and only those are followed branch by branch, at the end. Where the end of the trace may tell everything,
 * ever longer ends are tried first. */
#include "analysis/calls/endings.h"

#include "analysis/counts/execution.h"
#include "analysis/stacks/within.h"

/* One move, or steps with the stack that they start from. */
struct stretch {
    struct ct_last_move move;
    const struct ct_step *steps;
    size_t step_count;
    size_t moves; /* counted up to as many as are wanted */
    const struct ct_call *stack;
    struct ct_step *copy; /* of the steps; NULL while they are in the load that is held */
};

struct thread {
    struct ct_ending ending;
    CT_VEC(struct stretch) stretches;
    size_t oldest, moves; /* of the stretches that are still needed */
    const struct ct_call *faulted_stack;
    bool has_run;
    bool follows_loss; /* nothing of it has run since trace was lost */
    bool is_whole;     /* its stack was lost there, so no earlier trace adds to it */
};

struct known_entry {
    uint64_t position;
    bool is_entry;
};

struct search {
    const struct ct_ending_reader *reader;
    struct ct_session *session;
    struct ct_follower follower;
    struct ct_within within;
    CT_VEC(struct thread) threads;
    struct ct_stack stack; /* these three are of the steps that are being looked at */
    struct thread *thread;
    size_t moves;
    bool takes, is_over, failed; /* the filter takes the slice; the rest is not needed; memory ran out */
    const struct ct_trace_layout *layout;
    struct ct_load *held;
    size_t holder; /* the number of the thread that has steps there */
    struct ct_landings landings;
    struct known_entry entries[4096];
};

static bool is_entry(struct search *search, const struct ct_region *region, uint32_t offset)
{
    uint64_t position = region->position + offset;
    struct known_entry *known =
        &search->entries[(ct_key_hash((struct ct_key){position, 0}) >> 40) % CT_LENGTH(search->entries)];
    if (known->position != position) {
        uint64_t own = ct_mapping_address(&region->mapping, region->mapping.start + offset);
        struct ct_function function = ct_function_at(region->mapping.binary, own);
        *known = (struct known_entry){position, function.known && function.entry == own};
    }
    return known->is_entry;
}

static uint64_t function_of(const struct ct_region *region, uint32_t offset)
{
    struct ct_function function = ct_function_at(
        region->mapping.binary, ct_mapping_address(&region->mapping, region->mapping.start + offset));
    return ct_function_key(&function);
}

static bool is_tail_call(struct search *search, const struct ct_branch *branch)
{
    const struct ct_region *from = branch->source_region, *to = branch->target_region;
    return from && to && is_entry(search, to, branch->target_offset) &&
           (from->mapping.binary != to->mapping.binary ||
            function_of(from, branch->source_offset) != function_of(to, branch->target_offset));
}

static bool takes_code(const struct ct_filter *filter, const struct ct_region *region, uint32_t offset)
{
    return !filter || (region && ct_filter_mapped(filter, &region->mapping, region->mapping.start + offset));
}

/* Whether BRANCH is a move that is shown, and then its kind. An exception's entry shows as the exception. */
static bool is_move(struct search *search, const struct ct_branch *branch, enum ct_last_move_kind *kind)
{
    const struct ct_filter *filter = search->reader->filter;
    bool is_call = ct_branch_pushes(branch);
    bool is_return = (branch->flags & (CT_FLAG_RETURN | CT_FLAG_MAY_BE_JUMP)) == CT_FLAG_RETURN;
    *kind = is_call ? CT_LAST_CALL : is_return ? CT_LAST_RETURN : CT_LAST_TAIL_CALL;
    return (is_call ? !(branch->flags & (CT_FLAG_INTERRUPT | CT_FLAG_SYSCALLRET))
                    : is_return || is_tail_call(search, branch)) &&
           (!(ct_filter_parts(filter) & CT_FILTER_CODE) ||
            takes_code(filter, branch->source_region, branch->source_offset) ||
            takes_code(filter, branch->target_region, branch->target_offset));
}

static struct thread *present_thread(struct search *search)
{
    uint32_t number = search->follower.lane->thread->number;
    search->failed |= !CT_REACH(search->threads, number);
    return search->failed ? NULL : &search->threads.items[number];
}

/* A fault's handler would push out what led to the fault, so it is left out, unless it may be what is
 * awaited. */
static bool is_left_out(const struct search *search, const struct thread *thread)
{
    const struct ct_followed_thread *followed = search->follower.lane->thread;
    return thread->ending.has_fault && !search->reader->stop && !followed->forgot &&
           ct_call_depth(followed->stack) > thread->ending.fault.depth;
}

static void keep(struct search *search, struct thread *thread, struct stretch stretch)
{
    bool is_wanted = !is_left_out(search, thread);
    if (!is_wanted || !CT_PUSH(thread->stretches, stretch)) {
        search->failed |= is_wanted;
        return;
    }
    struct stretch *all = thread->stretches.items;
    for (thread->moves += stretch.moves;
         thread->moves - all[thread->oldest].moves >= search->reader->most_moves;) {
        thread->moves -= all[thread->oldest].moves;
        free(all[thread->oldest++].copy);
    }
    if (thread->oldest > thread->stretches.count / 2) {
        thread->stretches.count -= thread->oldest;
        memmove(all, all + thread->oldest, thread->stretches.count * sizeof *all);
        thread->oldest = 0;
    }
}

/* For the branches between slices. */
static bool take_branch(void *context, const struct ct_branch *branch, size_t depth)
{
    struct search *search = context;
    struct thread *thread = search->takes ? present_thread(search) : NULL;
    if (!thread || branch->flags & CT_FLAG_TRACE_END)
        return true;
    struct ct_last_move move = {*branch, CT_LAST_START, ct_call_depth(thread->ending.stack), 0};
    const struct ct_followed_thread *followed = search->follower.lane->thread;
    if (branch->flags & CT_FLAG_TRACE_BEGIN) {
        const struct ct_slice *slice = search->follower.slice;
        const struct ct_path *path =
            slice->kind == CT_SLICE_STEPS ? ct_first_step(&slice->steps)->path : NULL;
        move.branch.target_region = path ? path->region : NULL;
        move.branch.target_offset = path ? path->ranges->start : 0;
        move.depth = (uint32_t)depth;
    }
    if (branch->flags & CT_FLAG_TRACE_BEGIN ? followed->forgot : is_move(search, branch, &move.kind))
        keep(search, thread, (struct stretch){move, .moves = 1});
    thread->ending.stack = followed->stack;
    return true;
}

static void count_move(void *context, const struct ct_branch *branch, uint64_t place)
{
    (void)place;
    struct search *search = context;
    enum ct_last_move_kind kind;
    search->moves += is_move(search, branch, &kind);
}

/* Most steps are pushed out by the next ones, so they are copied only when their load is let go. */
static void hold(struct search *search, struct ct_load *load, size_t holder)
{
    if (load == search->held && holder == search->holder)
        return;
    struct thread *thread = &search->threads.items[search->holder];
    for (size_t i = thread->stretches.count; i-- > thread->oldest && !thread->stretches.items[i].copy;) {
        struct stretch *stretch = &thread->stretches.items[i];
        size_t size = stretch->step_count * sizeof *stretch->steps;
        if (size && (stretch->copy = malloc(size)))
            stretch->steps = memcpy(stretch->copy, stretch->steps, size);
        search->failed |= size && !stretch->copy;
    }
    ct_session_hold(search->session, &search->held, load);
    search->holder = holder;
}

static void keep_steps(struct search *search, struct thread *thread, const struct ct_slice *slice)
{
    const struct ct_step *first = ct_first_step(&slice->steps), *last = first + slice->steps.count - 1;
    size_t wanted = search->reader->most_moves;
    search->moves = 0;
    /* Returns alone are nearly always enough, and take no symbols. */
    for (const struct ct_step *step = last; step-- > first && search->moves < wanted;)
        search->moves +=
            ct_range_flags[step->path->last_flags & ~CT_IS_SKIPPED] == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
    if (search->moves < wanted || ct_filter_parts(search->reader->filter) & CT_FILTER_CODE)
        search->moves = 0;
    for (size_t i = slice->steps.count; i-- > 0 && search->moves < wanted;)
        ct_take_branches(&(struct ct_branch_span){first + i, last, 0, UINT64_MAX}, false, count_move, search);
    thread->ending.last = ct_branch_from(last, ct_last_range(last->path));
    if (!search->moves)
        return;
    hold(search, slice->load, (size_t)(thread - search->threads.items));
    keep(search, thread,
         (struct stretch){
             .steps = first, slice->steps.count, search->moves, search->follower.lane->thread->stack, NULL});
    if (!slice->steps.many)
        hold(search, NULL, 0);
}

/* The first range that starts a function to stop at, or NULL. A path's note is that, or the path itself. */
static const struct ct_path_range *stop_in(struct search *search, const struct ct_path *path)
{
    const void *note = atomic_load_explicit(&path->note, memory_order_relaxed);
    if (!note) {
        note = path;
        for (const struct ct_path_range *range = path->ranges + path->range_count; range-- > path->ranges;)
            if (is_entry(search, path->region, range->start) &&
                takes_code(search->reader->stop, path->region, range->start))
                note = range;
        atomic_store_explicit(&((struct ct_path *)path)->note, note, memory_order_relaxed);
    }
    return note == path ? NULL : note;
}

/* The instruction to stop at, or the slice's end. */
static uint64_t find_stop(struct search *search, const struct ct_slice *slice)
{
    const struct ct_step *step = ct_first_step(&slice->steps);
    for (const struct ct_step *end = step + slice->steps.count; step < end; step++) {
        const struct ct_path_range *range = stop_in(search, step->path);
        if (range)
            return step->before + range->before;
    }
    return slice->end;
}

static bool take_steps(struct search *search, const struct ct_slice *slice, struct ct_error *error)
{
    uint64_t stop = search->takes && search->reader->stop ? find_stop(search, slice) : slice->end;
    if ((stop > slice->first && stop < slice->end && !ct_session_cut(search->session, stop, error)) ||
        !ct_follower_arrive(&search->follower))
        return false;
    struct thread *thread = search->takes ? present_thread(search) : NULL;
    if (!thread)
        return ct_follower_pass(&search->follower);
    struct ct_ending *ending = &thread->ending;
    struct ct_followed_thread *followed = search->follower.lane->thread;
    thread->is_whole |=
        !ct_session_has_skipped(search->session) || (thread->follows_loss && followed->forgot);
    thread->follows_loss = false;
    followed->is_partial = !thread->is_whole;
    ending->has_fault &= !followed->forgot && ct_call_depth(followed->stack) > ending->fault.depth;
    ending->place = slice->place;
    thread->has_run = true;
    if (stop == slice->first) {
        const struct ct_step *step = ct_first_step(&slice->steps);
        ending->last = (struct ct_branch){.source = ct_step_start(step),
                                          .source_region = step->path->region,
                                          .source_offset = step->path->ranges->start};
        search->is_over = ending->is_stopped = true;
    } else {
        keep_steps(search, thread, slice);
    }
    bool done = search->is_over || ct_follower_pass(&search->follower);
    ending->stack = followed->stack;
    return done;
}

static bool take_event(struct search *search, const struct ct_slice *slice)
{
    if (!ct_follow_event(&search->follower))
        return false;
    const struct ct_followed_lane *lane = search->follower.lane;
    bool is_exception = slice->kind == CT_SLICE_EXCEPTION;
    bool is_shown = search->takes && (is_exception || (slice->kind == CT_SLICE_GAP && !slice->gap.continues));
    bool is_loss = slice->kind == CT_SLICE_GAP
                       ? slice->gap.cause == CT_GAP_LOST
                       : slice->kind == CT_SLICE_BUFFER_START && search->layout->is_overwritten;
    struct thread *thread = is_shown || is_loss ? present_thread(search) : NULL;
    if (thread)
        thread->follows_loss |= is_loss && lane->thread->stack;
    if (!thread || !is_shown)
        return true;
    struct ct_ending *ending = &thread->ending;
    if (is_exception && lane->state == CT_LANE_AFTER_EVENT)
        ending->last = lane->pending;
    struct ct_last_move move = {ending->last, is_exception ? CT_LAST_EXCEPTION : CT_LAST_GAP,
                                ct_call_depth(ending->stack),
                                is_exception ? slice->exception.number : (uint16_t)slice->gap.cause};
    keep(search, thread, (struct stretch){move, .moves = 1});
    if (is_exception && slice->exception.kind == CT_EXCEPTION_FAULT &&
        !(ending->has_fault && move.depth > ending->fault.depth)) {
        ending->has_fault = true;
        ending->fault = move;
        thread->faulted_stack = ending->stack;
    }
    return true;
}

/* It also returns false when the search is over. */
static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct search *search = context;
    const struct ct_filter *filter = search->reader->filter;
    struct ct_thread_view view = ct_thread_of(&slice->place);
    if (!ct_filter_slice(filter, search->session, slice, &search->takes, error))
        return false;
    search->takes = search->takes && ct_filter_thread(filter, &view);
    struct ct_follower *follower = &search->follower;
    bool takes = search->takes;
    /* The branch that leads to the slice belongs to the calls that it left. */
    if (slice->lane < follower->lanes.count && follower->lanes.items[slice->lane].thread)
        search->takes &= ct_thread_is_within(&search->within, follower->lanes.items[slice->lane].thread);
    if (!ct_follower_enter(follower, slice) ||
        (slice->kind == CT_SLICE_STEPS &&
         (!ct_follower_arrive(follower) || !ct_within_cut(&search->within, follower, search->session))))
        return false;
    search->takes = takes && ct_is_within(&search->within, follower);
    return (slice->kind == CT_SLICE_STEPS ? take_steps(search, slice, error) : take_event(search, slice)) &&
           (!search->failed || ct_fail_memory(error)) && !search->is_over;
}

static void list_move(void *context, const struct ct_branch *branch, uint64_t place)
{
    (void)place;
    struct search *search = context;
    struct ct_last_move move = {*branch, .depth = (uint32_t)ct_stack_depth(&search->stack)};
    if (is_move(search, branch, &move.kind))
        search->failed |= !CT_PUSH(search->thread->ending.moves, move);
    ct_stack_follow(&search->stack, branch);
}

static bool list_moves(struct search *search, struct thread *thread)
{
    struct ct_ending *ending = &thread->ending;
    search->thread = thread;
    search->stack.is_partial = !thread->is_whole;
    for (size_t i = thread->oldest; i < thread->stretches.count; i++) {
        const struct stretch *stretch = &thread->stretches.items[i];
        if (!stretch->steps) {
            search->failed |= !CT_PUSH(ending->moves, stretch->move);
            continue;
        }
        struct ct_branch_span span = ct_branches_between(stretch->steps, stretch->step_count, 0, UINT64_MAX);
        ct_stack_set(&search->stack, stretch->stack);
        while (ct_take_branches(&span, false, list_move, search))
            continue;
    }
    size_t kept = CT_MIN(ending->moves.count, search->reader->most_moves);
    if (kept)
        memmove(ending->moves.items, ending->moves.items + ending->moves.count - kept,
                kept * sizeof *ending->moves.items);
    ending->moves.count = kept;
    return !search->failed && !search->stack.failed;
}

/* Whether no earlier trace could change what is shown of a thread. With the kernel traced, a handler may have
 * been running since a fault long before. */
static bool is_settled(const struct search *search, const struct thread *thread)
{
    const struct ct_ending_reader *reader = search->reader;
    CT_EACH (move, thread->ending.moves)
        if (move->kind == CT_LAST_GAP || move->kind == CT_LAST_START || !(thread->is_whole || move->depth))
            return false;
    return thread->ending.moves.count == reader->most_moves &&
           (thread->is_whole ||
            (reader->most_frames && ct_call_depth(thread->ending.stack) >= reader->most_frames &&
             !ct_machine_shows_kernel(search->follower.threads.machine)));
}

static bool has_been_met(void *context, const struct ct_thread_view *view)
{
    struct search *search = context;
    if ((!view->tid && !search->layout->is_cpu_wide) || !ct_filter_thread(search->reader->filter, view))
        return true;
    const struct ct_followed_thread *followed = ct_threads_find(&search->follower.threads, view->tid, -1);
    return followed && followed->number < search->threads.count &&
           search->threads.items[followed->number].has_run;
}

/* The trace may also have threads whose records were lost. */
static bool are_all_settled(struct search *search)
{
    CT_EACH (thread, search->threads)
        if (thread->has_run && !is_settled(search, thread))
            return false;
    return ct_machine_each_thread(search->follower.threads.machine, has_been_met, search);
}

static bool pass_on(const struct search *search, const struct thread *thread)
{
    struct ct_ending shown = thread->ending;
    if (shown.has_fault && !search->reader->stop) {
        shown.stack = thread->faulted_stack;
        shown.last = shown.fault.branch;
    }
    return search->reader->take(search->reader->context, &shown);
}

/* Not as they were met, which depends on what was skipped. */
static int by_thread_id(const void *left, const void *right)
{
    const struct ct_place *a = &((const struct thread *)left)->ending.place,
                          *b = &((const struct thread *)right)->ending.place;
    return a->tid != b->tid ? CT_COMPARE(a->tid, b->tid) : CT_COMPARE(a->cpu, b->cpu);
}

/* Sets *IS_ENOUGH, and passes nothing on if the trace that was decoded is not. */
static bool run(struct search *search, struct ct_trace *trace, bool *is_enough, struct ct_error *error)
{
    struct ct_follower_options options = {.stacks = true, .take = take_branch, .context = search};
    if (!ct_follower_init(&search->follower, search->session, trace->options.jobs, &options, error) ||
        !(ct_session_visit(search->session, take_slice, search, error) ||
          (search->is_over && !search->failed)))
        return false;
    CT_EACH (thread, search->threads)
        if (!list_moves(search, thread))
            return ct_fail_memory(error);
    *is_enough = !ct_session_has_skipped(search->session) || are_all_settled(search);
    if (!*is_enough)
        return true;
    if (!ct_session_finish(search->session, error))
        return false;
    if (search->reader->stop && !search->is_over)
        return ct_fail(error, CT_ERROR_EMPTY,
                       "the function to stop before is never called in the trace; `coretrail calls` lists "
                       "those that are");
    CT_SORT(search->threads, by_thread_id);
    for (int is_notable = 1; is_notable >= 0; is_notable--)
        CT_EACH (thread, search->threads)
            if (thread->has_run &&
                (search->is_over ? thread->ending.is_stopped : thread->ending.has_fault) == is_notable &&
                !pass_on(search, thread))
                return ct_fail_memory(error);
    return true;
}

static bool search_in(struct ct_trace *trace, const struct ct_ending_reader *reader, uint64_t last_bytes,
                      bool *is_enough, struct ct_error *error)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return ct_fail_memory(error);
    search->reader = reader;
    search->layout = &trace->capture->layout;
    search->within.filter = reader->filter;
    search->stack.landings = &search->landings;
    struct ct_session_options options = {.any_clock = true,
                                         .only_order = !(ct_filter_parts(reader->filter) & CT_FILTER_TIME),
                                         .in_small_slices = true,
                                         .need = ct_filter_need(reader->filter, true),
                                         .may_be_empty = reader->stop != NULL};
    options.need.last_bytes = last_bytes;
    bool done =
        (search->session = ct_session_open(trace, &options, error)) && run(search, trace, is_enough, error);
    ct_session_close(search->session);
    ct_follower_clear(&search->follower);
    ct_within_clear(&search->within);
    CT_EACH (thread, search->threads) {
        for (size_t i = thread->oldest; i < thread->stretches.count; i++)
            free(thread->stretches.items[i].copy);
        free(thread->stretches.items);
        free(thread->ending.moves.items);
    }
    free(search->threads.items);
    free(search->stack.calls.items);
    free(search);
    return done;
}

/* A whole stack goes back to the thread's start, or to where trace was lost. And the records must name every
 * thread that is wanted, since one may have run only in what is skipped. Other filters would hide the
 * moves that show a stack to be partial. */
static bool may_skip(const struct ct_trace *trace, const struct ct_ending_reader *reader)
{
    const struct ct_trace_layout *layout = &trace->capture->layout;
    unsigned parts = ct_filter_parts(reader->filter);
    bool has_loss = layout->is_overwritten;
    CT_EACH (buffer, layout->buffers)
        has_loss |= buffer->lost_before || buffer->lost_after;
    return (reader->most_frames || has_loss) && !reader->stop && !(parts & ~(unsigned)CT_FILTER_THREAD) &&
           !ct_is_bare_metal(trace->capture) && (!layout->is_cpu_wide || parts & CT_FILTER_THREAD);
}

bool ct_find_endings(struct ct_trace *trace, const struct ct_ending_reader *reader, struct ct_error *error)
{
    enum { FIRST_TRY = 256 << 10, GROWTH = 4 };
    const struct ct_trace_layout *layout = &trace->capture->layout;
    uint64_t worth_trying =
        may_skip(trace, reader) ? layout->trace_bytes / CT_MAX(layout->streams.count, 1) / GROWTH : 0;
    bool is_enough = false;
    for (uint64_t bytes = FIRST_TRY; !is_enough; bytes *= GROWTH)
        if (!search_in(trace, reader, bytes <= worth_trying ? bytes : 0, &is_enough, error))
            return false;
    return true;
}
