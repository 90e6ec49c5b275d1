/* Pairs what the call-stack engine pushes with what it pops. */
#include "analysis/rows/call_rows.h"

#include "analysis/stacks/within.h"

struct open_call {
    struct ct_call_row row; /* its `instructions` are the thread's before it */
    bool is_taken;          /* by the filter */
};

struct calling_thread {
    CT_VEC(struct open_call) calls;
    uint64_t instructions, time; /* after its latest steps */
    size_t broken;               /* how many of its oldest calls have had a gap */
    bool knows_it_forgot;
};

struct call_maker {
    struct ct_row_sink *sink;
    const struct ct_filter *filter;
    struct ct_error *error;
    struct ct_session *session;
    struct ct_follower follower;
    struct ct_within within;
    struct ct_stack stack;
    struct ct_landings landings;
    CT_VEC(struct calling_thread) threads;
    uint64_t instructions; /* of all threads, before the present slice */
    struct ct_dial dial;
    bool is_timed, failed;
    struct ct_place place; /* that `origin` is of, if it has been set */
    struct ct_row_origin origin;
    bool has_origin;
};

/* A moment of one thread. */
struct instant {
    struct calling_thread *thread;
    uint64_t time, instructions;
};

static bool end_calls(struct call_maker *maker, struct instant now, size_t depth, bool have_ended)
{
    struct calling_thread *thread = now.thread;
    while (thread->calls.count && thread->calls.items[thread->calls.count - 1].row.depth >= depth) {
        struct open_call *call = &thread->calls.items[--thread->calls.count];
        struct ct_call_row *row = &call->row;
        row->instructions = now.instructions - row->instructions;
        row->duration = maker->is_timed ? CT_MAX(now.time, row->at.time) - row->at.time : row->instructions;
        row->is_whole = have_ended && thread->calls.count >= thread->broken;
        thread->broken = CT_MIN(thread->broken, thread->calls.count);
        if (call->is_taken && ct_wants_row(maker->sink, row->at.time) &&
            !ct_give_row(maker->sink, row, sizeof *row, maker->error))
            return false;
    }
    return true;
}

static struct instant after_steps(struct calling_thread *thread)
{
    return (struct instant){thread, thread->time, thread->instructions};
}

static bool begin_call(struct call_maker *maker, struct instant now, const struct ct_branch *branch,
                       size_t depth)
{
    const struct ct_place *place = &maker->follower.lane->place;
    if (!maker->has_origin || !ct_same_place(place, &maker->place) || place->cpu != maker->place.cpu) {
        maker->place = *place;
        if (!(maker->has_origin = ct_row_origin_of(maker->sink->trace, place, &maker->origin, maker->error)))
            return false;
    }
    const struct ct_filter *filter = maker->filter;
    struct ct_thread_view thread = ct_thread_of(place);
    struct open_call call = {
        {maker->origin, branch->source, branch->target, .instructions = now.instructions,
         .depth = (uint32_t)depth},
        !filter || (ct_is_within(&maker->within, &maker->follower) && ct_filter_time(filter, now.time) &&
                    ct_filter_cpu(filter, place->cpu) && ct_filter_thread(filter, &thread) &&
                    ct_filter_code(filter, place->thread_space, branch->target))};
    call.row.at.time = now.time;
    call.row.at.flags = branch->flags;
    return CT_PUSH(now.thread->calls, call) || ct_fail_memory(maker->error);
}

/* DEPTH is the stack's after BRANCH. */
static bool follow(struct call_maker *maker, struct instant now, const struct ct_branch *branch, size_t depth)
{
    if (branch->flags & CT_FLAG_TRACE_END || !ct_branch_pushes(branch))
        return end_calls(maker, now, depth, true);
    return begin_call(maker, now, branch, depth - 1);
}

/* The lane's, without the calls of a stack that the follower has given up. NULL on failure. */
static struct calling_thread *present_thread(struct call_maker *maker)
{
    const struct ct_followed_thread *followed = maker->follower.lane->thread;
    if (!CT_REACH(maker->threads, followed->number)) {
        ct_fail_memory(maker->error);
        return NULL;
    }
    struct calling_thread *thread = &maker->threads.items[followed->number];
    bool is_news = followed->forgot && !thread->knows_it_forgot;
    thread->knows_it_forgot = followed->forgot;
    return !is_news || end_calls(maker, after_steps(thread), 0, false) ? thread : NULL;
}

