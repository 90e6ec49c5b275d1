#include "analysis/stacks/follower.h"

#include "analysis/source/functions.h"
#include "flow/exception.h"

/* What one thread summarizes with. */
struct ct_summing {
    struct ct_history history;
    struct ct_landings *landings;
};

enum { ENTRY_WORDS = sizeof(struct ct_branch_entry) / sizeof(uint64_t) };

/* A summary is a count of branches for the history, those, and then the branches for the stack. */
static bool summarize(void *context, unsigned thread, const struct ct_step *steps, size_t count,
                      ct_words *summary)
{
    const struct ct_follower *follower = context;
    struct ct_summing *summing = &follower->summings[thread];
    struct ct_history *history = &summing->history;
    struct ct_branch_span all = {steps, steps + count - 1, 0, UINT64_MAX};
    size_t kept = follower->options.kept_branches;
    history->newest = history->end;
    if (kept && !ct_history_follow_span(history, kept, all))
        return false;
    size_t branches = ct_history_count(history, kept);
    uint64_t *words = ct_words_add(summary, (1 + branches * ENTRY_WORDS) * sizeof *words);
    if (!words)
        return false;
    *words = branches;
    if (branches)
        memcpy(words + 1, history->newest, branches * sizeof *history->newest);
    return !follower->options.stacks ||
           ((summing->landings || (summing->landings = calloc(1, sizeof *summing->landings))) &&
            ct_stack_summarize(summing->landings, steps, count, summary));
}

bool ct_follower_init(struct ct_follower *follower, struct ct_session *session, unsigned jobs,
                      const struct ct_follower_options *options, struct ct_error *error)
{
    *follower = (struct ct_follower){*options, error,
                                     session,  ct_session_walker(session),
                                     jobs,     .summings = calloc(jobs, sizeof *follower->summings)};
    ct_threads_init(&follower->threads, ct_session_machine(session));
    if (options->kept_branches || options->stacks)
        ct_session_summarize(session, summarize, follower);
    return (follower->summings &&
            (!options->stacks ||
             (ct_index_init(&follower->calls, 0) && (follower->stack.landings = follower->summings->landings =
                                                         calloc(1, sizeof(struct ct_landings)))))) ||
           ct_fail_memory(error);
}

void ct_follower_clear(struct ct_follower *follower)
{
    for (unsigned i = 0; follower->summings && i < follower->jobs; i++) {
        free(follower->summings[i].history.start);
        free(follower->summings[i].landings);
    }
    ct_threads_clear(&follower->threads);
    ct_index_clear(&follower->calls);
    free(follower->summings);
    free(follower->stack.calls.items);
    free(follower->summary.items);
    free(follower->lanes.items);
}

static bool tell(const struct ct_follower *follower, const struct ct_branch *branch)
{
    return !follower->options.take || follower->options.take(follower->options.context, branch,
                                                             ct_call_depth(follower->lane->thread->stack));
}

static bool change_stack(struct ct_follower *follower, const struct ct_branch *branches, size_t count)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    ct_stack_set(&follower->stack, thread->stack);
    follower->stack.is_partial = thread->is_partial;
    for (size_t i = 0; i < count; i++)
        ct_stack_follow(&follower->stack, &branches[i]);
    thread->kept_depth = CT_MIN(thread->kept_depth, ct_call_depth(follower->stack.base));
    thread->stack = ct_stack_intern(&follower->stack, &follower->calls, follower->walker);
    return !follower->stack.failed || ct_fail_memory(follower->error);
}

/* Firmware whose trace names no threads may still switch between tasks. */
static bool follows_tasks(const struct ct_follower *follower)
{
    return follower->options.stacks && follower->lane->place.is_bare_metal && follower->lane->place.tid < 0;
}

/* The summary of the slice's steps. NULL when memory runs out. */
static const uint64_t *summary_of(struct ct_follower *follower, size_t *size)
{
    const struct ct_slice *slice = follower->slice;
    follower->summary.count = 0;
    if (!slice->summary &&
        !summarize(follower, 0, ct_first_step(&slice->steps), slice->steps.count, &follower->summary)) {
        ct_fail_memory(follower->error);
        return NULL;
    }
    *size = slice->summary ? slice->summary_size : follower->summary.count;
    return slice->summary ? slice->summary : follower->summary.items;
}

static const struct ct_branch *changes_in(const uint64_t *summary, size_t size, size_t *count)
{
    const uint64_t *changes = summary + 1 + *summary * ENTRY_WORDS;
    *count = (size_t)(summary + size - changes) * sizeof *summary / sizeof(struct ct_branch);
    return (const struct ct_branch *)changes;
}

