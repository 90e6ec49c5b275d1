/* A thread counts each path, which here also tells where its indirect branch went. A path that has been
 * counted is turned into runs and edges once. The caller only keeps track of the run that each slice leaves
 * open. */
#include "analysis/counts/tally.h"

#include "analysis/stacks/within.h"

#include "base/parallel.h"
#include "symbols/symbols.h"

/* A run, an edge, or a run with the direct branch that ends it. */
struct hop {
    struct ct_key key;
    _Atomic uint64_t count;
    uint32_t group;
    const struct ct_region *region, *target_region; /* the second is NULL if the target is unknown */
    uint32_t first, last, target;                   /* offsets */
    uint8_t isa, flags;
    bool is_run, is_edge, is_failure;
};

/* Where execution goes on. The region is NULL if that is not known, or is code that is not available. */
struct target {
    const struct ct_region *region;
    uint32_t offset;
    bool is_known;
};

/* What has run since the last finished run. */
struct trail {
    const struct ct_region *region; /* NULL if nothing has */
    uint32_t first, group;
    struct ct_path_range latest;
};

/* Some steps that carry on a trail, or else the trail's end. */
struct item {
    struct trail trail;
    struct ct_steps steps;
    struct target target;
};

struct lane {
    struct trail trail;
    int32_t tid;
};

struct tally {
    const struct ct_tally_options *options;
    struct ct_session *session;
    struct ct_reduction *reduction;
    unsigned jobs;
    struct ct_index hops;
    CT_VEC(struct lane) lanes;
    bool counts_failures;
    struct ct_within within;
    struct ct_follower follower; /* only for that */
};

/* Small counts keep a thread's memory small. One that has been started is never 0. */
struct group_counts {
    uint32_t group;
    CT_VEC(uint16_t) by_number;
    CT_VEC(const struct ct_path *) paths;
    atomic_size_t claimed; /* of the paths, by the threads that share their expansion at the end */
};

enum { GROUPS_AT_ONCE = 32, HOPS_AT_ONCE = 64 };

struct counter {
    struct tally *tally;
    struct ct_walker *walker;
    CT_VEC(struct hop *) made;
    struct group_counts groups[GROUPS_AT_ONCE];
    size_t waiting_count;
    struct hop waiting[HOPS_AT_ONCE]; /* so that their cache misses overlap */
};

static void add_hop(struct counter *counter, const struct hop *model)
{
    struct hop *hop = CT_RESERVE(counter->made, 1) ? ct_walker_take(counter->walker, sizeof *hop) : NULL;
    counter->walker->failed |= !hop;
    if (!hop)
        return;
    memcpy(hop, model, sizeof *hop);
    ct_index_publish(&counter->tally->hops, &hop->key);
    counter->made.items[counter->made.count++] = hop;
}

static void add_waiting(struct counter *counter)
{
    const struct ct_index *hops = &counter->tally->hops;
    const struct hop *end = counter->waiting + counter->waiting_count;
    for (const struct hop *model = counter->waiting; model < end; model++)
        __builtin_prefetch(ct_slots_guess(ct_index_slots(hops), ct_key_hash(model->key)));
    for (const struct hop *model = counter->waiting; model < end; model++) {
        struct hop *hop = ct_index_find(hops, model->key);
        if (hop && hop->group == model->group)
            atomic_fetch_add_explicit(&hop->count, atomic_load_explicit(&model->count, memory_order_relaxed),
                                      memory_order_relaxed);
        else
            add_hop(counter, model);
    }
    counter->waiting_count = 0;
}

/* Fill it in, then count it. */
static inline struct hop *next_hop(struct counter *counter)
{
    return &counter->waiting[counter->waiting_count];
}

static inline void count_hop(struct counter *counter)
{
    __builtin_prefetch(
        ct_home_slot(ct_index_slots(&counter->tally->hops), ct_key_hash(next_hop(counter)->key)));
    if (++counter->waiting_count == HOPS_AT_ONCE)
        add_waiting(counter);
}

static void count_edge(struct counter *counter, const struct ct_region *region,
                       const struct ct_path_range *branch, struct target target, uint32_t group,
                       uint64_t count)
{
    uint32_t offset = target.region ? target.offset : target.is_known, last = ct_path_range_last(branch);
    struct ct_key key = {(region->position + last) | 1ULL << 63,
                         (target.region ? target.region->position : 0) + offset +
                             group * 0x9e3779b97f4a7c15ULL};
    *next_hop(counter) = (struct hop){key,
                                      count,
                                      group,
                                      region,
                                      target.region,
                                      .last = last,
                                      offset,
                                      .flags = branch->flags,
                                      .is_edge = true};
    count_hop(counter);
}

