#include "analysis/samples/stretch.h"

static const struct ct_entry *next_entry(const struct ct_entry *entry)
{
    return (const struct ct_entry *)(entry->body + entry->words);
}

static const struct ct_entry *entries_end(const struct ct_work *work)
{
    return (const struct ct_entry *)(work->items.items + work->items.count);
}

static bool carry(void *context, const struct ct_work *work)
{
    enum { CARRYING_COST = 4, MOST_COUNTED = CT_WORK_COST / 4 }; /* for each instruction; for each passage */
    struct ct_stretches *stretches = context;
    stretches->carried_cost = 0;
    for (const struct ct_entry *entry = (const void *)work->items.items; entry < entries_end(work);
         entry = next_entry(entry)) {
        if (entry->kind != CT_ENTRY_PASSAGE || !ct_turn_precedes(stretches->through, entry->end))
            continue;
        const struct ct_slice *slice = &((const struct ct_passage *)entry->body)->slice;
        size_t size = (size_t)((const char *)next_entry(entry) - (const char *)entry);
        struct ct_entry *copy = ct_reduction_add(stretches->reduction, size, slice->load, 0);
        if (!copy)
            return false;
        memcpy(copy, entry, size);
        copy->is_carried = true;
        stretches->carried_cost += CT_MIN(CARRYING_COST * (slice->end - slice->first), MOST_COUNTED);
    }
    stretches->reduction->open->cost = 0;
    return true;
}

bool ct_stretch_end(struct ct_stretches *stretches, struct ct_turn next, struct ct_error *error)
{
    struct ct_work *work = stretches->reduction->open;
    work->data.count = 0;
    struct ct_stretch *stretch = ct_words_add(&work->data, sizeof *stretch);
    if (!stretch)
        return ct_fail_memory(error);
    *stretch = (struct ct_stretch){stretches->through,
                                   ct_turn_precedes(next, stretches->latest) ? stretches->latest : next};
    stretches->through = stretches->latest = stretch->through;
    return ct_reduction_submit(stretches->reduction, carry, error);
}

/* What is carried is made twice, so where many lanes run at once, stretches are longer. */
void *ct_stretch_add(struct ct_stretches *stretches, struct ct_entry entry, size_t size, struct ct_load *load,
                     size_t cost, struct ct_error *error)
{
    if (ct_turn_precedes(entry.start, stretches->latest))
        entry.start = stretches->latest;
    if (stretches->reduction->open->cost >= CT_MAX(CT_WORK_COST, 2 * stretches->carried_cost) &&
        !ct_stretch_end(stretches, entry.start, error))
        return NULL;
    stretches->latest = entry.start;
    entry.words = (uint32_t)((size + sizeof *entry.body - 1) / sizeof *entry.body);
    struct ct_entry *added = ct_reduction_add(stretches->reduction, sizeof entry + size, load, cost);
    if (!added) {
        ct_fail_memory(error);
        return NULL;
    }
    *added = entry;
    return added->body;
}

/* A passage that has samples ready. */
struct source {
    struct ct_turn turn; /* of the first */
    const struct ct_entry *entry;
    struct ct_synthesis *synthesis;
};

/* One thread's. */
struct maker {
    struct ct_stretches *stretches;
    void *local; /* the sink's */
    struct ct_landings *landings;
    CT_VEC(struct source) heap;
    CT_VEC(struct ct_synthesis *) spare;
    size_t syntheses;
};

static void destroy(void *local)
{
    struct maker *maker = local;
    const struct ct_sample_sink *sink = maker->stretches->sink;
    CT_EACH (synthesis, maker->spare) {
        ct_synthesis_clear(*synthesis);
        free(*synthesis);
    }
    if (sink->destroy && maker->local)
        sink->destroy(maker->local);
    free(maker->landings);
    free(maker->heap.items);
    free(maker->spare.items);
    free(maker);
}

static void *create(void *context, struct ct_walker *walker)
{
    (void)walker;
    struct ct_stretches *stretches = context;
    const struct ct_sample_sink *sink = stretches->sink;
    struct maker *maker = malloc(sizeof *maker);
    if (!maker)
        return NULL;
    *maker = (struct maker){stretches, sink->create ? sink->create(sink->context) : sink->context,
                            .landings = calloc(1, sizeof *maker->landings)};
    if (maker->local && maker->landings)
        return maker;
    destroy(maker);
    return NULL;
}

