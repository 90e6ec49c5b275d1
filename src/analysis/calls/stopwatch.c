/* The threads time the calls that lie within one walk. The caller's thread times the rest from what they
 * leave, in the same way. */
#include "analysis/calls/stopwatch.h"

#include "analysis/counts/execution.h"
#include "analysis/stacks/visits.h"
#include "flow/exception.h"

/* A call whose start was seen. Tail calls share a depth. */
struct open_call {
    struct ct_routine routine;
    uint64_t start, off_cpu; /* its thread's, then */
    uint32_t depth;
};

/* What it takes to explain an open call. */
struct explanation {
    const char *name;
    bool is_chosen;
    struct ct_table callees;
};

struct thread {
    CT_VEC(struct open_call) calls;
    CT_VEC(struct explanation) explanations; /* one for each of those, or none */
    uint64_t now, off_cpu;
    uint32_t depth;
    int32_t tid;
    uint16_t exception;
    bool has_exception; /* since its last steps */
    bool has_returned;  /* they ended in a return */
};

struct stopwatch {
    struct ct_call_times *times;
    struct ct_durations durations;
    CT_VEC(struct thread) threads; /* a thread that condenses has one */
    CT_VEC(bool) is_left;          /* by visit: the walk leaves its frame */
    bool failed;                   /* memory ran out */
};

static void begin_explanation(struct stopwatch *watch, struct thread *thread, struct ct_routine routine)
{
    struct explanation explanation = {.callees = CT_TABLE(const char *[CT_CALLEE_DEPTH], struct ct_callee)};
    explanation.name = ct_routine_name(routine, watch->times->frames, &explanation.is_chosen);
    watch->failed |= !explanation.name || !CT_PUSH(thread->explanations, explanation);
    if (watch->failed)
        thread->calls.count = 0;
}

static inline void begin_call(struct stopwatch *watch, struct thread *thread, struct ct_routine routine)
{
    watch->failed |= !CT_PUSH(
        thread->calls,
        (struct open_call){{routine.site, routine.exception}, thread->now, thread->off_cpu, thread->depth});
    if (watch->times->explains)
        begin_explanation(watch, thread, routine);
}

/* Adds the call that has just been taken off to each chosen one that it is not too far below. */
static void tell_callers(struct stopwatch *watch, struct thread *thread, uint64_t duration)
{
    struct explanation *ended = &thread->explanations.items[thread->calls.count];
    for (size_t length = 1; length <= CT_MIN(thread->calls.count, CT_CALLEE_DEPTH); length++) {
        struct explanation *caller = ended - length;
        if (!caller->is_chosen)
            continue;
        const char *chain[CT_CALLEE_DEPTH] = {0};
        for (size_t i = 0; i < length; i++)
            chain[i] = caller[i + 1].name;
        struct ct_callee *callee = ct_table_add(&caller->callees, chain, NULL);
        watch->failed |= !callee;
        if (callee) {
            callee->calls++;
            callee->total += duration;
        }
    }
}

static void end_call(struct stopwatch *watch, struct thread *thread)
{
    const struct open_call *open = &thread->calls.items[--thread->calls.count];
    struct ct_timed_call call = {open->start, thread->now - open->start, thread->off_cpu - open->off_cpu,
                                 .tid = thread->tid};
    if (watch->times->explains) {
        const struct explanation *explanation = &thread->explanations.items[--thread->explanations.count];
        tell_callers(watch, thread, call.duration);
        if (!explanation->is_chosen)
            return;
        call.callees = explanation->callees;
    }
    watch->failed |= !ct_durations_add(&watch->durations, open->routine, &call, watch->times->explains);
}

static void end_calls_from(struct stopwatch *watch, struct thread *thread, uint32_t depth)
{
    while (thread->calls.count && thread->calls.items[thread->calls.count - 1].depth >= depth)
        end_call(watch, thread);
}

static void forget_calls(struct thread *thread)
{
    CT_EACH (explanation, thread->explanations)
        ct_table_clear(&explanation->callees);
    thread->calls.count = thread->explanations.count = 0;
}

/* The trace does not show how the thread went on. */
static void cut_calls(struct stopwatch *watch, struct thread *thread)
{
    if (thread->has_returned)
        end_calls_from(watch, thread, thread->depth);
    CT_EACH (call, thread->calls)
        watch->failed |= !ct_durations_cut(&watch->durations, call->routine);
    forget_calls(thread);
    thread->has_returned = thread->has_exception = false;
}

