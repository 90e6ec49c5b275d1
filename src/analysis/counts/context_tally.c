/* Turns slices into moves. The stack engine says what each branch does to a thread's frames. It keeps no tail
 * calls, which contexts need, so this follows every step in order. */
#include "analysis/counts/context_tally.h"

#include "analysis/counts/outer_frames.h"
#include "analysis/source/functions.h"
#include "symbols/function_symbols.h"

/* Longer trace is no short window, and is counted with the frames that its returns have shown. */
enum { LONGEST_WINDOW = 1 << 18, RECENT_TARGETS = 4096 };

#define IS_KNOWN (UINT64_C(1) << 32)

struct thread_contexts {
    size_t depth; /* of the engine's stack */
    struct ct_context_stack stack;
    bool waits; /* its moves go into the window */
    struct ct_waiting_window window;
    struct ct_context_stack suspended; /* as the follower's */
    uint64_t suspended_address;
};

struct recent_target {
    uint64_t position;
    bool starts_function;
};

struct context_tally {
    struct ct_trace *trace;
    const struct ct_tally_options *options;
    bool has_chains, is_paused;
    struct ct_session *session;
    const struct ct_slice *held; /* one that comes after the latest sample */
    struct ct_follower follower;
    struct ct_stack stack; /* within a slice */
    struct ct_landings landings;
    struct recent_target targets[RECENT_TARGETS];
    CT_VEC(uint64_t) inner_calls; /* by the number of a path, with IS_KNOWN */
    CT_VEC(struct thread_contexts) threads;
    struct ct_move_counts moves;
    uint64_t slices;
    bool is_counted; /* the present slice is this shard's */
    bool failed;     /* memory ran out */
};

static void stop_waiting(struct context_tally *tally, struct thread_contexts *thread)
{
    if (thread->waits)
        tally->failed |= !ct_window_count(&thread->window, &tally->moves, &thread->stack);
    thread->waits = false;
}

static inline void add_move(struct context_tally *tally, struct thread_contexts *thread,
                            const struct ct_move *move)
{
    if (thread->waits && thread->window.moves.count == LONGEST_WINDOW)
        stop_waiting(tally, thread);
    tally->failed |= thread->waits ? !CT_PUSH(thread->window.moves, *move)
                                   : !ct_count_move(&tally->moves, &thread->stack, move);
}

static bool starts_function(struct context_tally *tally, struct ct_code_point point)
{
    uint64_t position = point.region->position + point.offset;
    struct recent_target *recent = &tally->targets[ct_hash_mix(0, position) % RECENT_TARGETS];
    if (recent->position != position) {
        uint64_t address = ct_own_address(point);
        struct ct_function function = ct_function_at(point.region->mapping.binary, address);
        const struct ct_symbol *symbol = function.symbol;
        bool is_whole = !symbol || (symbol->is_function && !ct_is_function_part(symbol->raw_name));
        *recent = (struct recent_target){position, function.known && function.entry == address && is_whole};
    }
    return recent->starts_function;
}

/* A jump that is no call: CT_MOVE_RUN if it enters no function. A loop may begin at its own function's start.
 */
static enum ct_move_kind kind_of_jump(struct context_tally *tally, struct ct_code_point source,
                                      struct ct_code_point target)
{
    if (!source.region || !target.region || !starts_function(tally, target))
        return CT_MOVE_RUN;
    struct ct_binary *binary = source.region->mapping.binary;
    struct ct_function function = ct_function_at(binary, ct_own_address(source));
    if (binary == target.region->mapping.binary && function.entry == ct_own_address(target))
        return CT_MOVE_RUN;
    return function.symbol && function.symbol->is_plt ? CT_MOVE_PLT : CT_MOVE_TAIL_CALL;
}

static uint8_t instruction_flags(uint32_t flags)
{
    return (uint8_t)(CT_IS_BRANCH | (flags & CT_FLAG_CALL ? CT_IS_CALL : 0));
}

