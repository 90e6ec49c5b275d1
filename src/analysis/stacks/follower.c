#include "analysis/stacks/follower.h"

#include "analysis/source/functions.h"
#include "analysis/stacks/range_walk.h"

#include <string.h>

/* Most indirect jumps match no frame, and a deep stack must not make each of them slow. */
enum { JUMP_REACH = 128 };

struct thread_key {
    int32_t tid, cpu;
};

struct thread_entry {
    struct thread_key key;
    struct ct_followed_thread *thread;
};

void ct_follower_free(struct ct_follower *follower)
{
    for (size_t i = 0; i < follower->threads.count; i++) {
        struct thread_entry *entry = ct_table_at(&follower->threads, i);
        ct_history_free(&entry->thread->history);
        free(entry->thread->suspended.items);
        free(entry->thread);
    }
    ct_table_clear(&follower->threads);
    free(follower->lanes.items);
}

/* Every CPU's idle thread has ID 0, and an unknown thread is known only by its CPU. */
static struct thread_key key_of(int32_t tid, int32_t cpu)
{
    return (struct thread_key){tid, tid > 0 ? -1 : cpu};
}

struct ct_followed_thread *ct_follower_thread(struct ct_follower *follower, int32_t tid, int32_t cpu)
{
    struct thread_key key = key_of(tid, cpu);
    struct thread_entry *entry = follower->threads.count ? ct_table_find(&follower->threads, &key) : NULL;
    if (!entry)
        return NULL;
    struct ct_followed_thread *thread = entry->thread;
    if (thread->generation != follower->generation) {
        thread->generation = follower->generation;
        thread->history.newest = thread->history.end;
        thread->history.returns.count = 0;
    }
    return thread;
}

static struct ct_followed_thread *add_thread(struct ct_follower *follower, const struct ct_place *place)
{
    if (!follower->threads.count)
        follower->threads = CT_TABLE(struct thread_key, struct thread_entry);
    struct thread_key key = key_of(place->tid, place->cpu);
    struct ct_followed_thread *thread = malloc(sizeof *thread);
    struct thread_entry *entry = thread ? ct_table_add(&follower->threads, &key, NULL) : NULL;
    if (!entry) {
        free(thread);
        return NULL;
    }
    *thread = (struct ct_followed_thread){.number = (uint32_t)follower->threads.count - 1,
                                          .generation = follower->generation};
    return entry->thread = thread;
}

static bool tell(const struct ct_follower *follower, struct ct_walk_event event)
{
    event.lane = follower->slice->lane;
    event.thread = follower->lane->thread->number;
    event.time = follower->slice->time;
    event.moment = follower->slice->moment;
    event.place = &follower->lane->place;
    return !follower->options.visit ||
           follower->options.visit(follower->options.context, &event, follower->error);
}

bool ct_follower_flush(struct ct_follower *follower)
{
    size_t count = follower->run_count;
    follower->run_count = 0;
    return !count ||
           tell(follower, (struct ct_walk_event){CT_WALK_RUNS, .runs = follower->runs, .run_count = count});
}

static bool forget_frames(struct ct_follower *follower, uint32_t kept)
{
    struct ct_history *history = &follower->lane->thread->history;
    if (kept)
        memmove(history->returns.items, history->returns.items + history->returns.count - kept,
                kept * sizeof *history->returns.items);
    history->returns.count = kept;
    return !follower->options.stacks ||
           (ct_follower_flush(follower) &&
            tell(follower, (struct ct_walk_event){CT_WALK_FORGET, .frames_kept = kept}));
}

static bool forget_history(struct ct_follower *follower, bool keeps_stack)
{
    struct ct_history *history = &follower->lane->thread->history;
    history->newest = history->end;
    return keeps_stack || forget_frames(follower, 0);
}

/* As in perf, a return that matches no frame leaves the stack alone, unless stacks are to be kept whole. */
static inline bool change_stack(struct ct_follower *follower, struct ct_history *history, struct ct_run *run)
{
    uint64_t next = run->source + run->source_size;
    if (run->flags & CT_FLAG_CALL) {
        if (run->target == next) /* it only reads the program counter */
            return true;
        if (history->returns.count == CT_STACK_LIMIT && !forget_frames(follower, CT_STACK_LIMIT / 2))
            return false;
        run->pushes = true;
        return CT_PUSH(history->returns, next) || ct_fail_memory(follower->error);
    }
    bool may_be_jump = run->flags & CT_FLAG_MAY_BE_JUMP, keeps_whole = follower->options.resume_stacks;
    if (!may_be_jump || !keeps_whole)
        run->pops = (uint16_t)ct_history_frames_returned(history, run->target,
                                                         may_be_jump ? JUMP_REACH : CT_STACK_LIMIT);
    if (!run->pops && (may_be_jump || keeps_whole))
        run->pops = (uint16_t)ct_frames_abandoned(
            &follower->landings, history, follower->lane->place.thread_space, run->source, run->target);
    history->returns.count -= run->pops;
    return true;
}

