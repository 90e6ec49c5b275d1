#include "machine/tasks.h"

#include "base/text.h"

enum { AFTERLIFE_TIME = 1000000000, AFTERLIFE_RECORDS = 100000 };

/* What holds from one moment until the next span's. */
struct span {
    uint64_t since;
    int32_t id; /* a thread's process, a CPU's thread, or the thread that made a process's space */
    union {
        const char *comm;       /* of a thread */
        struct ct_space *space; /* of a process */
        bool starts_trace;      /* of a CPU */
    };
};

struct timeline {
    int32_t key;
    bool is_needed; /* for a moment, while tasks are forgotten */
    uint64_t end;   /* of a thread that has exited; else 0 */
    CT_VEC(struct span) spans;
};

static struct span *latest(const struct ct_table *timelines, int32_t key)
{
    struct timeline *timeline = ct_table_find(timelines, &key);
    return timeline && timeline->spans.count ? &timeline->spans.items[timeline->spans.count - 1] : NULL;
}

static bool begin_span(struct ct_tasks *tasks, struct ct_table *timelines, int32_t key, struct span span)
{
    struct timeline *timeline = ct_table_add(timelines, &key, NULL);
    if (!timeline)
        return false;
    if (timeline->spans.count && timeline->spans.items[timeline->spans.count - 1].since >= span.since)
        span.since = timeline->spans.items[--timeline->spans.count].since;
    timeline->end = 0;
    tasks->span_count++;
    return CT_PUSH(timeline->spans, span);
}

/* The span that holds at MOMENT, or the first. VIEW's bounds are narrowed to it. */
static const struct span *span_at(const struct ct_table *timelines, int32_t key, uint64_t moment,
                                  struct ct_thread_view *view)
{
    const struct timeline *timeline = ct_table_find(timelines, &key);
    if (!timeline)
        return NULL;
    const struct span *spans = timeline->spans.items;
    size_t low = 0, high = timeline->spans.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(spans[middle].since <= moment ? &low : &high) = middle;
    }
    if (low)
        view->since = CT_MAX(view->since, spans[low].since);
    if (high < timeline->spans.count)
        view->until = CT_MIN(view->until, spans[high].since);
    return &spans[low];
}

bool ct_tasks_init(struct ct_tasks *tasks, struct ct_spaces *spaces, const struct ct_space *kernel,
                   bool moments_are_times)
{
    struct ct_table empty = CT_TABLE(int32_t, struct timeline);
    *tasks = (struct ct_tasks){spaces, kernel,
                               empty,  empty,
                               empty,  .afterlife = moments_are_times ? AFTERLIFE_TIME : AFTERLIFE_RECORDS};
    return ct_tasks_rename(tasks, 0, &(struct ct_side_band){.text = "swapper"});
}

static void clear_timelines(struct ct_table *timelines)
{
    for (size_t i = 0; i < timelines->count; i++)
        free(((struct timeline *)ct_table_at(timelines, i))->spans.items);
    ct_table_clear(timelines);
}

void ct_tasks_clear(struct ct_tasks *tasks)
{
    clear_timelines(&tasks->threads);
    clear_timelines(&tasks->processes);
    clear_timelines(&tasks->cpus);
    ct_names_clear(&tasks->comms);
}

bool ct_tasks_each_space(const struct ct_tasks *tasks,
                         bool (*visit)(void *context, const struct ct_space *space), void *context)
{
    for (size_t i = 0; i < tasks->processes.count; i++)
        CT_EACH (span, ((const struct timeline *)ct_table_at(&tasks->processes, i))->spans)
            if (!visit(context, span->space))
                return false;
    return true;
}

bool ct_tasks_each_thread(const struct ct_tasks *tasks,
                          bool (*visit)(void *context, const struct ct_thread_view *thread), void *context)
{
    for (size_t i = 0; i < tasks->threads.count; i++) {
        const struct timeline *thread = ct_table_at(&tasks->threads, i);
        CT_EACH (span, thread->spans) {
            struct ct_thread_view view = ct_tasks_thread(tasks, -1, thread->key, span->since);
            if (!visit(context, &view))
                return false;
        }
    }
    return true;
}

