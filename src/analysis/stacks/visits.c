#include "analysis/stacks/visits.h"

#include "analysis/stacks/follower.h"
#include "analysis/stacks/visit_plans.h"
#include "analysis/stacks/within.h"

enum { BATCH = 512 };

struct walking {
    const struct ct_visit_reader *reader;
    struct ct_session *session;
    struct ct_reduction *reduction;
    struct ct_follower follower;
    struct ct_within within;
    struct ct_sites sites;
    bool has_meter, measured; /* the second: something had a cost */
    enum ct_meter meter;
    CT_VEC(uint64_t) readings; /* by lane: of cycles, after its latest steps */
    CT_VEC(uint64_t) spent;    /* by thread */
    void *in_order;            /* the reader's local, if the caller's thread takes the visits */
};

/* One thread's. */
struct visitor {
    struct walking *walking;
    void *local; /* the reader's */
    struct ct_planner planner;
    struct ct_stack stack;
    struct ct_landings landings;
    struct ct_work *work;
    const struct ct_walk *walk;
    struct ct_dial dial;
    uint64_t instruction; /* with a meter: after the visits that have been passed on */
    bool has_passed_on;   /* some of the walk */
    struct ct_visit visits[BATCH];
};

static bool pass_on(struct visitor *visitor, size_t count, struct ct_error *error)
{
    const struct walking *walking = visitor->walking;
    bool is_first = !visitor->has_passed_on;
    uint64_t instruction = visitor->instruction;
    if (walking->has_meter) {
        /* Copies stay in registers. */
        struct ct_clock clock = *visitor->dial.clock;
        struct ct_dial dial = {&clock, visitor->dial.next};
        for (struct ct_visit *visit = visitor->visits; visit < visitor->visits + count; visit++)
            visit->reading = ct_dial_read(&dial, instruction += visit->instructions);
        visitor->dial.next = dial.next;
    }
    visitor->instruction = instruction;
    visitor->has_passed_on = true;
    if (walking->reader->take)
        return walking->reader->take(visitor->local, visitor->walk, visitor->visits, count, is_first, error);
    void *kept = ct_words_add(&visitor->work->notes, count * sizeof *visitor->visits);
    return kept ? memcpy(kept, visitor->visits, count * sizeof *visitor->visits) != NULL
                : ct_fail_memory(error);
}

static struct ct_site *as_entered(struct visitor *visitor, struct ct_site *site)
{
    struct ct_stack stack = visitor->stack;
    struct ct_site *entered =
        ct_site_as_entered(visitor->planner.sites, visitor->planner.walker, site, ct_stack_pop(&stack));
    return entered ? entered : site;
}

/* What came before a visit. */
struct arrival {
    const struct ct_site *site; /* NULL if it is not known */
    bool pushed;
};

/* An interrupt that is not traced may come between a call and the first instruction of its callee. */
static struct arrival first_arrival(struct visitor *visitor, const struct ct_walk *walk)
{
    const struct ct_branch *last = &walk->last;
    bool enters_handler = walk->previous_flags & CT_FLAG_CALL &&
                          walk->previous_flags & (CT_FLAG_INTERRUPT | CT_FLAG_SYSCALLRET);
    const struct ct_site_span *span = last->source_region
                                          ? ct_site_span_at(visitor->planner.sites, visitor->planner.walker,
                                                            last->source_region, last->source_offset)
                                          : NULL;
    return (struct arrival){
        span ? span->site : NULL,
        enters_handler ||
            (ct_branch_pushes(last) && last->target == ct_step_start(ct_first_step(&walk->slice.steps)))};
}

/* The branch at the end of a RANGE of STEP, which is not the slice's last. */
static inline void follow_branch(struct ct_stack *stack, const struct ct_step *step, uint32_t range,
                                 struct ct_visit *visit)
{
    struct ct_branch branch = ct_branch_at(step, range);
    visit->pushes = ct_branch_pushes(&branch);
    visit->returns = branch.flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
    visit->pops = (uint32_t)ct_stack_follow(stack, &branch);
}

