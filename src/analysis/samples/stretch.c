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
    uint64_t rank;
    struct ct_synthesis *synthesis;
};

/* A sample on its way into order. */
struct pick {
    uint64_t time;
    const struct ct_branch_sample *sample;
};

/* One thread's. */
struct maker {
    struct ct_stretches *stretches;
    void *local; /* the sink's */
    struct ct_landings *landings;
    CT_VEC(struct source) sources; /* by rank, and then in the order that they were listed */
    CT_VEC(struct pick) picks;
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
    free(maker->sources.items);
    free(maker->picks.items);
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

static bool give_batch(const struct maker *maker, const struct ct_branch_sample *samples, size_t count,
                       struct ct_error *error)
{
    const struct ct_sample_sink *sink = maker->stretches->sink;
    size_t first = skip(maker, count);
    ct_batch_taker *take = maker->stretches->sampling->branch_event ? sink->branches : sink->instructions;
    return first == count || take(maker->local, samples + first, count - first, error);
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
    return !ct_filter_chain(sink->within, &sample) || sink->sample(maker->local, &sample, error);
}

static bool give_entry(const struct maker *maker, const struct ct_entry *entry, struct ct_error *error)
{
    const struct ct_lone_branch *branch = (const void *)entry->body;
    if (entry->kind == CT_ENTRY_BRANCH) {
        struct ct_branch_sample sample = branch->sample;
        sample.common = &branch->common;
        return give_batch(maker, &sample, 1, error);
    }
    if (entry->kind == CT_ENTRY_GAP)
        return maker->stretches->sink->gap(maker->local, (const void *)entry->body, error);
    return give_whole(maker, entry, error);
}

/* Of the sample with that INDEX in its batch. */
static struct ct_turn turn_of(const struct source *source, size_t index)
{
    const struct ct_synthesis *synthesis = source->synthesis;
    return synthesis->sampling->is_timed ? (struct ct_turn){synthesis->batch[index].time, source->rank}
                                         : (struct ct_turn){0};
}

/* Where the samples that are ready and come no later than THROUGH end. */
static size_t end_through(const struct source *source, struct ct_turn through)
{
    size_t end = source->synthesis->next, count = source->synthesis->count;
    if (!ct_turn_precedes(through, turn_of(source, count - 1)))
        return count;
    while (!ct_turn_precedes(through, turn_of(source, end)))
        end++;
    return end;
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
    if (!CT_RESERVE(maker->sources, 1) || (!maker->spare.count && !add_synthesis(maker)))
        return ct_fail_memory(error);
    struct source source = {entry->end.rank, maker->spare.items[--maker->spare.count]};
    struct ct_synthesis *synthesis = source.synthesis;
    ct_synthesis_start(synthesis, (const void *)entry->body);
    bool has_samples = ct_synthesis_refill(synthesis);
    while (has_samples && entry->is_carried &&
           (synthesis->next = end_through(&source, after)) == synthesis->count)
        has_samples = ct_synthesis_refill(synthesis);
    if (!has_samples)
        return retire(maker, synthesis, error);
    size_t at = maker->sources.count++;
    for (; at && maker->sources.items[at - 1].rank > source.rank; at--)
        maker->sources.items[at] = maker->sources.items[at - 1];
    maker->sources.items[at] = source;
    return true;
}

/* By time, and otherwise as they are. As many again after them are room to work in. Returns where they end
 * up. */
static struct pick *sort_picks(struct pick *picks, size_t count, uint64_t earliest, uint64_t latest)
{
    enum { FEW = 12, DIGITS = 256 };
    for (size_t i = 1; count <= FEW && i < count; i++) {
        struct pick pick = picks[i];
        size_t at = i;
        for (; at && picks[at - 1].time > pick.time; at--)
            picks[at] = picks[at - 1];
        picks[at] = pick;
    }
    struct pick *other = picks + count;
    for (unsigned shift = 0; count > FEW && shift < 64 && (latest - earliest) >> shift; shift += 8) {
        uint32_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[((picks[i].time - earliest) >> shift) % DIGITS + 1]++;
        for (size_t digit = 1, last = CT_MIN((latest - earliest) >> shift, DIGITS - 1); digit <= last;
             digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            other[starts[((picks[i].time - earliest) >> shift) % DIGITS]++] = picks[i];
        struct pick *sorted = other;
        other = picks;
        picks = sorted;
    }
    return picks;
}

static bool give_picks(struct maker *maker, size_t count, uint64_t earliest, uint64_t latest,
                       struct ct_error *error)
{
    struct ct_branch_sample batch[CT_BATCH];
    const struct pick *picks = sort_picks(maker->picks.items, count, earliest, latest);
    for (size_t done = 0; done < count; done += CT_BATCH) {
        for (size_t i = 0; i < CT_MIN(count - done, CT_BATCH); i++)
            batch[i] = *picks[done + i].sample;
        if (!give_batch(maker, batch, CT_MIN(count - done, CT_BATCH), error))
            return false;
    }
    return true;
}

/* Gives the batched samples that come no later than THROUGH, but of the sources after LAST with its rank only
 * those before. Lanes that run at once take turns at nearly every sample, so they are sorted in bulk. */
static bool give_ready(struct maker *maker, struct ct_turn through, const struct source *last,
                       struct ct_error *error)
{
    uint64_t earliest = UINT64_MAX, latest = 0;
    if (!CT_RESERVE(maker->picks, 2 * CT_BATCH * maker->sources.count))
        return ct_fail_memory(error);
    struct pick *pick = maker->picks.items;
    CT_EACH (source, maker->sources) {
        struct ct_synthesis *synthesis = source->synthesis;
        bool waits = last && source > last && source->rank == last->rank;
        if (!synthesis->is_batch || (waits && !through.rank))
            continue;
        const struct ct_branch_sample *first = synthesis->batch + synthesis->next;
        synthesis->next = end_through(source, (struct ct_turn){through.time, through.rank - waits});
        const struct ct_branch_sample *end = synthesis->batch + synthesis->next;
        if (first == end)
            continue;
        if (maker->sources.count == 1 || !synthesis->sampling->is_timed)
            return give_batch(maker, first, (size_t)(end - first), error);
        earliest = CT_MIN(earliest, first->time);
        latest = CT_MAX(latest, end[-1].time);
        for (; first < end; first++)
            *pick++ = (struct pick){first->time, first};
    }
    return give_picks(maker, (size_t)(pick - maker->picks.items), earliest, latest, error);
}

/* Gives the samples of all passages so far that come no later than THROUGH. */
static bool give_through(struct maker *maker, struct ct_turn through, struct ct_error *error)
{
    while (maker->sources.count) {
        struct source *first = maker->sources.items; /* to run out of samples that are ready */
        struct ct_turn turn = turn_of(first, first->synthesis->count - 1);
        CT_EACH (source, maker->sources) {
            struct ct_turn last = turn_of(source, source->synthesis->count - 1);
            first = ct_turn_precedes(last, turn) ? source : first;
            turn = first == source ? last : turn;
        }
        struct ct_synthesis *synthesis = first->synthesis;
        if (ct_turn_precedes(through, turn))
            return give_ready(maker, through, NULL, error);
        if (!give_ready(maker, turn, first, error) ||
            (!synthesis->is_batch && !give_sample(maker, &synthesis->sample, error)))
            return false;
        if (ct_synthesis_refill(synthesis))
            continue;
        maker->sources.count--;
        memmove(first, first + 1,
                (size_t)(maker->sources.items + maker->sources.count - first) * sizeof *first);
        if (!retire(maker, synthesis, error))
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
    while (maker->sources.count)
        done = retire(maker, maker->sources.items[--maker->sources.count].synthesis, error) && done;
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