bool ct_tasks_meet(struct ct_tasks *tasks, uint64_t moment, int32_t pid, int32_t tid)
{
    struct timeline *thread = ct_table_find(&tasks->threads, &tid);
    /* A new thread has taken the ID, and its FORK record was lost. */
    if (thread && moment > thread->end)
        thread->end = 0;
    return pid < 0 || tid < 0 || thread ||
           begin_span(tasks, &tasks->threads, tid, (struct span){moment, pid, .comm = NULL});
}

bool ct_tasks_exit(struct ct_tasks *tasks, uint64_t moment, int32_t pid, int32_t tid)
{
    if (!ct_tasks_meet(tasks, moment, pid, tid))
        return false;
    struct timeline *thread = ct_table_find(&tasks->threads, &tid);
    if (thread)
        thread->end = moment + CT_MIN(tasks->afterlife, ~moment);
    return true;
}

static bool begin_space(struct ct_tasks *tasks, uint64_t moment, int32_t pid, int32_t mapper,
                        struct ct_space *space)
{
    return space && begin_span(tasks, &tasks->processes, pid, (struct span){moment, mapper, .space = space});
}

bool ct_tasks_rename(struct ct_tasks *tasks, uint64_t moment, const struct ct_side_band *comm)
{
    char text[256];
    *(char *)mempcpy(text, comm->text, strnlen(comm->text, sizeof text - 1)) = '\0';
    ct_make_printable(text);
    const char *name = ct_names_add(&tasks->comms, text, strlen(text));
    if (!name ||
        !begin_span(tasks, &tasks->threads, comm->tid, (struct span){moment, comm->pid, .comm = name}))
        return false;
    struct span *process = comm->is_exec ? latest(&tasks->processes, comm->pid) : NULL;
    return !process || begin_space(tasks, moment, comm->pid, comm->tid,
                                   ct_space_copy(tasks->spaces, process->space, true));
}

bool ct_tasks_fork(struct ct_tasks *tasks, uint64_t moment, const struct ct_side_band *fork,
                   bool inherits_mappings)
{
    const struct span *parent = latest(&tasks->threads, fork->parent_tid);
    const char *comm = parent && parent->id == fork->parent_pid ? parent->comm : NULL;
    if (!begin_span(tasks, &tasks->threads, fork->tid, (struct span){moment, fork->pid, .comm = comm}))
        return false;
    if (fork->pid == fork->parent_pid || fork->pid != fork->tid)
        return true;
    struct span *process = inherits_mappings ? latest(&tasks->processes, fork->parent_pid) : NULL;
    return begin_space(tasks, moment, fork->pid, -1,
                       process ? ct_space_copy(tasks->spaces, process->space, false)
                               : ct_space_create(tasks->spaces, tasks->kernel));
}

bool ct_tasks_map(struct ct_tasks *tasks, uint64_t moment, const struct ct_side_band *record,
                  const struct ct_mapping *mapping, bool executable)
{
    int32_t pid = record->pid;
    struct span *process = latest(&tasks->processes, pid);
    struct ct_space *space = process ? process->space : NULL;
    if (!process || (process->since < moment && ct_space_conflicts(space, mapping, executable))) {
        space = process ? ct_space_copy(tasks->spaces, space, false)
                        : ct_space_create(tasks->spaces, tasks->kernel);
        if (!begin_space(tasks, moment, pid, record->tid, space))
            return false;
    }
    return ct_space_map(tasks->spaces, space, mapping, executable);
}

bool ct_tasks_run(struct ct_tasks *tasks, uint64_t moment, int32_t cpu, int32_t tid, bool starts_trace)
{
    tasks->has_switches |= !starts_trace;
    const struct span *last = latest(&tasks->cpus, cpu);
    return (last && last->id == tid && !starts_trace) ||
           begin_span(tasks, &tasks->cpus, cpu, (struct span){moment, tid, .starts_trace = starts_trace});
}

static struct timeline *timeline_at(const struct ct_table *timelines, size_t index)
{
    return ct_table_at(timelines, index);
}

static void drop_old_spans(struct timeline *timeline, uint64_t horizon)
{
    struct span *spans = timeline->spans.items;
    size_t old = 0;
    while (old + 1 < timeline->spans.count && spans[old + 1].since <= horizon)
        old++;
    timeline->spans.count -= old;
    memmove(spans, spans + old, timeline->spans.count * sizeof *spans);
}