/* The run from FIRST to the end of LAST. A TARGET is that of the direct branch there. */
static inline void count_run(struct counter *counter, const struct ct_region *region, uint32_t first,
                             const struct ct_path_range *last, const uint32_t *target, uint32_t group,
                             uint64_t count)
{
    uint64_t kind = (uint64_t)(last->flags / CT_IS_SKIPPED) << 1 | (target != NULL);
    struct ct_key key = {region->position + first + (last->isa == CT_ISA_T32),
                         (uint64_t)group << 32 | kind << 30 | ct_path_range_last(last)};
    *next_hop(counter) = (struct hop){key,
                                      count,
                                      group,
                                      region,
                                      region,
                                      first,
                                      ct_path_range_last(last),
                                      target ? *target : 0,
                                      last->isa,
                                      last->flags,
                                      true,
                                      .is_edge = target != NULL};
    count_hop(counter);
}

static void count_failures(struct counter *counter, const struct ct_path *path, uint32_t group,
                           uint64_t count)
{
    const struct ct_region *region = path->region;
    if (!counter->tally->counts_failures || !(region->mode.rules & CT_ATOM_PER_INSTRUCTION))
        return;
    for (const struct ct_path_range *range = path->ranges; range <= ct_last_range(path); range++) {
        if (!(range->flags & CT_IS_SKIPPED) ||
            (range->flags & (CT_IS_BRANCH | CT_IS_CALL | CT_IS_INDIRECT)) == CT_IS_BRANCH)
            continue;
        uint32_t last = ct_path_range_last(range);
        struct ct_key key = {(region->position + last) | 1ULL << 62, group};
        *next_hop(counter) = (struct hop){key, count, group, region, .first = last, last, .is_failure = true};
        count_hop(counter);
    }
}

static void end_trail(struct counter *counter, struct trail *trail, struct target target)
{
    uint8_t flags = trail->latest.flags;
    if (!trail->region)
        return;
    count_run(counter, trail->region, trail->first, &trail->latest, NULL, trail->group, 1);
    if (flags & CT_IS_TAKEN &&
        (target.is_known || (counter->tally->options->open_edges && flags & CT_IS_INDIRECT)))
        count_edge(counter, trail->region, &trail->latest, target, trail->group, 1);
    trail->region = NULL;
}

static struct target start_of(const struct ct_path *path)
{
    return (struct target){path->region, ct_position_offset(path->key.first), true};
}

static bool carries_on(const struct trail *trail, const struct ct_region *region, uint32_t offset)
{
    return trail->region == region && !(trail->latest.flags & CT_IS_TAKEN) &&
           ct_path_range_end(&trail->latest) == offset;
}

static void walk_path(struct counter *counter, struct trail *trail, const struct ct_path *path)
{
    count_failures(counter, path, trail->group, 1);
    for (const struct ct_path_range *range = path->ranges; range <= ct_last_range(path); range++) {
        if (!carries_on(trail, path->region, range->start)) {
            end_trail(counter, trail, (struct target){path->region, range->start, true});
            trail->region = path->region;
            trail->first = range->start;
        }
        trail->latest = *range;
    }
}

/* Counts all that a path stands for, if it starts a run and is closed. */
static void expand(struct counter *counter, const struct ct_path *path, uint32_t group, uint64_t count)
{
    uint32_t first = path->ranges[0].start, next = ct_position_offset((uint32_t)path->next);
    count_failures(counter, path, group, count);
    for (uint32_t branches = path->inner_branches; branches; branches &= branches - 1) {
        const struct ct_path_range *branch = &path->ranges[__builtin_ctz(branches)];
        count_run(counter, path->region, first, branch, &branch[1].start, group, count);
        first = branch[1].start;
    }
    count_run(counter, path->region, first, ct_last_range(path), path->outcome ? NULL : &next, group, count);
    if (path->outcome)
        count_edge(counter, path->region, ct_last_range(path),
                   (struct target){atomic_load_explicit(&path->note, memory_order_relaxed),
                                   ct_asked_target(path->key.second), true},
                   group, count);
}

static void prefetch_path(const struct group_counts *counts, size_t index)
{
    enum { AHEAD = 16, LINES = 3, LINE = 64 };
    const char *later = (const char *)counts->paths.items[CT_MIN(index + AHEAD, counts->paths.count - 1)];
    for (size_t line = 0; line < LINES; line++)
        __builtin_prefetch(later + LINE * line);
}