/* How many of the next COUNT samples --itrace=s drops. With it, one thread makes them all. */
static size_t skip(const struct maker *maker, size_t count)
{
    struct ct_stretches *stretches = maker->stretches;
    count = (size_t)CT_MIN(count, stretches->sampling->itrace->skip - stretches->skipped);
    if (count)
        stretches->skipped += count;
    return count;
}

static bool give_batch(const struct maker *maker, const struct ct_sample *common,
                       const struct ct_branch_sample *samples, size_t count, struct ct_error *error)
{
    const struct ct_sample_sink *sink = maker->stretches->sink;
    size_t first = skip(maker, count);
    ct_batch_taker *take =
        common->event == maker->stretches->sampling->branch_event ? sink->branches : sink->instructions;
    return first == count || take(maker->local, common, samples + first, count - first, error);
}

static bool give_sample(const struct maker *maker, const struct ct_sample *sample, struct ct_error *error)
{
    return skip(maker, 1) || maker->stretches->sink->sample(maker->local, sample, error);
}

const struct ct_space *ct_sample_space(const struct ct_machine *machine, const struct ct_sample *sample)
{
    return ct_is_guest_mode(sample->cpumode)
               ? ct_machine_kernel(machine, true)
               : ct_machine_thread(machine, sample->pid, sample->tid, sample->moment).space;
}

static bool give_whole(const struct maker *maker, const struct ct_entry *entry, struct ct_error *error)
{
    const struct ct_sample_sink *sink = maker->stretches->sink;
    const struct ct_whole_sample *whole = (const void *)entry->body;
    struct ct_sample history = whole->sample, sample;
    struct ct_record record = whole->record;
    history.branches = (const void *)whole->rest;
    history.callchain = (const void *)(history.branches + history.branch_count);
    record.bytes = (const void *)(history.callchain + history.callchain_count);
    if (entry->kind == CT_ENTRY_SAMPLE)
        return give_sample(maker, &history, error);
    if (record.type != CT_PERF_RECORD_SAMPLE)
        return sink->record(maker->local, &record, error);
    if (!ct_record_sample(&record, &sample))
        return true;
    sample.space = ct_sample_space(maker->stretches->machine, &sample);
    if (history.has_branch_stack) {
        sample.has_branch_stack = true;
        sample.hardware_index = history.hardware_index;
        sample.branches = history.branches;
        sample.branch_count = history.branch_count;
    }
    if (history.callchain_count) {
        sample.callchain = history.callchain;
        sample.callchain_count = history.callchain_count;
    }
    return sink->sample(maker->local, &sample, error);
}

static bool give_entry(const struct maker *maker, const struct ct_entry *entry, struct ct_error *error)
{
    const struct ct_lone_branch *branch = (const void *)entry->body;
    if (entry->kind == CT_ENTRY_BRANCH)
        return give_batch(maker, &branch->common, &branch->sample, 1, error);
    if (entry->kind == CT_ENTRY_GAP)
        return maker->stretches->sink->gap(maker->local, (const void *)entry->body, error);
    return give_whole(maker, entry, error);
}

static bool comes_first(const struct source *a, const struct source *b)
{
    return a->turn.time != b->turn.time   ? a->turn.time < b->turn.time
           : a->turn.rank != b->turn.rank ? a->turn.rank < b->turn.rank
                                          : a->entry < b->entry;
}

/* How many of the samples that are ready come no later than THROUGH. */
static size_t count_through(const struct source *source, struct ct_turn through)
{
    const struct ct_synthesis *synthesis = source->synthesis;
    size_t end = synthesis->next;
    if (!synthesis->sampling->is_timed ||
        !ct_turn_precedes(through,
                          (struct ct_turn){synthesis->batch[synthesis->count - 1].time, source->turn.rank}))
        return synthesis->count - end;
    while (!ct_turn_precedes(through, (struct ct_turn){synthesis->batch[end].time, source->turn.rank}))
        end++;
    return end - synthesis->next;
}

/* Moves past COUNT samples. False if there are no more. */
static bool move_on(struct source *source, size_t count)
{
    struct ct_synthesis *synthesis = source->synthesis;
    if ((synthesis->next += count) == synthesis->count && !ct_synthesis_refill(synthesis))
        return false;
    source->turn.time = synthesis->sampling->is_timed ? synthesis->batch[synthesis->next].time : 0;
    return true;
}

static bool retire(struct maker *maker, struct ct_synthesis *synthesis, struct ct_error *error)
{
    maker->spare.items[maker->spare.count++] = synthesis;
    return !(synthesis->failed || synthesis->stack.failed || synthesis->depths.failed) ||
           ct_fail_memory(error);
}