static inline bool add_run(struct ct_follower *follower, const struct ct_history *history,
                           const struct ct_run *run)
{
    if (!follower->options.visit)
        return true;
    if (follower->run_count == CT_LENGTH(follower->runs) && !ct_follower_flush(follower))
        return false;
    follower->runs[follower->run_count] = *run;
    follower->runs[follower->run_count++].depth = (uint16_t)history->returns.count;
    return true;
}

static bool make_room(struct ct_follower *follower, struct ct_history *history)
{
    return ct_history_make_room(history, follower->options.kept_branches) || ct_fail_memory(follower->error);
}

/* The lane's pending branch goes to TARGET. */
static bool complete(struct ct_follower *follower, uint64_t target)
{
    struct ct_history *history = &follower->lane->thread->history;
    struct ct_run *run = &follower->lane->pending;
    run->target = target;
    if (!ct_flags_are_taken(run->flags))
        return true;
    if (follower->options.kept_branches) {
        if (history->newest == history->start && !make_room(follower, history))
            return false;
        *--history->newest = (struct ct_branch_entry){run->source, target, 0};
    }
    if (follower->options.stacks && run->flags & (CT_FLAG_CALL | CT_FLAG_RETURN) &&
        !change_stack(follower, history, run))
        return false;
    return add_run(follower, history, run);
}

/* An interrupted system call may be made again. */
static bool goes_on(uint64_t address, uint64_t resume_address)
{
    return resume_address - address <= 4;
}

/* Where the kernel is not traced, a signal shows as a thread that goes on at the start of a function, and
 * later where it had stopped. Only then is it sure, so the handler runs on a stack of its own. */
static bool suspend_stack(struct ct_follower *follower, uint64_t address)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    const struct ct_history *history = &thread->history;
    bool may_be_handler = ct_starts_function(follower->lane->place.space, address);
    thread->suspended_address = may_be_handler ? thread->resume_address : 0;
    thread->suspended.count = 0;
    for (size_t i = 0; may_be_handler && i < history->returns.count; i++)
        if (!CT_PUSH(thread->suspended, history->returns.items[i]))
            return ct_fail_memory(follower->error);
    return true;
}

static bool restore_stack(struct ct_follower *follower)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    thread->suspended_address = 0;
    CT_EACH (next, thread->suspended) {
        struct ct_run run = {.source = *next - 1, .source_size = 1, .flags = CT_FLAG_CALL, .restores = true};
        if (!change_stack(follower, &thread->history, &run) || !add_run(follower, &thread->history, &run))
            return false;
    }
    return true;
}

/* A thread that left by a jump to code that is not traced comes back by that code's return. */
static bool begin_trace(struct ct_follower *follower, uint64_t address)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    struct ct_history *history = &thread->history;
    struct ct_run run = {.target = address, .flags = CT_FLAG_BRANCH | CT_FLAG_TRACE_BEGIN};
    bool may_resume = follower->options.resume_stacks && thread->stopped;
    bool resumes = may_resume && goes_on(address, thread->resume_address);
    run.pops = may_resume && !resumes && ct_history_frames_returned(history, address, 1);
    history->returns.count -= run.pops;
    thread->stopped = thread->interrupted = false;
    follower->lane->previous_flags = run.flags;
    bool keeps_stack = resumes || run.pops, moves = may_resume && !keeps_stack;
    bool restores = moves && goes_on(address, thread->suspended_address);
    return (!moves || restores || suspend_stack(follower, address)) &&
           forget_history(follower, keeps_stack) && add_run(follower, history, &run) &&
           (!restores || restore_stack(follower));
}

/* Execution has got to ADDRESS, which is what the lane was waiting to know. */
static bool arrive(struct ct_follower *follower, uint64_t address, enum ct_isa isa)
{
    struct ct_followed_lane *lane = follower->lane;
    struct ct_run *run = &lane->pending;
    bool was_stopped = lane->state == CT_LANE_STOPPED, was_waiting = lane->state >= CT_LANE_AFTER_RANGE;
    lane->state = CT_LANE_ARRIVED;
    if (!was_waiting)
        return !was_stopped || begin_trace(follower, address);
    if (run->flags == CT_FLAGS_EXCEPTION_RETURN &&
        ct_follows_system_call(follower->slice->place->thread_space, isa, address))
        run->flags = CT_FLAGS_SYSTEM_RETURN;
    lane->previous_flags = run->flags;
    return complete(follower, address);
}