static bool take_between_slices(void *context, const struct ct_branch *branch, size_t depth)
{
    struct call_maker *maker = context;
    struct calling_thread *thread = present_thread(maker);
    uint64_t time = maker->is_timed ? maker->follower.slice->time : maker->instructions;
    return thread && follow(maker, (struct instant){thread, time, thread->instructions}, branch, depth);
}

static void take_within_slice(void *context, const struct ct_branch *branch, uint64_t place)
{
    struct call_maker *maker = context;
    if (maker->failed || (!ct_stack_follow(&maker->stack, branch) && !ct_branch_pushes(branch)))
        return;
    struct calling_thread *thread = &maker->threads.items[maker->follower.lane->thread->number];
    uint64_t done = place - maker->follower.slice->first;
    struct instant now = {thread,
                          maker->is_timed ? ct_dial_read(&maker->dial, place) : maker->instructions + done,
                          thread->instructions + done};
    maker->failed = maker->stack.failed ? !ct_fail_memory(maker->error)
                                        : !follow(maker, now, branch, ct_stack_depth(&maker->stack));
}

static bool take_steps(struct call_maker *maker, const struct ct_slice *slice)
{
    struct calling_thread *thread = present_thread(maker);
    if (!thread)
        return false;
    if (maker->is_timed)
        maker->dial = ct_dial_at(&slice->clocks[CT_METER_TIME], slice->first);
    ct_stack_set(&maker->stack, maker->follower.lane->thread->stack);
    struct ct_branch_span span =
        ct_branches_between(ct_first_step(&slice->steps), slice->steps.count, slice->first, slice->end);
    while (ct_take_branches(&span, true, take_within_slice, maker))
        ct_look_ahead(span.step, span.last);
    maker->instructions += slice->end - slice->first;
    thread->instructions += slice->end - slice->first;
    thread->time = maker->is_timed ? ct_dial_read(&maker->dial, slice->end) : maker->instructions;
    thread->knows_it_forgot = false;
    return !maker->failed;
}

static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    (void)error;
    struct call_maker *maker = context;
    struct ct_follower *follower = &maker->follower;
    if (!ct_follower_enter(follower, slice))
        return false;
    if (slice->kind == CT_SLICE_STEPS)
        return ct_follower_arrive(follower) && ct_within_cut(&maker->within, follower, maker->session) &&
               take_steps(maker, slice) && ct_follower_pass(follower);
    if (slice->kind == CT_SLICE_GAP) {
        struct calling_thread *thread = present_thread(maker);
        if (!thread)
            return false;
        thread->broken = thread->calls.count;
    }
    return ct_follow_event(follower);
}

static bool run(struct call_maker *maker)
{
    struct ct_follower_options options = {.stacks = true, .take = take_between_slices, .context = maker};
    maker->is_timed = ct_session_is_timed(maker->session);
    maker->stack.landings = &maker->landings;
    if (!ct_follower_init(&maker->follower, maker->session, maker->sink->trace->options.jobs, &options,
                          maker->error) ||
        !ct_session_run(maker->session, take_slice, maker, maker->error))
        return false;
    CT_EACH (thread, maker->threads)
        if (!end_calls(maker, after_steps(thread), 0, false))
            return false;
    return true;
}

bool ct_make_call_rows(struct ct_row_sink *sink, const struct ct_filter *filter, struct ct_error *error)
{
    struct call_maker *maker = calloc(1, sizeof *maker);
    if (!maker)
        return ct_fail_memory(error);
    maker->sink = sink;
    maker->filter = maker->within.filter = filter;
    maker->error = error;
    maker->session = ct_session_open(sink->trace, &(struct ct_session_options){.any_clock = true}, error);
    bool done = maker->session && run(maker);
    ct_session_close(maker->session);
    ct_within_clear(&maker->within);
    ct_follower_clear(&maker->follower);
    CT_EACH (thread, maker->threads)
        free(thread->calls.items);
    free(maker->threads.items);
    free(maker->stack.calls.items);
    free(maker);
    return done;
}