static bool walk_steps(struct visitor *visitor, const struct ct_walk *walk, struct ct_error *error)
{
    const struct ct_step *step = ct_first_step(&walk->slice.steps),
                         *last = step + walk->slice.steps.count - 1;
    struct arrival arrival = first_arrival(visitor, walk);
    size_t count = 0;
    for (; step <= last; step++) {
        ct_look_ahead(step, last);
        __builtin_prefetch(atomic_load_explicit(&CT_MIN(step + 3, last)->path->note, memory_order_relaxed));
        const struct ct_planned_visit *planned = ct_plan_of(&visitor->planner, step->path);
        if (!planned)
            return ct_fail_memory(error);
        for (bool goes_on = true; goes_on; goes_on = !planned++->is_last) {
            if (count == BATCH && !pass_on(visitor, BATCH, error))
                return false;
            count %= BATCH;
            struct ct_site *site = planned->is_vague ? as_entered(visitor, planned->site) : planned->site;
            struct ct_visit *visit = &visitor->visits[count++];
            *visit =
                (struct ct_visit){site, .instructions = planned->instructions, .is_call = arrival.pushed};
            if (planned->is_entry & !arrival.pushed)
                visit->is_call = !arrival.site || !ct_same_function(arrival.site, site);
            if (planned->branch && (step < last || planned->branch < step->path->range_count))
                follow_branch(&visitor->stack, step, planned->branch - 1U, visit);
            arrival = (struct arrival){site, visit->pushes};
        }
    }
    return pass_on(visitor, count, error) && (!visitor->stack.failed || ct_fail_memory(error));
}

static bool has_visits(const struct ct_walk *walk)
{
    return walk->slice.kind == CT_SLICE_STEPS && walk->tag != CT_NONE;
}

/* For the caller's thread, the notes have each walk's count of visits, and then those. */
static bool consume(void *local, struct ct_work *work, struct ct_error *error)
{
    struct visitor *visitor = local;
    const struct walking *walking = visitor->walking;
    const struct ct_walk *walk = (const void *)work->items.items,
                         *end = (const void *)(work->items.items + work->items.count);
    for (visitor->work = work; walk < end; walk++) {
        size_t start = work->notes.count;
        if (!CT_PUSH(work->notes, 0))
            return ct_fail_memory(error);
        if (!has_visits(walk))
            continue;
        visitor->walk = walk;
        visitor->has_passed_on = false;
        visitor->instruction = walk->slice.first;
        if (walking->has_meter)
            visitor->dial = ct_dial_at(&walk->slice.clocks[walking->meter], walk->slice.first);
        ct_stack_set(&visitor->stack, walk->stack);
        if (!walk_steps(visitor, walk, error))
            return false;
        size_t words = sizeof(struct ct_visit) / sizeof(uint64_t),
               count = (work->notes.count - start - 1) / words;
        if (walking->reader->condense &&
            !walking->reader->condense(visitor->local, walk, (void *)(work->notes.items + start + 1), &count))
            return ct_fail_memory(error);
        work->notes.items[start] = count;
        work->notes.count = start + 1 + count * words;
    }
    return true;
}

static bool merge(void *context, struct ct_work *work, struct ct_error *error)
{
    const struct walking *walking = context;
    const struct ct_walk *walk = (const void *)work->items.items,
                         *end = (const void *)(work->items.items + work->items.count);
    for (const uint64_t *notes = work->notes.items; walk < end; walk++) {
        const struct ct_visit *visits = (const void *)(notes + 1);
        if (!walking->reader->take_in_order(walking->in_order, walk, visits, *notes, true, error))
            return false;
        notes = (const void *)(visits + *notes);
    }
    return true;
}