static void need(const struct ct_table *timelines, int32_t key)
{
    struct timeline *timeline = ct_table_find(timelines, &key);
    if (timeline)
        timeline->is_needed = true;
}

static bool keep_needed(struct ct_tasks *tasks, struct ct_table *timelines, uint64_t horizon)
{
    struct ct_table kept = CT_TABLE(int32_t, struct timeline);
    bool done = true;
    for (size_t i = 0; i < timelines->count; i++) {
        struct timeline *timeline = timeline_at(timelines, i);
        struct timeline *copy = timeline->is_needed ? ct_table_add(&kept, &timeline->key, NULL) : NULL;
        done = done && (copy || !timeline->is_needed);
        if (!copy)
            continue;
        drop_old_spans(timeline, horizon);
        timeline->is_needed = false;
        *copy = *timeline;
        tasks->span_count += timeline->spans.count;
        timeline->spans.items = NULL;
    }
    clear_timelines(timelines);
    *timelines = kept;
    return done;
}

/* A process lives while any of its threads does, and its first thread gives it its name. */
static void mark_living(const struct ct_tasks *tasks, uint64_t horizon)
{
    for (size_t i = 0; i < tasks->threads.count; i++) {
        struct timeline *thread = timeline_at(&tasks->threads, i);
        if (thread->end && thread->end < horizon)
            continue;
        drop_old_spans(thread, horizon);
        thread->is_needed = true;
        CT_EACH (span, thread->spans) {
            need(&tasks->processes, span->id);
            need(&tasks->threads, span->id);
        }
    }
    need(&tasks->processes, -1);
    for (size_t i = 0; i < tasks->cpus.count; i++)
        timeline_at(&tasks->cpus, i)->is_needed = true;
}

bool ct_tasks_forget(struct ct_tasks *tasks, uint64_t horizon)
{
    mark_living(tasks, horizon);
    tasks->span_count = 0;
    bool done = keep_needed(tasks, &tasks->threads, horizon) &&
                keep_needed(tasks, &tasks->processes, horizon) && keep_needed(tasks, &tasks->cpus, horizon);
    struct ct_space_mover mover = {.to = tasks->spaces};
    for (size_t i = 0; done && i < tasks->processes.count; i++)
        CT_EACH (span, timeline_at(&tasks->processes, i)->spans)
            done = done && (span->space = ct_space_move(&mover, span->space));
    ct_table_clear(&mover.moved);
    return done;
}

struct ct_thread_view ct_tasks_thread(const struct ct_tasks *tasks, int32_t pid, int32_t tid, uint64_t moment)
{
    struct ct_thread_view view = {.pid = pid, .tid = tid, .until = UINT64_MAX};
    const struct span *thread = span_at(&tasks->threads, tid, moment, &view);
    if (thread) {
        view.comm = thread->comm;
        view.pid = pid < 0 ? thread->id : pid;
    }
    const struct span *process = span_at(&tasks->processes, view.pid < 0 ? tid : view.pid, moment, &view);
    view.space = process ? process->space : tasks->kernel;
    view.space_since = process ? process->since : 0;
    view.mapper = process ? process->id : -1;
    return view;
}

struct ct_cpu_view ct_tasks_running(const struct ct_tasks *tasks, int32_t cpu, uint64_t moment)
{
    struct ct_thread_view bounds = {.until = UINT64_MAX};
    const struct span *span = span_at(&tasks->cpus, cpu, moment, &bounds);
    if (!span)
        return (struct ct_cpu_view){.tid = -1, .until = UINT64_MAX};
    return (struct ct_cpu_view){span->id, bounds.until != UINT64_MAX && span[1].starts_trace,
                                CT_MIN(span->since, moment), bounds.until};
}

uint64_t ct_tasks_trace_start(const struct ct_tasks *tasks, int32_t cpu, uint64_t since, uint64_t until)
{
    const struct span *span = span_at(&tasks->cpus, cpu, since, &(struct ct_thread_view){0});
    for (const struct span *last = latest(&tasks->cpus, cpu); span && span <= last && span->since <= until;
         span++)
        if (span->starts_trace && span->since > since)
            return span->since;
    return since;
}
