#include "analysis/calls/durations.h"

#include "flow/exception.h"

enum { PRECISION_BITS = 8 };

static uint32_t bin_number(uint64_t duration)
{
    unsigned shift = 64 - PRECISION_BITS - (unsigned)__builtin_clzll(duration | 1U << (PRECISION_BITS - 1));
    return shift << PRECISION_BITS | (uint32_t)(duration >> shift);
}

void ct_durations_init(struct ct_durations *durations, size_t most_slowest)
{
    *durations = (struct ct_durations){most_slowest,
                                       .routines = CT_TABLE(struct ct_routine, struct ct_routine_durations)};
}

static void free_example(struct ct_duration_bin *bin)
{
    if (bin->example)
        ct_table_clear(&bin->example->callees);
    free(bin->example);
    bin->example = NULL;
}

void ct_durations_clear(struct ct_durations *durations)
{
    for (size_t i = 0; i < durations->routines.count; i++) {
        struct ct_routine_durations *routine = ct_table_at(&durations->routines, i);
        CT_EACH (call, routine->slowest)
            ct_table_clear(&call->callees);
        free(routine->slowest.items);
        for (size_t k = 0; k < routine->bins.capacity; k++)
            free_example(&routine->bins.items[k]);
        free(routine->bins.items);
    }
    ct_table_clear(&durations->routines);
}

static int slowest_first(const void *left, const void *right)
{
    const struct ct_timed_call *a = left, *b = right;
    return a->duration != b->duration ? CT_COMPARE(b->duration, a->duration)
           : a->start != b->start     ? CT_COMPARE(a->start, b->start)
           : a->tid != b->tid         ? CT_COMPARE(a->tid, b->tid)
                                      : CT_COMPARE(a->off_cpu, b->off_cpu);
}

static void keep_slowest(struct ct_routine_durations *routine, size_t most)
{
    CT_SORT(routine->slowest, slowest_first);
    for (; routine->slowest.count > most; routine->slow_enough = routine->slowest.items[most - 1].duration)
        ct_table_clear(&routine->slowest.items[--routine->slowest.count].callees);
}

static inline bool consider(struct ct_routine_durations *routine, size_t most, struct ct_timed_call *call)
{
    if (!most || call->duration < routine->slow_enough ||
        (routine->slow_enough && slowest_first(call, &routine->slowest.items[most - 1]) >= 0))
        return true;
    if (!CT_PUSH(routine->slowest, *call))
        return false;
    call->callees = (struct ct_table){0};
    if (routine->slowest.count > 2 * most)
        keep_slowest(routine, most);
    return true;
}

static bool set_example(struct ct_duration_bin *bin, const struct ct_timed_call *call)
{
    free_example(bin);
    if (!(bin->example = malloc(sizeof *bin->example)))
        return false;
    *bin->example = *call;
    bin->example->callees = CT_TABLE(const char *[CT_CALLEE_DEPTH], struct ct_callee);
    for (size_t i = 0; i < call->callees.count; i++) {
        struct ct_callee *copy = ct_table_add(&bin->example->callees, ct_table_at(&call->callees, i), NULL);
        if (!copy)
            return false;
        *copy = *(struct ct_callee *)ct_table_at(&call->callees, i);
    }
    return true;
}

static inline size_t home_of(const struct ct_routine_durations *routine, uint32_t number)
{
    return number * 0x9e3779b97f4a7c15ULL >> 48 & (routine->bins.capacity - 1);
}

static inline struct ct_duration_bin *slot_for(const struct ct_routine_durations *routine, uint64_t duration)
{
    uint32_t number = bin_number(duration);
    for (size_t at = home_of(routine, number);; at++) {
        struct ct_duration_bin *bin = &routine->bins.items[at & (routine->bins.capacity - 1)];
        if (!bin->count || bin_number(bin->least) == number)
            return bin;
    }
}

static bool grow_bins(struct ct_routine_durations *routine)
{
    struct ct_duration_bin *old = routine->bins.items;
    size_t size = routine->bins.capacity, larger = size ? 2 * size : 2;
    struct ct_duration_bin *bins = calloc(larger, sizeof *bins);
    if (!bins)
        return false;
    routine->bins.items = bins;
    routine->bins.capacity = larger;
    for (size_t i = 0; i < size; i++)
        if (old[i].count)
            *slot_for(routine, old[i].least) = old[i];
    free(old);
    return true;
}