/* A jump back into a function that made tail calls ends them, as when its cold part is done. A jump to its
 * start ends its own call too, or else a loop of tail calls would pile up. */
static void arrive(struct stopwatch *watch, struct thread *thread, struct ct_site *site, bool is_call)
{
    for (size_t i = thread->calls.count; i-- > 0 && thread->calls.items[i].depth == thread->depth;) {
        const struct ct_site *open = thread->calls.items[i].routine.site;
        if (!open || !ct_same_function(open, site))
            continue;
        while (thread->calls.count > i + !is_call)
            end_call(watch, thread);
        break;
    }
    if (is_call)
        begin_call(watch, thread, (struct ct_routine){site, 0});
}

/* Its reading is of its thread's own clock. */
static inline void follow(struct stopwatch *watch, struct thread *thread, const struct ct_visit *visit)
{
    arrive(watch, thread, visit->site, visit->is_call);
    thread->now = CT_MAX(thread->now, visit->reading);
    thread->depth += visit->pushes - visit->pops;
    if (visit->pops || (visit->returns && !thread->depth))
        end_calls_from(watch, thread, thread->depth + (visit->pops > 0));
}

static uint64_t start_of(const struct stopwatch *watch, const struct ct_walk *walk)
{
    return watch->times->weight == CT_WEIGHT_TIME ? walk->reading : walk->spent;
}

static void read_own_clock(const struct stopwatch *watch, const struct ct_walk *walk, struct ct_visit *visits,
                           size_t count)
{
    uint64_t now = start_of(watch, walk), shift = now - walk->reading;
    bool has_meter = watch->times->weight != CT_WEIGHT_INSTRUCTIONS;
    for (struct ct_visit *visit = visits; visit < visits + count; visit++)
        visit->reading = now = has_meter ? visit->reading + shift : now + visit->instructions;
}

static void mark_left(bool *is_left, const struct ct_visit *visits, size_t count)
{
    int64_t pops = 0;
    for (size_t i = count; i-- > 0;) {
        pops = CT_MAX(pops + visits[i].pops - visits[i].pushes, 0);
        is_left[i] = pops;
    }
}

/* The visits of a frame that the walk both enters and leaves become part of the visit that called it. */
static bool condense(void *local, const struct ct_walk *walk, struct ct_visit *visits, size_t *count)
{
    struct stopwatch *watch = local;
    read_own_clock(watch, walk, visits, *count);
    if (watch->times->explains)
        return true;
    if (!CT_REACH(watch->threads, 0) || !CT_RESERVE(watch->is_left, *count))
        return false;
    mark_left(watch->is_left.items, visits, *count);
    struct thread *thread = watch->threads.items;
    thread->tid = walk->slice.place.tid;
    uint32_t shallowest = thread->depth = ct_call_depth(walk->stack), kept_depth = 0;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        const struct ct_visit *visit = &visits[i];
        if (thread->depth > shallowest && watch->is_left.items[i]) {
            follow(watch, thread, visit);
            visits[kept - 1].reading = thread->now;
            visits[kept - 1].pushes = false;
            visits[kept - 1].pops = kept_depth - CT_MIN(thread->depth, kept_depth);
        } else {
            kept_depth = thread->depth;
            thread->now = visit->reading;
            thread->depth += visit->pushes - visit->pops;
            const struct ct_visit *last = &visits[kept - (kept > 0)];
            bool goes_on = kept && last->site == visit->site &&
                           !(visit->is_call | last->pushes | last->returns | last->pops);
            bool is_call = goes_on ? last->is_call : visit->is_call;
            kept += !goes_on;
            visits[kept - 1] = *visit;
            visits[kept - 1].is_call = is_call;
        }
        shallowest = CT_MIN(shallowest, thread->depth);
    }
    *count = kept;
    return !watch->failed;
}

static void end_returned_calls(struct stopwatch *watch, struct thread *thread, const struct ct_walk *walk)
{
    if (walk->forgot)
        cut_calls(watch, thread);
    end_calls_from(watch, thread, thread->has_returned && !thread->depth ? 0 : walk->kept_depth + 1);
}

/* Does what happened between the thread's last steps and WALK. */
static void catch_up(struct stopwatch *watch, struct thread *thread, const struct ct_walk *walk)
{
    bool has_exception = thread->has_exception;
    end_returned_calls(watch, thread, walk);
    uint64_t start = CT_MAX(start_of(watch, walk), thread->now);
    thread->off_cpu += start - thread->now;
    thread->now = start;
    thread->depth = ct_call_depth(walk->stack);
    thread->tid = walk->slice.place.tid;
    thread->has_exception = false;
    if (has_exception && thread->depth > walk->kept_depth &&
        walk->stack->branch.flags & (CT_FLAG_INTERRUPT | CT_FLAG_SYSCALLRET))
        begin_call(watch, thread, (struct ct_routine){NULL, thread->exception});
}