static bool find_task(struct ct_follower *follower, uint64_t address, struct ct_resumption *task)
{
    size_t size, count = 0;
    const struct ct_branch *changes = NULL;
    if (follower->slice->kind == CT_SLICE_STEPS) {
        const uint64_t *summary = summary_of(follower, &size);
        if (!summary)
            return false;
        changes = changes_in(summary, size, &count);
    }
    *task = ct_resume(&follower->lane->tasks, address, changes, count);
    return true;
}

/* The task that was interrupted only loses the handler's frames. */
static bool switch_to(struct ct_follower *follower, struct ct_resumption task)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    const struct ct_call *kept = thread->stack;
    while (ct_call_depth(kept) > task.sure_depth)
        kept = kept->caller;
    if (task.was_newest && kept == task.stack) {
        thread->stack = kept;
        thread->kept_depth = CT_MIN(thread->kept_depth, task.sure_depth);
        return true;
    }
    ct_forget_stack(thread);
    thread->last = (struct ct_branch){0};
    ct_stack_set(&follower->stack, NULL);
    if (!CT_RESERVE(follower->stack.calls, task.sure_depth))
        return ct_fail_memory(follower->error);
    follower->stack.calls.count = task.sure_depth;
    for (uint32_t i = task.sure_depth; i-- > 0; task.stack = task.stack->caller)
        follower->stack.calls.items[i] = task.stack->branch;
    thread->stack = ct_stack_intern(&follower->stack, &follower->calls, follower->walker);
    return !follower->stack.failed || ct_fail_memory(follower->error);
}

/* NULL if the stack has none. */
static const struct ct_call *newest_handler(const struct ct_call *call)
{
    while (call && !ct_enters_handler(&call->branch))
        call = call->caller;
    return call;
}

/* A handler that follows another directly has interrupted what that one had. */
static bool chain_handler(struct ct_follower *follower, struct ct_branch entry)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    const struct ct_call *call = newest_handler(thread->stack);
    if (!call) {
        ct_forget_stack(thread);
        return true;
    }
    entry.source = call->branch.source;
    entry.source_region = call->branch.source_region;
    entry.source_offset = call->branch.source_offset;
    entry.source_size = call->branch.source_size;
    thread->stack = call->caller;
    return change_stack(follower, &entry, 1);
}

/* Whether an exception return goes back to the code that a hidden branch was in. */
static bool ends_hiding(const struct ct_followed_lane *lane)
{
    const struct ct_call *call = lane->hidden.flags ? newest_handler(lane->thread->stack) : NULL;
    return call && call->caller == lane->hidden_stack && call->branch.source == lane->hidden.source;
}

/* The exception return BACK shows where the hidden branch went. */
static bool follow_hidden(struct ct_follower *follower, const struct ct_branch *back)
{
    struct ct_followed_lane *lane = follower->lane;
    struct ct_branch *branch = &lane->thread->last;
    *branch = lane->hidden;
    branch->target = back->target;
    branch->target_region = back->target_region;
    branch->target_offset = back->target_offset;
    lane->hidden.flags = 0;
    lane->thread->stack = lane->hidden_stack;
    return change_stack(follower, branch, 1);
}

static bool follow_branch(struct ct_follower *follower, const struct ct_branch *branch)
{
    struct ct_followed_lane *lane = follower->lane;
    struct ct_resumption task;
    bool is_back = branch->flags == CT_FLAGS_EXCEPTION_RETURN || branch->flags == CT_FLAGS_SYSTEM_RETURN;
    /* With other tasks about, the handler may have switched to one. */
    if (is_back && ends_hiding(lane) && !lane->tasks.count)
        return follow_hidden(follower, branch);
    if (!follows_tasks(follower))
        return !follower->options.stacks || change_stack(follower, branch, 1);
    if (lane->is_chained)
        return chain_handler(follower, *branch);
    if (is_back)
        return find_task(follower, branch->target, &task) && switch_to(follower, task);
    ct_stack_set(&follower->stack, lane->thread->stack);
    if (!ct_follow_to_switch(&lane->tasks, &follower->stack, branch))
        return change_stack(follower, branch, 1);
    task = ct_resume_yielded(&lane->tasks, branch->target);
    if (lane->thread->stack)
        ct_suspend(&lane->tasks, 0, lane->thread->stack);
    return switch_to(follower, task);
}