static void empty_counts(struct counter *counter, struct group_counts *counts)
{
    for (size_t i = 0; i < counts->paths.count; i++) {
        const struct ct_path *path = counts->paths.items[i];
        prefetch_path(counts, i);
        expand(counter, path, counts->group, counts->by_number.items[path->number]);
        counts->by_number.items[path->number] = 0;
    }
    counts->paths.count = 0;
}

/* What all threads have counted of a path, if FIRST is of the first that has; else 0. */
static uint64_t sum_of(const struct tally *tally, const struct group_counts *first, uint32_t number)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < tally->jobs; i++) {
        const struct counter *counter = tally->reduction->locals[i];
        const struct group_counts *counts = counter ? &counter->groups[first->group % GROUPS_AT_ONCE] : NULL;
        if (!counts || counts->group != first->group || number >= counts->by_number.count)
            continue;
        if (!sum && counts != first && counts->by_number.items[number])
            return 0;
        sum += counts->by_number.items[number];
    }
    return sum;
}

/* For when nothing more is counted. COUNTS may be any thread's. */
static void help_to_expand(struct counter *counter, struct group_counts *counts)
{
    enum { AT_ONCE = 512 };
    for (size_t start;
         counts->paths.count && (start = atomic_fetch_add(&counts->claimed, AT_ONCE)) < counts->paths.count;)
        for (size_t i = start; i < CT_MIN(start + AT_ONCE, counts->paths.count); i++) {
            prefetch_path(counts, i);
            uint64_t count = sum_of(counter->tally, counts, counts->paths.items[i]->number);
            if (count)
                expand(counter, counts->paths.items[i], counts->group, count);
        }
}

/* For a count that has just been started, or has overflowed. A path's note is its target's region. */
static void note_path(struct counter *counter, struct group_counts *counts, const struct ct_step *step)
{
    struct ct_path *path = (struct ct_path *)step->path;
    uint16_t *count = &counts->by_number.items[path->number];
    if (!atomic_load_explicit(&path->note, memory_order_relaxed))
        atomic_store_explicit(&path->note, step[1].path->region, memory_order_relaxed);
    size_t symbol_count;
    if (counter->tally->options->loads_symbols)
        ct_binary_symbols(path->region->mapping.binary, &symbol_count);
    if (*count)
        counter->walker->failed |= !CT_PUSH(counts->paths, path);
    else
        expand(counter, path, counts->group, UINT16_MAX);
    *count = 1;
}

/* Counts steps that start a run, up to LAST or the first that needs walking, which it returns. */
static const struct ct_step *count_paths(struct counter *counter, struct group_counts *counts,
                                         const struct ct_step *step, const struct ct_step *last)
{
    for (uint16_t *by_number = counts->by_number.items; step < last && step->path->is_closed; step++)
        if (__builtin_expect(++by_number[step->path->number] <= 1, false))
            note_path(counter, counts, step);
    return step;
}

static void count_item(struct counter *counter, struct item *item)
{
    struct trail *trail = &item->trail;
    if (!item->steps.count) {
        end_trail(counter, trail, item->target);
        return;
    }
    struct group_counts *counts = &counter->groups[trail->group % GROUPS_AT_ONCE];
    if (counts->group != trail->group)
        empty_counts(counter, counts);
    counts->group = trail->group;
    unsigned numbers = atomic_load(&counter->walker->code->numbers); /* once, since other threads raise it */
    counter->walker->failed |= !CT_REACH(counts->by_number, numbers);
    const struct ct_step *step = ct_first_step(&item->steps), *last = step + item->steps.count - 1;
    for (; step <= last && !counter->walker->failed; step++) {
        struct target start = start_of(step->path);
        if (!carries_on(trail, start.region, start.offset)) {
            end_trail(counter, trail, start);
            step = count_paths(counter, counts, step, last);
        }
        walk_path(counter, trail, step->path);
    }
}

static void *create(void *context, struct ct_walker *walker)
{
    struct counter *counter = calloc(1, sizeof *counter);
    if (counter) {
        counter->tally = context;
        counter->walker = walker;
    }
    return counter;
}

static bool consume(void *local, struct ct_work *work, struct ct_error *error)
{
    (void)error; /* only memory can fail, which the walker tells */
    struct item *items = (struct item *)work->items.items;
    for (size_t i = 0; i < work->items.count * sizeof(uint64_t) / sizeof *items; i++)
        count_item(local, &items[i]);
    return true;
}

static bool finish(void *local, struct ct_error *error)
{
    struct counter *counter = local;
    for (unsigned i = 0; i < counter->tally->jobs; i++) {
        struct counter *other = counter->tally->reduction->locals[i];
        for (size_t k = 0; other && k < GROUPS_AT_ONCE; k++)
            help_to_expand(counter, &other->groups[k]);
    }
    add_waiting(counter);
    return !counter->walker->failed || ct_fail_memory(error);
}