static void destroy(void *local)
{
    struct visitor *visitor = local;
    if (visitor->local)
        visitor->walking->reader->destroy(visitor->local);
    free(visitor->planner.visits.items);
    free(visitor->stack.calls.items);
    free(visitor);
}

static void *create(void *context, struct ct_walker *walker)
{
    struct walking *walking = context;
    const struct ct_visit_reader *reader = walking->reader;
    struct visitor *visitor = calloc(1, sizeof *visitor);
    if (!visitor)
        return NULL;
    visitor->walking = walking;
    visitor->planner = (struct ct_planner){.sites = &walking->sites, .walker = walker};
    visitor->stack.landings = &visitor->landings;
    if ((!reader->take && !reader->condense) ||
        (visitor->local = reader->create(reader->context, &walking->sites, walker)))
        return visitor;
    destroy(visitor);
    return NULL;
}

static bool finish(void *local, struct ct_error *error)
{
    const struct visitor *visitor = local;
    return visitor->walking->reader->finish(visitor->local, error);
}

static bool add_walk(struct walking *walking, const struct ct_slice *slice, uint32_t tag, uint64_t reading,
                     struct ct_error *error)
{
    enum { WALK_COST = 200, STEP_COST = 40 };
    const struct ct_followed_lane *lane = walking->follower.lane;
    const struct ct_followed_thread *thread = lane->thread;
    tag = ct_is_within(&walking->within, &walking->follower) ? tag : CT_NONE;
    bool is_walked = slice->kind == CT_SLICE_STEPS && tag != CT_NONE;
    if (!is_walked && !walking->in_order)
        return true;
    if (!CT_REACH(walking->spent, thread->number))
        return ct_fail_memory(error);
    uint64_t *spent = &walking->spent.items[thread->number];
    struct ct_walk *walk = ct_reduction_add(walking->reduction, sizeof *walk, is_walked ? slice->load : NULL,
                                            WALK_COST + (is_walked ? STEP_COST * slice->steps.count : 0));
    if (!walk)
        return ct_fail_memory(error);
    *walk = (struct ct_walk){
        *slice,         thread->number,       tag,          thread->stack, thread->kept_depth,
        thread->forgot, lane->previous_flags, thread->last, reading,       *spent};
    if (slice->kind == CT_SLICE_STEPS)
        *spent += walking->reader->weight == CT_WEIGHT_CYCLES ? walking->readings.items[slice->lane] - reading
                                                              : slice->end - slice->first;
    return ct_reduction_keep_up(walking->reduction, error);
}

/* Cycles that were counted while nothing ran belong to what runs next, but time does not. */
static uint64_t read_meter(struct walking *walking, const struct ct_slice *slice)
{
    uint64_t *latest = &walking->readings.items[slice->lane];
    uint64_t before = walking->meter == CT_METER_TIME ? slice->time : *latest;
    *latest = ct_clock_read(&slice->clocks[walking->meter], slice->end);
    walking->measured |= *latest > before;
    return before;
}

static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct walking *walking = context;
    const struct ct_visit_reader *reader = walking->reader;
    struct ct_follower *follower = &walking->follower;
    uint32_t tag;
    if (!ct_follower_enter(follower, slice))
        return false;
    if (slice->kind != CT_SLICE_STEPS) {
        bool is_marked =
            slice->kind == CT_SLICE_EXCEPTION || (slice->kind == CT_SLICE_GAP && !slice->gap.continues);
        return ct_follow_event(follower) &&
               (!is_marked || !walking->in_order ||
                (reader->choose(reader->context, walking->session, slice, &tag, error) &&
                 add_walk(walking, slice, tag, 0, error)));
    }
    if (!CT_REACH(walking->readings, slice->lane))
        return ct_fail_memory(error);
    return reader->choose(reader->context, walking->session, slice, &tag, error) &&
           ct_follower_arrive(follower) && ct_within_cut(&walking->within, follower, walking->session) &&
           add_walk(walking, slice, tag, walking->has_meter ? read_meter(walking, slice) : 0, error) &&
           ct_follower_pass(follower);
}

