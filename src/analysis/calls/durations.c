#include "analysis/calls/durations.h"

#include "flow/exception.h"

enum { PRECISION_BITS = 8 };

struct bin_key {
    struct ct_site *site;
    uint32_t exception, number;
};

struct bin_entry {
    struct bin_key key;
    struct ct_duration_bin bin;
    size_t routine; /* its index */
};

static uint32_t bin_number(uint64_t duration)
{
    unsigned shift = 64 - PRECISION_BITS - (unsigned)__builtin_clzll(duration | 1U << (PRECISION_BITS - 1));
    return shift << PRECISION_BITS | (uint32_t)(duration >> shift);
}

void ct_durations_init(struct ct_durations *durations, size_t most_slowest)
{
    *durations = (struct ct_durations){most_slowest, CT_TABLE(struct ct_routine, struct ct_routine_durations),
                                       CT_TABLE(struct bin_key, struct bin_entry)};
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
        free(routine->bins.items);
    }
    for (size_t i = 0; i < durations->bins.count; i++)
        free_example(&((struct bin_entry *)ct_table_at(&durations->bins, i))->bin);
    ct_table_clear(&durations->routines);
    ct_table_clear(&durations->bins);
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

static bool consider(struct ct_routine_durations *routine, size_t most, struct ct_timed_call *call)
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

static struct bin_entry *find_bin(struct ct_durations *durations, struct ct_routine routine, uint32_t number)
{
    bool added;
    struct bin_entry *entry = ct_table_add(
        &durations->bins, &(struct bin_key){routine.site, (uint32_t)routine.exception, number}, &added);
    if (!entry || !added)
        return entry;
    const void *owner = ct_table_add(&durations->routines, &routine, NULL);
    if (!owner)
        return NULL;
    entry->routine = ct_table_index(&durations->routines, owner);
    entry->bin.least = UINT64_MAX;
    return entry;
}

static void add_to_bin(struct ct_duration_bin *bin, const struct ct_duration_bin *more)
{
    bin->count += more->count;
    bin->total += more->total;
    bin->least = CT_MIN(bin->least, more->least);
    bin->most = CT_MAX(bin->most, more->most);
}

bool ct_durations_add(struct ct_durations *durations, struct ct_routine routine, struct ct_timed_call *call,
                      bool is_explained)
{
    uint64_t duration = call->duration;
    struct bin_entry *entry = find_bin(durations, routine, bin_number(duration));
    bool ok = entry && (!is_explained || duration >= entry->bin.least || set_example(&entry->bin, call));
    if (ok) {
        struct ct_routine_durations *owner = ct_table_at(&durations->routines, entry->routine);
        add_to_bin(&entry->bin, &(struct ct_duration_bin){1, duration, duration, duration, NULL});
        if (call->off_cpu)
            owner->off_cpu += call->off_cpu;
        ok = !durations->most_slowest || consider(owner, durations->most_slowest, call);
    }
    if (is_explained)
        ct_table_clear(&call->callees);
    return ok;
}

bool ct_durations_cut(struct ct_durations *durations, struct ct_routine routine)
{
    struct ct_routine_durations *entry = ct_table_add(&durations->routines, &routine, NULL);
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
    return true;
}

static bool gather_part(struct ct_durations *whole, struct ct_durations *part, struct ct_frames *frames,
                        site_list *firsts)
{
    for (size_t i = 0; i < part->routines.count; i++) {
        struct ct_routine_durations *routine = ct_table_at(&part->routines, i);
        bool is_chosen;
        if (!unify(&routine->routine, frames, firsts, &is_chosen) ||
            (is_chosen && !gather_routine(whole, routine)))
            return false;
        routine->calls = is_chosen;
    }
    for (size_t i = 0; i < part->bins.count; i++) {
        struct bin_entry *from = ct_table_at(&part->bins, i), *to;
        const struct ct_routine_durations *routine = ct_table_at(&part->routines, from->routine);
        if (!routine->calls)
            continue;
        if (!(to = find_bin(whole, routine->routine, from->key.number)))
            return false;
        struct ct_timed_call *example = to->bin.example;
        if (from->bin.example &&
            (!example || from->bin.least < example->duration ||
             (from->bin.least == example->duration && slowest_first(from->bin.example, example) < 0))) {
            to->bin.example = from->bin.example;
            from->bin.example = example;
        }
        add_to_bin(&to->bin, &from->bin);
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

static bool sum_up(struct ct_durations *whole, struct ct_frames *frames)
{
    for (size_t i = 0; i < whole->bins.count; i++) {
        const struct bin_entry *entry = ct_table_at(&whole->bins, i);
        struct ct_routine_durations *routine = ct_table_at(&whole->routines, entry->routine);
        routine->calls += entry->bin.count;
        routine->total += entry->bin.total;
        if (!CT_PUSH(routine->bins, entry->bin))
            return false;
    }
    for (size_t i = 0; i < whole->routines.count; i++) {
        struct ct_routine_durations *routine = ct_table_at(&whole->routines, i);
        struct ct_site *site = routine->routine.site;
        bool is_chosen;
        if (!(routine->name = ct_routine_name(routine->routine, frames, &is_chosen)))
            return false;
        routine->binary = site ? ct_frame(frames, ct_site_frame(site, frames))->binary_name : "[exception]";
        routine->entry = site ? site->function : 0;
        CT_SORT(routine->bins, shortest_first);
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
