#include "analysis/follower.h"

#include "analysis/branch_flags.h"

#include <string.h>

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
    if (run->flags & CT_FLAG_RETURN)
        run->pops = (uint16_t)ct_history_frames_returned(history, run->target);
    if (!run->pops && (!(run->flags & CT_FLAG_RETURN) || follower->options.resume_stacks))
        run->pops = (uint16_t)ct_frames_abandoned(
            &follower->landings, history, follower->lane->place.thread_space, run->source, run->target);
    history->returns.count -= run->pops;
    return true;
}

static inline bool add_run(struct ct_follower *follower, const struct ct_history *history, struct ct_run run)
{
    if (!follower->options.visit)
        return true;
    if (follower->run_count == CT_LENGTH(follower->runs) && !ct_follower_flush(follower))
        return false;
    run.depth = (uint16_t)history->returns.count;
    follower->runs[follower->run_count++] = run;
    return true;
}

/* The run goes to TARGET, in the present lane's thread, whose history is given. */
static inline __attribute__((always_inline)) bool
complete(struct ct_follower *follower, struct ct_history *history, struct ct_run run, uint64_t target)
{
    run.target = target;
    if (follower->options.kept_branches) {
        if (history->newest == history->start &&
            !ct_history_make_room(history, follower->options.kept_branches))
            return ct_fail_memory(follower->error);
        /* Whether a branch is taken cannot be predicted, so an untaken one is written and then written over.
         */
        history->newest[-1] = (struct ct_branch_entry){run.source, target, 0};
        history->newest -= ct_flags_are_taken(run.flags);
    }
    if (follower->options.stacks && (run.flags & (CT_FLAG_CALL | CT_FLAG_RETURN) || run.is_indirect) &&
        ct_flags_are_taken(run.flags) && !change_stack(follower, history, &run))
        return false;
    return add_run(follower, history, run);
}

static inline struct ct_run run_of(const struct ct_range *range)
{
    return (struct ct_run){.start = range->start,
                           .source = ct_range_last(range),
                           .flags = ct_range_flags[range->flags & ~CT_IS_SKIPPED],
                           .instructions = range->instructions,
                           .source_size = range->last_size,
                           .isa = range->isa,
                           .is_indirect = range->flags & CT_IS_INDIRECT};
}

/* A thread that left by a jump to code that is not traced comes back by that code's return. */
static bool begin_trace(struct ct_follower *follower, uint64_t address)
{
    struct ct_followed_thread *thread = follower->lane->thread;
    struct ct_history *history = &thread->history;
    struct ct_run run = {.target = address, .flags = CT_FLAG_BRANCH | CT_FLAG_TRACE_BEGIN};
    bool may_resume = follower->options.resume_stacks && thread->stopped;
    bool resumes = may_resume && address == thread->resume_address;
    run.pops = may_resume && !resumes && ct_history_frames_returned(history, address) == 1;
    history->returns.count -= run.pops;
    thread->stopped = thread->interrupted = false;
    follower->lane->previous_flags = run.flags;
    return forget_history(follower, resumes || run.pops) && add_run(follower, history, run);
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
    return !(run->flags || run->instructions) || complete(follower, &lane->thread->history, *run, address);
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
    run.flags |= CT_FLAG_BRANCH | CT_FLAG_TRACE_END;
    return add_run(follower, &lane->thread->history, run);
}

static bool same_place(const struct ct_place *a, const struct ct_place *b)
{
    return a->space == b->space && a->thread_space == b->thread_space && a->tid == b->tid &&
           a->pid == b->pid && a->cpumode == b->cpumode;
}

static bool take_place(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    const struct ct_place *place = follower->slice->place;
    if (!ct_follower_flush(follower))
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
    return same_place(&lane->place, follower->slice->place) ||
           ((lane->state == CT_LANE_STOPPED || arrive(follower, address, isa)) && take_place(follower));
}

static const struct ct_range *first_range(const struct ct_slice *slice, uint32_t token)
{
    return &slice->ranges[slice->steps[token].first_range];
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
    const struct ct_range *first = first_range(slice, slice->tokens[0]);
    return move_to(follower, first->start, first->isa);
}