/* The caller must add to it. NULL when memory runs out. */
static inline struct ct_duration_bin *find_bin(struct ct_routine_durations *routine, uint64_t duration)
{
    struct ct_duration_bin *bin = routine->bins.items ? slot_for(routine, duration) : NULL;
    if (bin && bin->count)
        return bin;
    if (2 * routine->bins.count >= routine->bins.capacity && !grow_bins(routine))
        return NULL;
    routine->bins.count++;
    bin = slot_for(routine, duration);
    bin->least = UINT64_MAX;
    return bin;
}

/* NULL when memory runs out. */
static inline struct ct_routine_durations *find_routine(struct ct_durations *durations,
                                                        struct ct_routine routine)
{
    uint32_t *guess =
        &durations
             ->recent[((uintptr_t)routine.site * 0x9e3779b97f4a7c15ULL >> 48) % CT_LENGTH(durations->recent)];
    struct ct_routine_durations *all = durations->routines.entries, *found;
    if (*guess < durations->routines.count && all[*guess].routine.site == routine.site &&
        all[*guess].routine.exception == routine.exception)
        return &all[*guess];
    if ((found =
             ct_table_add(&durations->routines, &(struct ct_routine){routine.site, routine.exception}, NULL)))
        *guess = (uint32_t)ct_table_index(&durations->routines, found);
    return found;
}

static void add_to_bin(struct ct_duration_bin *bin, const struct ct_duration_bin *more)
{
    bin->count += more->count;
    bin->total += more->total;
    bin->least = CT_MIN(bin->least, more->least);
    bin->most = CT_MAX(bin->most, more->most);
}

/* An EXPLAINED call may be NULL. */
static inline bool count_call(struct ct_routine_durations *routine, uint64_t duration,
                              const struct ct_timed_call *explained)
{
    struct ct_duration_bin *bin = find_bin(routine, duration);
    if (!bin || (explained && duration < bin->least && !set_example(bin, explained)))
        return false;
    add_to_bin(bin, &(struct ct_duration_bin){1, duration, duration, duration, NULL});
    return true;
}

static inline bool count_waiting(struct ct_durations *durations, const struct ct_waiting_call *call)
{
    struct ct_routine_durations *all = durations->routines.entries;
    return !call->routine || count_call(&all[call->routine - 1], call->duration, NULL);
}

static inline bool count_soon(struct ct_durations *durations, const struct ct_routine_durations *routine,
                              uint64_t duration)
{
    struct ct_waiting_call *oldest = &durations->waiting[durations->calls++ % CT_LENGTH(durations->waiting)];
    if (routine->bins.items)
        __builtin_prefetch(&routine->bins.items[home_of(routine, bin_number(duration))].total);
    bool ok = count_waiting(durations, oldest);
    *oldest = (struct ct_waiting_call){
        (size_t)(routine - (struct ct_routine_durations *)durations->routines.entries) + 1, duration};
    return ok;
}

bool ct_durations_add(struct ct_durations *durations, struct ct_routine routine, struct ct_timed_call *call,
                      bool is_explained)
{
    struct ct_routine_durations *owner = find_routine(durations, routine);
    bool ok = owner && (is_explained ? count_call(owner, call->duration, call)
                                     : count_soon(durations, owner, call->duration));
    if (ok && call->off_cpu)
        owner->off_cpu += call->off_cpu;
    ok = ok && consider(owner, durations->most_slowest, call);
    if (is_explained)
        ct_table_clear(&call->callees);
    return ok;
}

bool ct_durations_cut(struct ct_durations *durations, struct ct_routine routine)
{
    struct ct_routine_durations *entry = find_routine(durations, routine);
    return entry && ++entry->cut;
}

const char *ct_routine_name(struct ct_routine routine, struct ct_frames *frames, bool *is_chosen)
{
    if (routine.site) {
        uint32_t frame = ct_site_frame(routine.site, frames);
        *is_chosen = frame != CT_NONE && !ct_frame(frames, frame)->excluded;
        return frame == CT_NONE ? NULL : ct_frame(frames, frame)->function;
    }
    struct ct_exception_name name = ct_exception_name((uint16_t)routine.exception);
    *is_chosen = ct_filter_name(frames->filter, name.text);
    return ct_frames_text(frames, "%s", name.text);
}

typedef CT_VEC(struct ct_site *) site_list;

/* A function may have several sites. FIRSTS has, by frame, the one that stands for them all. */
static bool unify(struct ct_routine *routine, struct ct_frames *frames, site_list *firsts, bool *is_chosen)
{
    if (!ct_routine_name(*routine, frames, is_chosen))
        return false;
    if (!routine->site)
        return true;
    uint32_t frame = ct_site_frame(routine->site, frames);
    if (!CT_REACH(*firsts, frame))
        return false;
    routine->site = firsts->items[frame] = firsts->items[frame] ? firsts->items[frame] : routine->site;
    return true;
}