/* BRANCH has left the engine's stack at DEPTH. */
static void add_branch(struct context_tally *tally, struct thread_contexts *thread,
                       const struct ct_branch *branch, size_t depth)
{
    struct ct_move move = {.is_counted = tally->is_counted,
                           .flags = instruction_flags(branch->flags),
                           .source = {branch->source_region, branch->source_offset},
                           .target = {branch->target_region, branch->target_offset}};
    bool is_exception = branch->flags & (CT_FLAG_INTERRUPT | CT_FLAG_SYSCALLRET);
    if (depth > thread->depth) {
        move.kind = is_exception || !move.source.region ? CT_MOVE_INTERRUPT : CT_MOVE_CALL;
    } else if (depth < thread->depth) {
        move = (struct ct_move){CT_MOVE_LEAVE, .frames = thread->depth - depth};
    } else if ((branch->flags & (CT_FLAG_RETURN | CT_FLAG_MAY_BE_JUMP)) != CT_FLAG_RETURN) {
        move.kind =
            branch->flags & CT_FLAG_CALL ? CT_MOVE_RUN : kind_of_jump(tally, move.source, move.target);
    } else if (!depth) {
        /* It returns from a frame that began before the trace. */
        if (thread->waits && thread->window.places.count)
            tally->failed |= !ct_window_add_place(&thread->window, move.target);
        move = (struct ct_move){CT_MOVE_LEAVE, .frames = 1};
    }
    thread->depth = depth;
    if (move.kind != CT_MOVE_RUN)
        add_move(tally, thread, &move);
}

static void swap_stacks(struct thread_contexts *thread)
{
    struct ct_context_stack stack = thread->stack;
    thread->stack = thread->suspended;
    thread->suspended = stack;
}

/* The follower has dropped the thread's stack, set it aside for a signal handler, or taken it up again at
 * START. */
static void restart(struct context_tally *tally, struct thread_contexts *thread,
                    const struct ct_followed_thread *followed, uint64_t start)
{
    stop_waiting(tally, thread);
    bool resumes = start && thread->suspended_address && !followed->suspended_address &&
                   thread->suspended_address - start <= 4;
    if (resumes || (followed->suspended_address && followed->suspended_address != thread->suspended_address))
        swap_stacks(thread);
    thread->suspended_address = followed->suspended_address;
    thread->depth = resumes ? ct_call_depth(followed->stack) : 0;
    if (!resumes) {
        thread->stack.present = (struct ct_calling_context){0};
        thread->stack.callers.count = 0;
        thread->waits = tally->has_chains;
    }
}

/* Those of the lane's thread. START is where its trace begins, or 0. NULL when memory runs out. */
static struct thread_contexts *present_thread(struct context_tally *tally, uint64_t start)
{
    struct ct_followed_thread *followed = tally->follower.lane->thread;
    if (!CT_REACH(tally->threads, followed->number))
        return NULL;
    struct thread_contexts *thread = &tally->threads.items[followed->number];
    if (followed->forgot)
        restart(tally, thread, followed, start);
    followed->forgot = false;
    return thread;
}

static bool take_branch(void *context, const struct ct_branch *branch, size_t depth)
{
    struct context_tally *tally = context;
    struct thread_contexts *thread =
        present_thread(tally, branch->flags & CT_FLAG_TRACE_BEGIN ? branch->target : 0);
    if (thread && !(branch->flags & CT_FLAG_TRACE_END))
        add_branch(tally, thread, branch, depth);
    return thread || ct_fail_memory(tally->follower.error);
}