static bool end_trace(struct ct_follower *follower, bool interrupted)
{
    struct ct_followed_lane *lane = follower->lane;
    if (lane->state == CT_LANE_STOPPED)
        return true;
    lane->state = CT_LANE_STOPPED;
    struct ct_run run = lane->pending;
    bool comes_back = !ct_flags_are_taken(run.flags) || run.flags & CT_FLAG_CALL;
    lane->thread->resume_address = comes_back ? run.source + run.source_size : 0;
    lane->thread->stopped = true;
    lane->thread->interrupted = interrupted;
    lane->thread->last_lane = follower->slice->lane;
    run.flags |= CT_FLAG_BRANCH | CT_FLAG_TRACE_END;
    return add_run(follower, &lane->thread->history, &run);
}

static bool take_place(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    const struct ct_place *place = follower->slice->place;
    if (lane->thread && !ct_follower_flush(follower))
        return false;
    lane->place = *place;
    if (!(lane->thread = ct_follower_thread(follower, place->tid, place->cpu)) &&
        !(lane->thread = add_thread(follower, place)))
        return ct_fail_memory(follower->error);
    if (lane->state == CT_LANE_STOPPED || !lane->thread->stopped)
        return true;
    /* The core switched to a thread whose trace had ended elsewhere. */
    bool interrupted = lane->thread->interrupted;
    lane->thread->stopped = lane->thread->interrupted = false;
    return !interrupted || forget_history(follower, false);
}

/* The slice runs from ADDRESS. A branch that led there belongs to the place that it left. */
static bool move_to(struct ct_follower *follower, uint64_t address, enum ct_isa isa)
{
    struct ct_followed_lane *lane = follower->lane;
    return ct_same_place(&lane->place, follower->slice->place) ||
           ((lane->state == CT_LANE_STOPPED || arrive(follower, address, isa)) && take_place(follower));
}

bool ct_follower_enter(struct ct_follower *follower, const struct ct_slice *slice)
{
    if (!CT_REACH(follower->lanes, slice->lane))
        return ct_fail_memory(follower->error);
    follower->slice = slice;
    follower->lane = &follower->lanes.items[slice->lane];
    if (!follower->lane->thread && !take_place(follower))
        return false;
    if (slice->kind != CT_SLICE_STEPS)
        return true;
    const struct ct_range *first = ct_first_range(slice, slice->tokens[0]);
    return move_to(follower, first->start, first->isa);
}

static void wait_after(struct ct_followed_lane *lane, const struct ct_range *range)
{
    lane->state = CT_LANE_AFTER_RANGE;
    ct_set_run(&lane->pending, range, 0);
}

bool ct_follow_range(struct ct_follower *follower, const struct ct_range *range)
{
    if (!arrive(follower, range->start, range->isa))
        return false;
    wait_after(follower->lane, range);
    return true;
}

bool ct_follower_begin_steps(struct ct_follower *follower, const uint32_t *token)
{
    const struct ct_range *first = ct_first_range(follower->slice, *token);
    return arrive(follower, first->start, first->isa) && ct_follower_flush(follower);
}

bool ct_follow_stack(struct ct_follower *follower, struct ct_run *run)
{
    return change_stack(follower, &follower->lane->thread->history, run);
}

static bool follow_stacks(struct ct_follower *follower, const uint32_t *token, const uint32_t *end)
{
    const struct ct_slice *slice = follower->slice;
    struct ct_history *history = &follower->lane->thread->history;
    for (; token < end; token++) {
        const struct ct_step *step = &slice->steps[*token];
        for (uint32_t left = step->calls_and_indirects, next = 1; left; next++) {
            const struct ct_range *range = ct_step_range(slice, step, next - 1);
            if (!ct_may_change_stack(range))
                continue;
            bool is_last = next == step->range_count;
            if (is_last && token + 1 == end)
                break;
            struct ct_run run;
            ct_set_run(&run, range,
                       (is_last ? ct_first_range(slice, token[1]) : ct_step_range(slice, step, next))->start);
            if (!change_stack(follower, history, &run))
                return false;
            left--;
        }
    }
    return true;
}

/* The latest token from which following up to END fills a history. The last branch has no target yet. */
static const uint32_t *rewind_steps(const struct ct_follower *follower, const uint32_t *first,
                                    const uint32_t *end)
{
    const struct ct_step *steps = follower->slice->steps;
    unsigned taken = 0;
    do
        taken += steps[*--end].taken;
    while (end > first && taken <= follower->options.kept_branches);
    return end;
}