static bool gather_bin(struct ct_routine_durations *routine, struct ct_duration_bin *from)
{
    struct ct_duration_bin *to = find_bin(routine, from->least);
    if (!to)
        return false;
    struct ct_timed_call *example = to->example;
    if (from->example && (!example || from->least < example->duration ||
                          (from->least == example->duration && slowest_first(from->example, example) < 0))) {
        to->example = from->example;
        from->example = example;
    }
    add_to_bin(to, from);
    return true;
}

static bool gather_routine(struct ct_durations *whole, struct ct_routine_durations *part)
{
    struct ct_routine_durations *routine = ct_table_add(&whole->routines, &part->routine, NULL);
    if (!routine)
        return false;
    routine->off_cpu += part->off_cpu;
    routine->cut += part->cut;
    CT_EACH (call, part->slowest)
        if (!consider(routine, whole->most_slowest, call))
            return false;
    if (!routine->bins.items) {
        routine->bins = part->bins;
        memset(&part->bins, 0, sizeof part->bins);
    }
    for (size_t i = 0; i < part->bins.capacity; i++)
        if (part->bins.items[i].count && !gather_bin(routine, &part->bins.items[i]))
            return false;
    return true;
}

static bool gather_part(struct ct_durations *whole, struct ct_durations *part, struct ct_frames *frames,
                        site_list *firsts)
{
    for (size_t i = 0; i < CT_LENGTH(part->waiting); i++)
        if (!count_waiting(part, &part->waiting[i]))
            return false;
    for (size_t i = 0; i < part->routines.count; i++) {
        struct ct_routine_durations *routine = ct_table_at(&part->routines, i);
        bool is_chosen;
        if (!unify(&routine->routine, frames, firsts, &is_chosen) ||
            (is_chosen && !gather_routine(whole, routine)))
            return false;
    }
    return true;
}

static int shortest_first(const void *left, const void *right)
{
    return CT_COMPARE(((const struct ct_duration_bin *)left)->least,
                      ((const struct ct_duration_bin *)right)->least);
}

static int greatest_first(const void *left, const void *right)
{
    const struct ct_routine_durations *a = left, *b = right;
    if (a->total != b->total)
        return CT_COMPARE(b->total, a->total);
    int order = a->name != b->name ? strcmp(a->name, b->name) : strcmp(a->binary, b->binary);
    return order                  ? order
           : a->entry != b->entry ? CT_COMPARE(a->entry, b->entry)
                                  : CT_COMPARE(b->calls, a->calls);
}

static void sort_bins(struct ct_routine_durations *routine)
{
    size_t kept = 0;
    for (size_t i = 0; i < routine->bins.capacity; i++) {
        struct ct_duration_bin bin = routine->bins.items[i];
        routine->calls += bin.count;
        routine->total += bin.total;
        if (bin.count)
            routine->bins.items[kept++] = bin;
    }
    routine->bins.capacity = kept;
    CT_SORT(routine->bins, shortest_first);
}

static bool sum_up(struct ct_durations *whole, struct ct_frames *frames)
{
    for (size_t i = 0; i < whole->routines.count; i++) {
        struct ct_routine_durations *routine = ct_table_at(&whole->routines, i);
        struct ct_site *site = routine->routine.site;
        bool is_chosen;
        if (!(routine->name = ct_routine_name(routine->routine, frames, &is_chosen)))
            return false;
        routine->binary = site ? ct_frame(frames, ct_site_frame(site, frames))->binary_name : "[exception]";
        routine->entry = site ? site->function : 0;
        sort_bins(routine);
        keep_slowest(routine, whole->most_slowest);
    }
    if (whole->routines.count)
        qsort(whole->routines.entries, whole->routines.count, whole->routines.entry_size, greatest_first);
    return true;
}

bool ct_durations_gather(struct ct_durations *whole, struct ct_durations *const *parts, size_t count,
                         struct ct_frames *frames)
{
    site_list firsts = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = gather_part(whole, parts[i], frames, &firsts);
    free(firsts.items);
    return ok && sum_up(whole, frames);
}

const struct ct_duration_bin *ct_percentile(const struct ct_routine_durations *routine, unsigned percent)
{
    const struct ct_duration_bin *bin = routine->bins.items;
    for (uint64_t count = bin->count; count * 100 < routine->calls * percent; count += bin->count)
        bin++;
    return bin;
}