static bool refuse(const struct ct_trace *trace, enum ct_weight weight, struct ct_error *error)
{
    bool is_bare = ct_is_bare_metal(trace->capture);
    if (weight == CT_WEIGHT_CYCLES)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "`weight`=cycles needs cycle counts, but this trace has none; %s, or use `weight`=instructions",
            is_bare ? "turn them on in the trace unit" : "record with -e cs_etm/cycacc/");
    return ct_fail(error, CT_ERROR_UNSUPPORTED,
                   "`weight`=time needs timestamps, but the trace has none that differ; %s, or use "
                   "`weight`=instructions",
                   is_bare ? "turn them on in the trace unit" : "record with -e cs_etm/timestamp=1/");
}

static bool end(struct walking *walking, unsigned jobs, struct ct_error *error)
{
    const struct ct_visit_reader *reader = walking->reader;
    void **locals = calloc(jobs + 1, sizeof *locals);
    if (!locals)
        return ct_fail_memory(error);
    for (unsigned i = 0; i < jobs; i++) {
        const struct visitor *visitor = walking->reduction->locals[i];
        locals[i] = visitor ? visitor->local : NULL;
    }
    locals[jobs] = walking->in_order;
    bool done = reader->end(reader->context, locals, jobs + 1, error);
    free(locals);
    return done;
}

static bool run(struct walking *walking, struct ct_trace *trace, struct ct_error *error)
{
    const struct ct_visit_reader *reader = walking->reader;
    struct ct_reducer reducer = {walking,
                                 .create = create,
                                 .consume = consume,
                                 .merge = reader->take ? NULL : merge,
                                 .finish = reader->finish ? finish : NULL,
                                 .destroy = destroy};
    if (!ct_sites_init(&walking->sites, reader->detail, trace->capture->layout.trace_bytes) ||
        (!reader->take && !(walking->in_order = reader->create(reader->context, &walking->sites,
                                                               ct_session_walker(walking->session)))))
        return ct_fail_memory(error);
    return ct_follower_init(&walking->follower, walking->session, trace->options.jobs,
                            &(struct ct_follower_options){.stacks = true}, error) &&
           (walking->reduction = ct_session_reduce(walking->session, &reducer, error)) &&
           ct_session_run(walking->session, take_slice, walking, error) &&
           (!walking->has_meter || walking->measured || (walking->in_order && !reader->condense) ||
            refuse(trace, reader->weight, error)) &&
           end(walking, trace->options.jobs, error);
}

bool ct_walk_visits(struct ct_trace *trace, const struct ct_visit_reader *reader, struct ct_error *error)
{
    bool by_cycles = reader->weight == CT_WEIGHT_CYCLES, by_time = reader->weight == CT_WEIGHT_TIME;
    struct walking walking = {reader, .within.filter = reader->within, .has_meter = by_cycles || by_time,
                              .meter = by_cycles ? CT_METER_CYCLES : CT_METER_TIME};
    if ((by_cycles && !ct_trace_has_cycle_counts(trace)) || (by_time && !ct_trace_has_times(trace)))
        return refuse(trace, reader->weight, error);
    /* A thread's stack follows it across CPUs, which any clock puts in order. */
    struct ct_session_options options = {.any_clock = true,
                                         .only_order = reader->ignores_times && !by_time,
                                         .cycles = by_cycles,
                                         .in_small_slices = true,
                                         .need = ct_filter_need(reader->within, !reader->may_skip)};
    bool done = (walking.session = ct_session_open(trace, &options, error)) && run(&walking, trace, error);
    if (walking.in_order)
        reader->destroy(walking.in_order);
    ct_session_close(walking.session);
    ct_follower_clear(&walking.follower);
    ct_within_clear(&walking.within);
    ct_sites_clear(&walking.sites);
    free(walking.readings.items);
    free(walking.spent.items);
    return done;
}