static bool keep_branches(struct ct_follower *follower, const uint32_t *token, const uint32_t *end)
{
    struct ct_history *history = &follower->lane->thread->history;
    struct ct_branch_entry *newest = history->newest, *start = history->start;
    struct ct_range_walk walk = ct_walk_ranges(follower->slice, rewind_steps(follower, token, end), end);
    while (ct_next_range(&walk)) {
        if (newest == start) {
            history->newest = newest;
            if (!make_room(follower, history))
                return false;
            newest = history->newest;
            start = history->start;
        }
        /* Whether a branch is taken cannot be predicted, so an untaken one is written, then written over. */
        newest[-1] = (struct ct_branch_entry){ct_range_last(walk.from), walk.to->start, 0};
        newest -= (walk.from->flags & CT_IS_TAKEN) / CT_IS_TAKEN;
    }
    history->newest = newest;
    return true;
}

bool ct_follower_end_steps(struct ct_follower *follower, const uint32_t *token, const uint32_t *end)
{
    const struct ct_slice *slice = follower->slice;
    const struct ct_step *last = &slice->steps[end[-1]];
    wait_after(follower->lane, ct_step_range(slice, last, last->range_count - 1));
    return !follower->options.kept_branches || keep_branches(follower, token, end);
}

bool ct_follow_steps(struct ct_follower *follower, const uint32_t *token, const uint32_t *end)
{
    return ct_follower_begin_steps(follower, token) &&
           (!follower->options.stacks || follow_stacks(follower, token, end)) &&
           ct_follower_end_steps(follower, token, end);
}

static bool tell_slice(struct ct_follower *follower, enum ct_walk_kind kind)
{
    return ct_follower_flush(follower) &&
           tell(follower, (struct ct_walk_event){kind, .slice = follower->slice});
}

/* As in perf, the last range becomes the source of a reset, of an exception without a return address, and of
 * one from T32 code. But that must not hide a T32 branch that was taken. */
static bool follow_exception(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    struct ct_followed_lane *lane = follower->lane;
    uint8_t isa = slice->exception.isa, size = slice->exception.kind == CT_EXCEPTION_CALL ? 4 : 0;
    bool after_range = lane->state == CT_LANE_AFTER_RANGE;
    if (!slice->exception.has_return_address || slice->exception.kind == CT_EXCEPTION_RESET ||
        (isa == CT_ISA_T32 && (size || !after_range || !ct_flags_are_taken(lane->pending.flags)))) {
        if (after_range)
            lane->pending.flags = ct_exception_flags(slice, lane->pending.source + lane->pending.source_size);
        return tell_slice(follower, CT_WALK_EXCEPTION);
    }
    uint64_t source = slice->exception.return_address - size;
    if (!move_to(follower, source, isa) || !arrive(follower, source, isa))
        return false;
    lane->state = CT_LANE_AFTER_EVENT;
    lane->pending = (struct ct_run){.source = source,
                                    .flags = ct_exception_flags(slice, slice->exception.return_address),
                                    .source_size = size,
                                    .isa = isa};
    return tell_slice(follower, CT_WALK_EXCEPTION);
}

bool ct_follow_event(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    bool keeps_stack = follower->options.resume_stacks;
    switch (follower->slice->kind) {
    case CT_SLICE_BUFFER_START:
        return take_place(follower) && forget_history(follower, keeps_stack);
    case CT_SLICE_BUFFER_END:
        return end_trace(follower, false);
    case CT_SLICE_TRACE_OFF:
        return end_trace(follower, true);
    case CT_SLICE_TRACE_ON: /* the thread may have gone on elsewhere meanwhile */
        return end_trace(follower, true) &&
               (!lane->thread->interrupted || lane->thread->last_lane != follower->slice->lane ||
                forget_history(follower, keeps_stack));
    case CT_SLICE_GAP:
        return end_trace(follower, true) && take_place(follower) &&
               (follower->slice->gap.continues || tell_slice(follower, CT_WALK_GAP)) &&
               forget_history(follower, keeps_stack);
    case CT_SLICE_EXCEPTION:
        return follow_exception(follower);
    case CT_SLICE_EXCEPTION_RETURN:
        if (lane->state == CT_LANE_AFTER_RANGE)
            lane->pending.flags = CT_FLAGS_EXCEPTION_RETURN;
        return true;
    case CT_SLICE_CYCLES:
        return tell_slice(follower, CT_WALK_CYCLES);
    case CT_SLICE_STEPS:
        break;
    }
    return true;
}