static bool add_synthesis(struct maker *maker)
{
    struct ct_synthesis *synthesis =
        CT_RESERVE(maker->spare, maker->syntheses + 1) ? calloc(1, sizeof *synthesis) : NULL;
    if (!synthesis)
        return false;
    synthesis->sampling = maker->stretches->sampling;
    synthesis->stack.landings = synthesis->depths.landings = maker->landings;
    maker->spare.items[maker->spare.count++] = synthesis;
    maker->syntheses++;
    return true;
}

static bool start_passage(struct maker *maker, const struct ct_entry *entry, struct ct_turn after,
                          struct ct_error *error)
{
    if (!CT_RESERVE(maker->heap, 1) || (!maker->spare.count && !add_synthesis(maker)))
        return ct_fail_memory(error);
    struct source source = {{0, entry->end.rank}, entry, maker->spare.items[--maker->spare.count]};
    ct_synthesis_start(source.synthesis, (const void *)entry->body);
    bool has_samples = ct_synthesis_refill(source.synthesis) && move_on(&source, 0);
    while (has_samples && entry->is_carried && !ct_turn_precedes(after, source.turn))
        has_samples = move_on(&source, count_through(&source, after));
    if (!has_samples)
        return retire(maker, source.synthesis, error);
    size_t at = maker->heap.count++;
    for (; at && comes_first(&source, &maker->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        maker->heap.items[at] = maker->heap.items[(at - 1) / 2];
    maker->heap.items[at] = source;
    return true;
}

static void replace_first(struct maker *maker, struct source source)
{
    struct source *heap = maker->heap.items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < maker->heap.count; at = child) {
        child += child + 1 < maker->heap.count && comes_first(&heap[child + 1], &heap[child]);
        if (!comes_first(&heap[child], &source))
            break;
        heap[at] = heap[child];
    }
    heap[at] = source;
}

/* Gives the samples of all passages so far that come no later than THROUGH. */
static bool give_through(struct maker *maker, struct ct_turn through, struct ct_error *error)
{
    while (maker->heap.count && !ct_turn_precedes(through, maker->heap.items->turn)) {
        struct source source = maker->heap.items[0];
        struct ct_synthesis *synthesis = source.synthesis;
        struct ct_turn limit = through;
        for (size_t child = 1; child <= 2 && child < maker->heap.count; child++)
            if (ct_turn_precedes(maker->heap.items[child].turn, limit))
                limit = maker->heap.items[child].turn;
        size_t count = count_through(&source, limit);
        if (!(synthesis->is_batch
                  ? give_batch(maker, &synthesis->sample, synthesis->batch + synthesis->next, count, error)
                  : give_sample(maker, &synthesis->sample, error)))
            return false;
        bool goes_on = move_on(&source, count);
        replace_first(maker, goes_on ? source : maker->heap.items[--maker->heap.count]);
        if (!goes_on && !retire(maker, synthesis, error))
            return false;
    }
    return true;
}

static bool consume(void *local, struct ct_work *work, struct ct_error *error)
{
    struct maker *maker = local;
    const struct ct_sample_sink *sink = maker->stretches->sink;
    const struct ct_stretch *stretch = (const void *)work->data.items;
    if (sink->begin)
        sink->begin(maker->local, work);
    bool done = true;
    for (const struct ct_entry *entry = (const void *)work->items.items; done && entry < entries_end(work);
         entry = next_entry(entry))
        done = (entry->is_carried || give_through(maker, entry->start, error)) &&
               (entry->kind == CT_ENTRY_PASSAGE ? start_passage(maker, entry, stretch->after, error)
                                                : give_entry(maker, entry, error));
    done = done && give_through(maker, stretch->through, error);
    while (maker->heap.count)
        done = retire(maker, maker->heap.items[--maker->heap.count].synthesis, error) && done;
    return done;
}

static bool merge(void *context, struct ct_work *work, struct ct_error *error)
{
    const struct ct_sample_sink *sink = ((struct ct_stretches *)context)->sink;
    return !sink->merge || sink->merge(sink->context, work, error);
}

struct ct_reducer ct_stretch_reducer(struct ct_stretches *stretches)
{
    return (struct ct_reducer){stretches,
                               .writes = stretches->sink->merge,
                               .is_serial = stretches->sink->is_serial || stretches->sampling->itrace->skip,
                               .create = create,
                               .consume = consume,
                               .merge = merge,
                               .destroy = destroy};
}