/* A bit for each range of PATH but the last that ends in a call or enters a function. */
static uint32_t inner_calls(struct context_tally *tally, const struct ct_path *path)
{
    if (!path->inner_branches)
        return 0;
    if (!CT_REACH(tally->inner_calls, path->number)) {
        tally->failed = true;
        return 0;
    }
    uint64_t *calls = &tally->inner_calls.items[path->number];
    for (uint32_t left = *calls ? 0 : path->inner_branches; left; left &= left - 1) {
        const struct ct_path_range *range = &path->ranges[__builtin_ctz(left)];
        *calls |= IS_KNOWN;
        if (range->flags & CT_IS_CALL ||
            kind_of_jump(tally, (struct ct_code_point){path->region, ct_path_range_last(range)},
                         (struct ct_code_point){path->region, range[1].start}) != CT_MOVE_RUN)
            *calls |= left & -left;
    }
    return (uint32_t)*calls;
}

static inline void add_run(struct context_tally *tally, struct thread_contexts *thread,
                           const struct ct_path *path, uint32_t first, uint32_t last)
{
    if (tally->is_counted)
        add_move(tally, thread, &(struct ct_move){CT_MOVE_RUN, .path = path, .first = first, .last = last});
}

static void follow_branch(struct context_tally *tally, struct thread_contexts *thread,
                          const struct ct_step *step, uint32_t range)
{
    struct ct_branch branch = ct_branch_at(step, range);
    ct_stack_follow(&tally->stack, &branch);
    add_branch(tally, thread, &branch, ct_stack_depth(&tally->stack));
}

static bool follow_steps(struct context_tally *tally, const struct ct_steps *steps)
{
    const struct ct_step *step = ct_first_step(steps), *last = step + steps->count - 1;
    struct thread_contexts *thread = present_thread(tally, 0);
    if (!thread ||
        (thread->waits && !thread->window.places.count &&
         !ct_window_add_place(&thread->window,
                              (struct ct_code_point){step->path->region, step->path->ranges[0].start})))
        return false;
    ct_stack_set(&tally->stack, tally->follower.lane->thread->stack);
    for (; step <= last && !tally->failed; step++) {
        const struct ct_path *path = step->path;
        uint32_t first = 0, end = path->range_count - 1U;
        ct_look_ahead(step, last);
        for (uint32_t calls = inner_calls(tally, path); calls; calls &= calls - 1) {
            uint32_t call = (uint32_t)__builtin_ctz(calls);
            add_run(tally, thread, path, first, call);
            first = call + 1;
            follow_branch(tally, thread, step, call);
        }
        add_run(tally, thread, path, first, end);
        if (step < last && path->last_flags & CT_IS_TAKEN)
            follow_branch(tally, thread, step, end);
    }
    return !tally->failed && !tally->stack.failed;
}

static bool take_slice(struct context_tally *tally, const struct ct_slice *slice, struct ct_error *error)
{
    struct ct_follower *follower = &tally->follower;
    if (slice->kind == CT_SLICE_STEPS)
        tally->is_counted = tally->slices++ % CT_MAX(tally->options->shard_count, 1) == tally->options->shard;
    if (!ct_follower_enter(follower, slice))
        return false;
    if (slice->kind != CT_SLICE_STEPS)
        return ct_follow_event(follower);
    return ct_follower_arrive(follower) && (follow_steps(tally, &slice->steps) || ct_fail_memory(error)) &&
           ct_follower_pass(follower);
}

/* Follows the trace that comes before MOMENT. */
static bool follow_until(struct context_tally *tally, uint64_t moment, struct ct_error *error)
{
    while (tally->held || (tally->held = ct_session_next(tally->session, error))) {
        const struct ct_slice *slice = tally->held;
        if (slice->moment >= moment && moment != UINT64_MAX)
            return true;
        tally->held = NULL;
        if ((moment != UINT64_MAX && !ct_session_cut_at(tally->session, moment, error)) ||
            !take_slice(tally, slice, error))
            return false;
    }
    return error->status == CT_OK;
}