static void destroy(void *local)
{
    struct counter *counter = local;
    for (size_t i = 0; i < GROUPS_AT_ONCE; i++) {
        free(counter->groups[i].by_number.items);
        free(counter->groups[i].paths.items);
    }
    free(counter->made.items);
    free(counter);
}

/* Makes the trail what it is after some steps, looking back only as far as its start. */
static void pass_steps(struct trail *trail, const struct ct_steps *steps)
{
    const struct ct_step *first = ct_first_step(steps), *step = first + steps->count - 1;
    struct trail after = {step->path->region, 0, trail->group, *ct_last_range(step->path)};
    for (; !step->path->inner_branches; step--) {
        struct target start = start_of(step->path);
        struct trail before = *trail;
        if (step > first)
            before = (struct trail){step[-1].path->region, .latest = *ct_last_range(step[-1].path)};
        bool goes_back = carries_on(&before, start.region, start.offset);
        after.first = goes_back ? trail->first : start.offset;
        if (!goes_back || step == first) {
            *trail = after;
            return;
        }
    }
    after.first = step->path->ranges[32 - __builtin_clz(step->path->inner_branches)].start;
    *trail = after;
}

static bool add_item(struct tally *tally, const struct ct_slice *slice, const struct item *item,
                     struct ct_error *error)
{
    enum { STEP_COST = 4, ITEM_COST = 200 };
    if (slice->is_foreign || item->trail.group == CT_NO_GROUP)
        return true;
    struct item *added =
        ct_reduction_add(tally->reduction, sizeof *item, item->steps.count ? slice->load : NULL,
                         ITEM_COST + STEP_COST * item->steps.count);
    if (!added)
        return ct_fail_memory(error);
    *added = *item;
    return ct_reduction_keep_up(tally->reduction, error);
}

static bool cut_trail(struct tally *tally, const struct ct_slice *slice, struct trail *trail,
                      struct target target, struct ct_error *error)
{
    bool done = !trail->region || add_item(tally, slice, &(struct item){*trail, .target = target}, error);
    trail->region = NULL;
    return done;
}

/* An exception that is taken at a branch's target says where the branch went. */
static struct target target_of_event(const struct tally *tally, const struct ct_slice *slice,
                                     const struct trail *trail)
{
    uint64_t address = slice->kind == CT_SLICE_EXCEPTION ? slice->exception.return_address : 0;
    if (!address || !trail->region || !(trail->latest.flags & CT_IS_TAKEN))
        return (struct target){0};
    const struct ct_code_window *window =
        ct_walker_window(ct_session_walker(tally->session), slice->place.space, address, trail->region->mode);
    return (struct target){window ? window->region : NULL, window ? (uint32_t)(address - window->start) : 0,
                           true};
}

/* Takes steps out of their GROUP if they are outside the calls that were chosen. */
static bool follow_calls(struct tally *tally, const struct ct_slice *slice, uint32_t *group)
{
    struct ct_follower *follower = &tally->follower;
    if (!ct_filter_has_calls(tally->within.filter))
        return true;
    if (slice->kind != CT_SLICE_STEPS)
        return ct_follower_enter(follower, slice) && ct_follow_event(follower);
    if (!ct_follower_enter(follower, slice) || !ct_follower_arrive(follower) ||
        !ct_within_cut(&tally->within, follower, tally->session))
        return false;
    *group = ct_is_within(&tally->within, follower) ? *group : CT_NO_GROUP;
    return ct_follower_pass(follower);
}

static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct tally *tally = context;
    const struct ct_tally_options *options = tally->options;
    if (!CT_REACH(tally->lanes, slice->lane))
        return ct_fail_memory(error);
    struct lane *lane = &tally->lanes.items[slice->lane];
    struct trail *trail = &lane->trail;
    if (slice->kind != CT_SLICE_STEPS)
        return follow_calls(tally, slice, NULL) &&
               cut_trail(tally, slice, trail, target_of_event(tally, slice, trail), error);
    uint32_t group = 0;
    if ((lane->tid != slice->place.tid && !cut_trail(tally, slice, trail, (struct target){0}, error)) ||
        (options->group && !options->group(options->context, tally->session, slice, &group, error)) ||
        !follow_calls(tally, slice, &group) ||
        (group != trail->group &&
         !cut_trail(tally, slice, trail, start_of(ct_first_step(&slice->steps)->path), error)))
        return false;
    lane->tid = slice->place.tid;
    trail->group = group;
    struct item item = {*trail, .steps = slice->steps};
    pass_steps(trail, &slice->steps);
    return add_item(tally, slice, &item, error);
}