/* The lane's pending branch has its target. */
static bool complete(struct ct_follower *follower)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    const struct ct_branch *branch = &follower->lane->pending;
    unsigned kept = follower->options.kept_branches;
    if (follower->lane->state == CT_LANE_AFTER_RANGE && !ct_enters_handler(branch))
        thread->last = *branch;
    if (!ct_flags_are_taken(branch->flags))
        return true;
    if (kept && !ct_history_add(&thread->history, kept,
                                &(struct ct_branch_entry){branch->source, branch->target, 0}, 1))
        return ct_fail_memory(follower->error);
    return follow_branch(follower, branch) && tell(follower, branch);
}

/* An interrupted system call may be made again. */
static bool goes_on(uint64_t address, uint64_t resume_address)
{
    return resume_address - address <= 4;
}

/* A thread that goes on where its trace stopped keeps its stack, as after an untraced system call. One that
 * left by a jump to code that is not traced comes back by that code's return. Where the kernel is not traced,
 * a signal shows as a thread that goes on at the start of a function, and later where it had stopped. Only
 * then is it sure, so the handler runs on a stack of its own. */
static void resume_stack(struct ct_follower *follower, uint64_t address)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    const struct ct_call *stack = thread->stack;
    if (thread->stopped && goes_on(address, thread->resume_address))
        return;
    thread->last = (struct ct_branch){0};
    if (thread->stopped && stack && ct_return_address(&stack->branch) == address) {
        thread->stack = stack->caller;
        thread->kept_depth = CT_MIN(thread->kept_depth, stack->depth - 1);
        return;
    }
    ct_forget_stack(thread);
    if (thread->stopped && goes_on(address, thread->suspended_address)) {
        thread->stack = thread->suspended;
        thread->suspended_address = 0;
    } else if (thread->stopped) {
        thread->suspended = stack;
        thread->suspended_address =
            ct_starts_function(follower->lane->place.space, address) ? thread->resume_address : 0;
    }
}

static bool begin_trace(struct ct_follower *follower, uint64_t address)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    struct ct_branch branch = {.target = address, .flags = CT_FLAG_BRANCH | CT_FLAG_TRACE_BEGIN};
    struct ct_resumption task = {0};
    if (follows_tasks(follower) &&
        !(find_task(follower, address, &task) && (!task.is_known || switch_to(follower, task))))
        return false;
    if (follower->options.stacks && !task.is_known)
        resume_stack(follower, address);
    ct_forget_branches(thread);
    thread->stopped = thread->interrupted = false;
    follower->lane->previous_flags = branch.flags;
    return tell(follower, &branch);
}

/* Where execution has got to. */
struct point {
    uint64_t address;
    const struct ct_region *region;
    uint32_t offset;
    enum ct_isa isa;
};

/* That is what the lane was waiting to know. */
static bool arrive(struct ct_follower *follower, struct point point)
{
    struct ct_followed_lane *lane = follower->lane;
    struct ct_branch *branch = &lane->pending;
    bool done = true;
    if (lane->state == CT_LANE_STOPPED) {
        done = begin_trace(follower, point.address);
    } else if (lane->state != CT_LANE_ARRIVED) {
        if (branch->flags == CT_FLAGS_EXCEPTION_RETURN &&
            ct_follows_system_call(follower->slice->place.thread_space, point.isa, point.address))
            branch->flags = CT_FLAGS_SYSTEM_RETURN;
        lane->previous_flags = branch->flags;
        branch->target = point.address;
        branch->target_region = point.region;
        branch->target_offset = point.offset;
        done = complete(follower);
    }
    lane->state = CT_LANE_ARRIVED;
    lane->is_chained = false;
    return done;
}

static bool end_trace(struct ct_follower *follower, bool interrupted)
{
    struct ct_followed_lane *lane = follower->lane;
    if (lane->state == CT_LANE_STOPPED)
        return true;
    struct ct_branch branch = lane->pending;
    bool comes_back = !ct_flags_are_taken(branch.flags) || branch.flags & CT_FLAG_CALL;
    lane->state = CT_LANE_STOPPED;
    lane->thread->resume_address = comes_back ? ct_return_address(&branch) : 0;
    lane->thread->stopped = true;
    lane->thread->interrupted = interrupted;
    lane->thread->last_lane = follower->slice->lane;
    branch.flags |= CT_FLAG_BRANCH | CT_FLAG_TRACE_END;
    return tell(follower, &branch);
}