static void take_steps(struct stopwatch *watch, struct thread *thread, const struct ct_walk *walk,
                       const struct ct_visit *visits, size_t count)
{
    catch_up(watch, thread, walk);
    for (size_t i = 0; i < count && !watch->failed; i++)
        follow(watch, thread, &visits[i]);
    const struct ct_step *last = ct_first_step(&walk->slice.steps) + walk->slice.steps.count - 1;
    thread->has_returned =
        ct_branch_from(last, ct_last_range(last->path)).flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
}

static bool take(void *local, const struct ct_walk *walk, const struct ct_visit *visits, size_t count,
                 bool is_first, struct ct_error *error)
{
    (void)is_first;
    struct stopwatch *watch = local;
    if (!CT_REACH(watch->threads, walk->thread))
        return ct_fail_memory(error);
    struct thread *thread = &watch->threads.items[walk->thread];
    if (walk->slice.kind == CT_SLICE_EXCEPTION) {
        thread->exception = walk->slice.exception.number;
        thread->has_exception = !ct_is_debug_halt(thread->exception);
    } else if (walk->slice.kind == CT_SLICE_STEPS && walk->tag != CT_NONE) {
        take_steps(watch, thread, walk, visits, count);
    } else {
        if (walk->slice.kind == CT_SLICE_STEPS)
            end_returned_calls(watch, thread, walk);
        cut_calls(watch, thread);
    }
    return !watch->failed || ct_fail_memory(error);
}

static bool choose(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *tag,
                   struct ct_error *error)
{
    const struct ct_filter *filter = ((struct ct_call_times *)context)->filter;
    struct ct_thread_view thread = ct_thread_of(&slice->place);
    bool takes, done = ct_filter_slice(filter, session, slice, &takes, error);
    *tag = takes && ct_filter_thread(filter, &thread) ? 0 : CT_NONE;
    return done;
}

static void *create(void *context, struct ct_sites *sites, struct ct_walker *walker)
{
    (void)sites, (void)walker;
    struct stopwatch *watch = calloc(1, sizeof *watch);
    if (watch) {
        watch->times = context;
        ct_durations_init(&watch->durations, watch->times->durations.most_slowest);
    }
    return watch;
}

static void destroy(void *local)
{
    struct stopwatch *watch = local;
    CT_EACH (thread, watch->threads) {
        forget_calls(thread);
        free(thread->calls.items);
        free(thread->explanations.items);
    }
    ct_durations_clear(&watch->durations);
    free(watch->threads.items);
    free(watch->is_left.items);
    free(watch);
}

static bool end(void *context, void *const *locals, size_t count, struct ct_error *error)
{
    struct ct_call_times *times = context;
    CT_VEC(struct ct_durations *) parts = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct stopwatch *watch = locals[i];
        if (!watch)
            continue;
        CT_EACH (thread, watch->threads)
            cut_calls(watch, thread);
        ok = !watch->failed && CT_PUSH(parts, &watch->durations);
    }
    ok = ok && ct_durations_gather(&times->durations, parts.items, parts.count, times->frames);
    free(parts.items);
    return ok || ct_fail_memory(error);
}

bool ct_time_calls(struct ct_call_times *times, struct ct_trace *trace,
                   const struct ct_filter_options *filter, struct ct_error *error)
{
    if (!ct_filter_open(trace, filter, &times->filter, error) ||
        !ct_filter_suits_trace(times->filter, trace, error))
        return false;
    if (!(times->frames = ct_frames_create((struct ct_frame_detail){.entry_addresses = true}, times->filter)))
        return ct_fail_memory(error);
    struct ct_visit_reader reader = {.context = times,
                                     .detail = times->frames->detail,
                                     .weight = times->weight,
                                     .ignores_times = !(ct_filter_parts(times->filter) & CT_FILTER_TIME),
                                     .choose = choose,
                                     .create = create,
                                     .destroy = destroy,
                                     .take_in_order = take,
                                     .condense = condense,
                                     .end = end,
                                     .within = times->filter};
    return ct_walk_visits(trace, &reader, error);
}

void ct_call_times_clear(struct ct_call_times *times)
{
    ct_durations_clear(&times->durations);
    ct_frames_destroy(times->frames);
    ct_filter_close(times->filter);
}