static bool pass_on(const struct hop *hop, bool as_edge, const struct ct_tally_sink *sink,
                    struct ct_error *error)
{
    const struct ct_mapping *mapping = &hop->region->mapping;
    const struct ct_mapping *target = hop->target_region ? &hop->target_region->mapping : NULL;
    uint64_t count = atomic_load_explicit(&hop->count, memory_order_relaxed);
    bool ends_untaken = hop->flags & CT_IS_SKIPPED && hop->flags & CT_IS_BRANCH;
    struct ct_run_count run = {
        mapping,   mapping->start + hop->first, mapping->start + hop->last, count, hop->isa, ends_untaken,
        hop->group};
    struct ct_edge_count edge = {mapping, target,     run.last,  (target ? target->start : 0) + hop->target,
                                 count,   hop->flags, hop->group};
    if (hop->is_failure)
        return as_edge || sink->failure(sink->context, &run, error);
    return as_edge ? !hop->is_edge || hop->flags & CT_IS_EXCEPTION_RETURN ||
                         sink->edge(sink->context, &edge, error)
                   : !hop->is_run || sink->run(sink->context, &run, error);
}

/* By whether it is of the edges. */
struct delivery {
    const struct tally *tally;
    const struct ct_tally_sink *sink;
    bool done[2];
    struct ct_error errors[2];
};

static void deliver(void *context, size_t edges)
{
    enum { AHEAD = 16 };
    struct delivery *delivery = context;
    const struct ct_tally_sink *sink = delivery->sink;
    for (unsigned i = 0; i < delivery->tally->jobs; i++) {
        const struct counter *counter = delivery->tally->reduction->locals[i];
        for (size_t k = 0; counter && k < counter->made.count; k++) {
            __builtin_prefetch(counter->made.items[CT_MIN(k + AHEAD, counter->made.count - 1)]);
            if (!pass_on(counter->made.items[k], edges, sink, &delivery->errors[edges]))
                return;
        }
    }
    delivery->done[edges] = !sink->settle || sink->settle(sink->context, edges, &delivery->errors[edges]);
}

static bool deliver_all(const struct tally *tally, const struct ct_tally_sink *sink, struct ct_error *error)
{
    enum { WORTH_A_THREAD = 4096 };
    struct delivery delivery = {.tally = tally, .sink = sink};
    ct_run_tasks(deliver, &delivery, 2,
                 sink->settle && atomic_load(&tally->hops.count) > WORTH_A_THREAD ? tally->jobs : 1);
    if (delivery.done[0] && delivery.done[1])
        return true;
    *error = delivery.errors[delivery.done[0]];
    return false;
}

bool ct_tally(struct ct_trace *trace, const struct ct_tally_options *options,
              const struct ct_tally_sink *sink, struct ct_error *error)
{
    enum { BYTES_PER_HOP = 64, MOST_EXPECTED = 80000 };
    if (trace->stored)
        return trace->stored->replay(trace->stored->context, options, sink, error);
    struct tally tally = {.options = options,
                          .counts_failures = sink->failure,
                          .jobs = trace->options.jobs,
                          .within.filter = options->within};
    bool follows = ct_filter_has_calls(options->within);
    struct ct_reducer reducer = {&tally, .create = create, .consume = consume, .finish = finish,
                                 .destroy = destroy};
    struct ct_session_options session = {.timeless = !options->needs_time && !follows,
                                         .any_clock = follows,
                                         .only_order = follows && !options->needs_time,
                                         .tells_targets = true,
                                         .need = {options->shard, .shard_count = options->shard_count},
                                         .may_be_empty = options->shard_count > 0};
    if (options->needs_time)
        session.need = ct_filter_need(options->within, false);
    size_t expected = (size_t)CT_MIN(trace->capture->layout.trace_bytes / BYTES_PER_HOP, MOST_EXPECTED);
    bool done = (ct_index_init(&tally.hops, expected) || ct_fail_memory(error)) &&
                (tally.session = ct_session_open(trace, &session, error)) &&
                (!follows || ct_follower_init(&tally.follower, tally.session, tally.jobs,
                                              &(struct ct_follower_options){.stacks = true}, error)) &&
                (tally.reduction = ct_session_reduce(tally.session, &reducer, error)) &&
                ct_session_run(tally.session, take_slice, &tally, error) && deliver_all(&tally, sink, error);
    ct_session_close(tally.session);
    ct_follower_clear(&tally.follower);
    ct_within_clear(&tally.within);
    ct_index_clear(&tally.hops);
    free(tally.lanes.items);
    return done;
}