static bool take_place(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    const struct ct_place *place = &follower->slice->place;
    lane->place = *place;
    if (lane->thread)
        lane->thread->lanes--;
    if (!(lane->thread = ct_threads_find(&follower->threads, place->tid, place->cpu)) &&
        !(lane->thread = ct_threads_add(&follower->threads, place)))
        return ct_fail_memory(follower->error);
    lane->thread->lanes++;
    if (lane->state == CT_LANE_STOPPED || !lane->thread->stopped)
        return true;
    /* The core switched to a thread whose trace had ended elsewhere. */
    if (lane->thread->interrupted) {
        ct_forget_branches(lane->thread);
        ct_forget_stack(lane->thread);
    }
    lane->thread->stopped = lane->thread->interrupted = false;
    return true;
}

/* The slice runs from POINT. A branch that led there belongs to the place that it left, unless
 * only the space has changed, which it does when the target is code that the other lacks. */
static bool move_to(struct ct_follower *follower, struct point point)
{
    struct ct_followed_lane *lane = follower->lane;
    const struct ct_place *place = &follower->slice->place;
    if (lane->place.space != place->space && lane->place.tid == place->tid &&
        lane->place.cpumode == place->cpumode && place->cpumode == CT_PERF_MISC_USER)
        lane->place.space = lane->place.thread_space = place->space;
    return ct_same_place(&lane->place, place) ||
           ((lane->state == CT_LANE_STOPPED || arrive(follower, point)) && take_place(follower));
}

static struct point first_point(const struct ct_slice *slice)
{
    const struct ct_step *step = ct_first_step(&slice->steps);
    const struct ct_path_range *range = step->path->ranges;
    return (struct point){step->bias + range->start, step->path->region, range->start, range->isa};
}

bool ct_follower_enter(struct ct_follower *follower, const struct ct_slice *slice)
{
    if (!CT_REACH(follower->lanes, slice->lane))
        return ct_fail_memory(follower->error);
    follower->slice = slice;
    follower->lane = &follower->lanes.items[slice->lane];
    return (follower->lane->thread || take_place(follower)) &&
           (slice->kind != CT_SLICE_STEPS || move_to(follower, first_point(slice)));
}

/* A return into another task must end its slice, since the threads that walk one know only its first stack.
 */
static bool cut_at_switch(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    struct ct_followed_lane *lane = follower->lane;
    if (!lane->switchless) {
        size_t count = 0;
        const struct ct_branch *changes =
            slice->summary ? changes_in(slice->summary, slice->summary_size, &count) : NULL;
        ct_stack_set(&follower->stack, lane->thread->stack);
        lane->switchless =
            ct_find_switch(&lane->tasks, &follower->stack, slice, changes, count) - slice->first;
    }
    return (!follower->stack.failed || ct_fail_memory(follower->error)) &&
           ct_session_cut(follower->session, slice->first + lane->switchless, follower->error);
}

bool ct_follower_arrive(struct ct_follower *follower)
{
    return arrive(follower, first_point(follower->slice)) &&
           (!follows_tasks(follower) || cut_at_switch(follower));
}

static bool follow_summary(struct ct_follower *follower, const uint64_t *summary, size_t size)
{
    size_t count;
    const struct ct_branch *changes = changes_in(summary, size, &count);
    return (ct_history_add(&follower->lane->thread->history, follower->options.kept_branches,
                           (const struct ct_branch_entry *)(summary + 1), *summary) ||
            ct_fail_memory(follower->error)) &&
           (!count || change_stack(follower, changes, count));
}

bool ct_follower_pass(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    const struct ct_step *steps = ct_first_step(&slice->steps), *last = steps + slice->steps.count - 1;
    struct ct_followed_thread *thread = follower->lane->thread;
    follower->lane->state = CT_LANE_AFTER_RANGE;
    follower->lane->switchless -= CT_MIN(follower->lane->switchless, slice->end - slice->first);
    follower->lane->pending = ct_branch_from(last, ct_last_range(last->path));
    if (!follower->options.kept_branches && !follower->options.stacks)
        return true;
    size_t size;
    const uint64_t *summary = summary_of(follower, &size);
    bool done = summary && follow_summary(follower, summary, size);
    thread->kept_depth = ct_call_depth(thread->stack);
    thread->forgot = false;
    thread->last = follower->lane->pending;
    thread->last.flags = 0;
    return done;
}