static void wait_after(struct ct_followed_lane *lane, const struct ct_range *range)
{
    lane->state = CT_LANE_AFTER_RANGE;
    lane->pending = run_of(range);
}

bool ct_follow_range(struct ct_follower *follower, const struct ct_range *range)
{
    if (!arrive(follower, range->start, range->isa))
        return false;
    wait_after(follower->lane, range);
    return true;
}

/* Keeps only the call stack. END is a token too. */
static bool skip_steps(struct ct_follower *follower, const uint32_t *token, const uint32_t *end)
{
    const struct ct_slice *slice = follower->slice;
    struct ct_history *history = &follower->lane->thread->history;
    for (; token < end; token++) {
        const struct ct_step *step = &slice->steps[*token];
        const struct ct_range *range = &slice->ranges[step->first_range],
                              *last = range + step->range_count - 1;
        for (unsigned left = step->calls_and_indirects; left; range++) {
            if (!(range->flags & (CT_IS_CALL | CT_IS_INDIRECT)) || !(range->flags & CT_IS_TAKEN))
                continue;
            struct ct_run run = run_of(range);
            run.target = (range < last ? range + 1 : first_range(slice, token[1]))->start;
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
    unsigned wanted = follower->options.kept_branches, taken = 0;
    do
        taken += steps[*--end].taken;
    while (end > first && wanted && taken <= wanted);
    return end;
}

bool ct_follow_steps(struct ct_follower *follower, const uint32_t *token, const uint32_t *end)
{
    if (token == end)
        return true;
    const struct ct_slice *slice = follower->slice;
    const struct ct_range *last = first_range(slice, *token);
    if (!arrive(follower, last->start, last->isa))
        return false;
    if (!follower->options.visit) {
        const uint32_t *needed = rewind_steps(follower, token, end);
        if (follower->options.stacks && !skip_steps(follower, token, needed))
            return false;
        token = needed;
        last = first_range(slice, *token);
    }
    struct ct_history *history = &follower->lane->thread->history;
    const struct ct_range *range = last + 1, *stop = last + slice->steps[*token].range_count;
    for (;;) {
        for (; range < stop; last = range++)
            if (!complete(follower, history, run_of(last), range->start))
                return false;
        if (++token == end)
            break;
        range = first_range(slice, *token);
        stop = range + slice->steps[*token].range_count;
    }
    wait_after(follower->lane, last);
    return true;
}

bool ct_follower_begin_steps(struct ct_follower *follower)
{
    const struct ct_range *first = first_range(follower->slice, follower->slice->tokens[0]);
    return arrive(follower, first->start, first->isa) && ct_follower_flush(follower);
}

bool ct_follow_stack(struct ct_follower *follower, struct ct_run *run)
{
    return change_stack(follower, &follower->lane->thread->history, run);
}

void ct_follower_end_steps(struct ct_follower *follower)
{
    const struct ct_slice *slice = follower->slice;
    uint32_t token = slice->tokens[slice->token_count - 1];
    wait_after(follower->lane, first_range(slice, token) + slice->steps[token].range_count - 1);
    follower->lane->pending.instructions = 0;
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
    lane->pending = (struct ct_run){.start = source,
                                    .source = source,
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
               (!lane->thread->interrupted || forget_history(follower, keeps_stack));
    case CT_SLICE_GAP:
        return end_trace(follower, true) && take_place(follower) && tell_slice(follower, CT_WALK_GAP) &&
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
    case CT_SLICE_INSTRUMENTATION:
        break;
    }
    return true;
}

/* The last instructions ran at this slice's time, whenever their branch turns out to. */
bool ct_follower_leave(struct ct_follower *follower)
{
    struct ct_followed_lane *lane = follower->lane;
    struct ct_run instructions = lane->pending;
    instructions.flags = 0;
    lane->pending.instructions = 0;
    return (!instructions.instructions || add_run(follower, &lane->thread->history, instructions)) &&
           ct_follower_flush(follower);
}

bool ct_follow(struct ct_follower *follower, const struct ct_slice *slice)
{
    return ct_follower_enter(follower, slice) &&
           (slice->kind == CT_SLICE_STEPS
                ? ct_follow_steps(follower, slice->tokens, slice->tokens + slice->token_count)
                : ct_follow_event(follower)) &&
           ct_follower_leave(follower);
}