static bool take_sample(struct context_tally *tally, struct ct_sample *sample, struct ct_error *error)
{
    bool has_payloads = tally->trace->capture->has_aux_samples;
    if (ct_is_guest_mode(sample->cpumode) || !(has_payloads ? sample->aux_size : sample->time))
        return true;
    tally->follower.threads.generation += has_payloads;
    if ((has_payloads && !ct_session_load_sample(tally->session, sample, error)) ||
        !follow_until(tally, has_payloads ? UINT64_MAX : sample->moment, error))
        return false;
    struct ct_followed_thread *followed = ct_threads_find(&tally->follower.threads, sample->tid, sample->cpu);
    if (!followed || followed->forgot || followed->number >= tally->threads.count)
        return true;
    struct thread_contexts *thread = &tally->threads.items[followed->number];
    sample->space = ct_machine_thread(tally->trace->machine, sample->pid, sample->tid, sample->moment).space;
    if (thread->waits && !ct_window_add_chain(&thread->window, followed, sample))
        return ct_fail_memory(error);
    stop_waiting(tally, thread);
    /* The next window may happen to start where this one stopped, under other callers. */
    if (tally->is_paused && followed->stopped)
        followed->resume_address = followed->suspended_address = 0;
    return true;
}

static bool take_samples(struct context_tally *tally, struct ct_error *error)
{
    struct ct_records *records = ct_records_open(tally->trace->capture, CT_RECORDS_BY_MOMENT, error);
    bool done = records != NULL;
    struct ct_sample sample;
    for (const struct ct_record *record; done && (record = ct_records_next(records, error));)
        done = !ct_record_sample(record, &sample) || take_sample(tally, &sample, error);
    ct_records_close(records);
    return done && error->status == CT_OK;
}

static bool follow_all(struct context_tally *tally, struct ct_error *error)
{
    const struct ct_capture *capture = tally->trace->capture;
    CT_EACH (event, capture->events) {
        tally->has_chains |= (event->attr.sample_type & CT_PERF_SAMPLE_CALLCHAIN) != 0;
        tally->is_paused |= event->attr.aux_action != 0;
    }
    tally->has_chains &= capture->has_aux_samples || ct_session_times_are_moments(tally->session);
    bool takes_samples = capture->has_aux_samples || tally->has_chains;
    if ((takes_samples && !take_samples(tally, error)) ||
        (!capture->has_aux_samples && !follow_until(tally, UINT64_MAX, error)))
        return false;
    CT_EACH (thread, tally->threads)
        stop_waiting(tally, thread);
    return tally->failed ? ct_fail_memory(error) : ct_move_counts_finish(&tally->moves, error);
}

bool ct_counts_add_contexts(struct ct_counts *counts, struct ct_trace *trace,
                            const struct ct_tally_options *options, uint64_t weight, struct ct_error *error)
{
    struct context_tally *tally = calloc(1, sizeof *tally);
    if (!tally)
        return ct_fail_memory(error);
    ct_move_counts_init(&tally->moves);
    tally->trace = trace;
    tally->options = options;
    tally->stack.landings = &tally->landings;
    struct ct_follower_options following = {.stacks = true, .take = take_branch, .context = tally};
    bool done = (tally->session = ct_session_open(
                     trace, &(struct ct_session_options){.any_clock = true, .may_be_empty = true}, error)) &&
                ct_follower_init(&tally->follower, tally->session, trace->options.jobs, &following, error) &&
                follow_all(tally, error) && ct_counts_absorb(counts, &tally->moves.counts, weight, error);
    ct_session_close(tally->session);
    ct_follower_clear(&tally->follower);
    CT_EACH (thread, tally->threads) {
        free(thread->stack.callers.items);
        free(thread->suspended.callers.items);
        free(thread->window.moves.items);
        free(thread->window.places.items);
    }
    free(tally->threads.items);
    free(tally->inner_calls.items);
    free(tally->stack.calls.items);
    ct_move_counts_clear(&tally->moves);
    free(tally);
    return done;
}