static struct point point_at(const struct ct_follower *follower, uint64_t address, enum ct_isa isa)
{
    struct ct_mode mode = {(uint16_t)(isa == CT_ISA_T32 ? CT_ISA_A32 : isa), 0};
    const struct ct_code_window *window =
        follower->options.stacks
            ? ct_walker_window(follower->walker, follower->slice->place.space, address, mode)
            : NULL;
    return (struct point){address, window ? window->region : NULL,
                          window ? (uint32_t)(address - window->start) : 0, isa};
}

static void suspend_task(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    if (slice->exception.kind == CT_EXCEPTION_RESET)
        follower->lane->tasks.count = 0;
    else if (follows_tasks(follower) && slice->exception.has_return_address)
        ct_suspend(&follower->lane->tasks, slice->exception.return_address, follower->lane->thread->stack);
}

/* A return goes to its caller, so then the task is known by where it will resume, like any other. */
static void hide_branch(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    const struct ct_call *stack = lane->thread->stack;
    if (follows_tasks(follower) && stack && lane->pending.flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN)) {
        ct_suspend(&lane->tasks, ct_return_address(&stack->branch), stack->caller);
    } else {
        lane->hidden = lane->pending;
        lane->hidden_stack = stack;
    }
}

/* No handler is called. The core goes on where it stopped, unless the debugger moves it. */
static bool follow_halt(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    if (!slice->exception.has_return_address)
        return end_trace(follower, true);
    struct point point = point_at(follower, slice->exception.return_address, slice->exception.isa);
    if (!move_to(follower, point) || !arrive(follower, point))
        return false;
    suspend_task(follower);
    follower->lane->state = CT_LANE_AFTER_EVENT;
    follower->lane->pending = (struct ct_branch){point.address, .source_region = point.region,
                                                 .source_offset = point.offset, .isa = (uint8_t)point.isa};
    return end_trace(follower, true);
}

/* As in perf, the last range becomes the source of a reset, of an exception without a return address, and of
 * one from T32 code. But that must not hide a T32 branch that was taken. */
static bool follow_exception(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    struct ct_followed_lane *lane = follower->lane;
    uint8_t isa = slice->exception.isa, size = slice->exception.kind == CT_EXCEPTION_CALL ? 4 : 0;
    bool after_range = lane->state == CT_LANE_AFTER_RANGE;
    if (slice->place.is_bare_metal && ct_is_debug_halt(slice->exception.number))
        return follow_halt(follower);
    lane->is_chained |= after_range && !slice->exception.has_return_address &&
                        lane->pending.flags == CT_FLAGS_EXCEPTION_RETURN;
    if (!slice->exception.has_return_address || slice->exception.kind == CT_EXCEPTION_RESET ||
        (isa == CT_ISA_T32 && (size || !after_range || !ct_flags_are_taken(lane->pending.flags)))) {
        if (after_range && !slice->exception.has_return_address && isa == CT_ISA_RISCV && !lane->is_chained)
            hide_branch(follower);
        if (after_range)
            lane->pending.flags = ct_exception_flags(slice, ct_return_address(&lane->pending));
        suspend_task(follower);
        return true;
    }
    struct point source = point_at(follower, slice->exception.return_address - size, isa);
    if (!move_to(follower, source) || !arrive(follower, source))
        return false;
    suspend_task(follower);
    lane->state = CT_LANE_AFTER_EVENT;
    lane->pending = (struct ct_branch){.source = source.address,
                                       .source_region = source.region,
                                       .source_offset = source.offset,
                                       .flags = ct_exception_flags(slice, slice->exception.return_address),
                                       .source_size = size,
                                       .isa = isa};
    return true;
}

bool ct_follow_event(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    enum ct_slice_kind kind = follower->slice->kind;
    if (kind == CT_SLICE_EXCEPTION)
        return follow_exception(follower);
    if (kind == CT_SLICE_EXCEPTION_RETURN) {
        if (lane->state == CT_LANE_AFTER_RANGE)
            lane->pending.flags = CT_FLAGS_EXCEPTION_RETURN;
        return true;
    }
    bool is_new = kind == CT_SLICE_BUFFER_START || kind == CT_SLICE_GAP;
    /* Tasks may have run unseen. */
    lane->tasks.count = is_new ? 0 : lane->tasks.count;
    if ((kind != CT_SLICE_BUFFER_START && !end_trace(follower, kind != CT_SLICE_BUFFER_END)) ||
        (is_new && !take_place(follower)))
        return false;
    /* During a pause the thread may have gone on elsewhere. */
    if (is_new || (kind == CT_SLICE_TRACE_ON && lane->thread->interrupted &&
                   lane->thread->last_lane == follower->slice->lane))
        ct_forget_branches(lane->thread);
    return true;
}
