#include "analysis/calls/timeline.h"

#include "analysis/counts/execution.h"
#include "analysis/stacks/pace.h"

enum { MOST_MARKS = 50000 }; /* of gaps, and of exceptions */

struct activation {
    uint64_t since;
    uint32_t frame; /* CT_NONE before its first instruction */
    uint32_t function;
};

struct thread {
    struct ct_thread_view view;
    bool taken; /* by the filter, whatever the time */
    bool shown; /* and at this time */
    uint64_t now;
    uint64_t known_since; /* the stack has been followed since then */
    CT_VEC(struct activation) stack;
};

struct builder {
    struct ct_timeline *timeline;
    struct ct_trace *trace;
    CT_VEC(struct thread) threads;
    uint32_t order;
    size_t marks[2]; /* by is_gap */
    bool failed;     /* memory ran out */
};

static bool keeps_too_many(const struct ct_timeline *timeline, uint64_t min_duration)
{
    size_t count = 0;
    CT_EACH (span, timeline->spans)
        count += span->duration >= min_duration;
    return count > timeline->max_spans;
}

/* Raises the least duration by doubling steps and then by halving ones. A caller lasts as long as its callee,
 * so what stays still nests. */
static void drop_shortest(struct ct_timeline *timeline)
{
    uint64_t too_low = timeline->min_duration, step = 1;
    for (; step <= UINT64_MAX - too_low && step && keeps_too_many(timeline, too_low + step); step *= 2)
        too_low += step;
    while (step /= 2)
        if (step <= UINT64_MAX - too_low && keeps_too_many(timeline, too_low + step))
            too_low += step;
    timeline->min_duration = too_low + 1;
    size_t kept = 0;
    CT_EACH (span, timeline->spans)
        if (span->duration >= timeline->min_duration)
            timeline->spans.items[kept++] = *span;
    timeline->too_short += timeline->spans.count - kept;
    timeline->spans.count = kept;
}

static void end_span(struct builder *builder, struct thread *thread, size_t depth)
{
    struct ct_timeline *timeline = builder->timeline;
    const struct activation *activation = &thread->stack.items[depth];
    if (!thread->shown || activation->frame == CT_NONE ||
        ct_frame(timeline->frames, activation->frame)->excluded)
        return;
    uint64_t duration = thread->now - activation->since;
    if (depth >= timeline->max_depth) {
        timeline->too_deep++;
    } else if (duration < timeline->min_duration) {
        timeline->too_short++;
    } else {
        uint32_t track = (uint32_t)(thread - builder->threads.items);
        struct ct_timeline_call span = {activation->since, duration, activation->frame, track,
                                        builder->order++};
        builder->failed |= !CT_PUSH(timeline->spans, span);
        if (timeline->spans.count > 2 * timeline->max_spans)
            drop_shortest(timeline);
    }
}

/* Ends every open span, and starts it again. */
static void cut_spans(struct builder *builder, struct thread *thread)
{
    for (size_t depth = thread->stack.count; depth-- > 0;) {
        end_span(builder, thread, depth);
        thread->stack.items[depth].since = thread->now;
    }
    thread->known_since = thread->now;
}

static struct activation *top_of(const struct thread *thread)
{
    return &thread->stack.items[thread->stack.count - 1];
}

static void move_to(struct builder *builder, struct thread *thread, const struct ct_visit *visit)
{
    struct activation *top = top_of(thread);
    if (top->frame != CT_NONE) {
        if (top->function == visit->function)
            return;
        end_span(builder, thread, thread->stack.count - 1);
        top->since = thread->now;
    }
    top->frame = visit->frame;
    top->function = visit->function;
}

static void change_stack(struct builder *builder, struct thread *thread, const struct ct_visit *visit)
{
    for (size_t pops = visit->pops; pops > 0 && thread->stack.count > 1; pops--)
        end_span(builder, thread, --thread->stack.count);
    /* A return from the only known function shows its caller, which was there all along. */
    if (visit->returns && !visit->pops && thread->stack.count == 1) {
        end_span(builder, thread, 0);
        *top_of(thread) = (struct activation){.since = thread->known_since, .frame = CT_NONE};
    }
    if (visit->pushes)
        builder->failed |=
            !CT_PUSH(thread->stack, (struct activation){.since = thread->now, .frame = CT_NONE});
}

static void follow_visits(struct builder *builder, struct thread *thread, const struct ct_walk_event *event,
                          struct ct_pace *pace)
{
    const struct ct_visit *visit = event->visits, *end = visit + event->visit_count;
    for (; visit < end && !builder->failed; visit++) {
        if ((visit->instructions || visit->restores) && visit->frame != top_of(thread)->frame)
            move_to(builder, thread, visit);
        thread->now += pace ? ct_pace_spend(pace, visit->instructions) : visit->instructions;
        if (!thread->shown)
            builder->timeline->filtered_instructions += visit->instructions;
        change_stack(builder, thread, visit);
    }
}

static void forget(struct builder *builder, struct thread *thread, size_t callers_kept)
{
    cut_spans(builder, thread);
    size_t kept = CT_MIN(callers_kept + 1, thread->stack.count);
    memmove(thread->stack.items, top_of(thread) + 1 - kept, kept * sizeof *thread->stack.items);
    thread->stack.count = kept;
    if (callers_kept == 0) {
        *top_of(thread) = (struct activation){.frame = CT_NONE};
        thread->shown = false; /* so that its next span starts when it next runs */
    }
}

static void add_mark(struct builder *builder, const struct thread *thread, const struct ct_walk_event *event)
{
    struct ct_timeline_mark mark = {
        .time = thread->now, .track = event->thread, .is_gap = event->kind == CT_WALK_GAP};
    mark.kind = mark.is_gap ? (uint8_t)event->slice->gap.cause : (uint8_t)event->slice->exception.kind;
    if (builder->marks[mark.is_gap]++ >= MOST_MARKS)
        builder->timeline->surplus_marks++;
    else
        builder->failed |= !CT_PUSH(builder->timeline->marks, mark);
}

static struct thread *thread_of(struct builder *builder, const struct ct_walk_event *event, bool *selected)
{
    struct ct_timeline *timeline = builder->timeline;
    if (!CT_REACH(builder->threads, event->thread) || !CT_REACH(timeline->tracks, event->thread))
        return NULL;
    struct thread *thread = &builder->threads.items[event->thread];
    struct ct_timeline_track *track = &timeline->tracks.items[event->thread];
    if (thread->stack.count == 0 && !CT_PUSH(thread->stack, (struct activation){.frame = CT_NONE}))
        return NULL;
    bool changed = ct_update_thread_view(builder->trace, event->place, event->moment, &thread->view);
    if (changed)
        thread->taken = ct_filter_thread(timeline->filter, &thread->view);
    *selected = thread->taken && ct_filter_moment(timeline->filter, event->place, event->time);
    if (*selected && (changed || !track->comm))
        *track = (struct ct_timeline_track){thread->view.pid, thread->view.tid, event->place->cpu,
                                            ct_frames_comm(timeline->frames, &thread->view)};
    return *selected && !track->comm ? NULL : thread;
}

static bool take_event(void *context, const struct ct_walk_event *event, struct ct_pace *pace,
                       struct ct_error *error)
{
    struct builder *builder = context;
    bool selected;
    struct thread *thread = thread_of(builder, event, &selected);
    if (!thread)
        return ct_fail_memory(error);
    if (event->kind == CT_WALK_FORGET) {
        forget(builder, thread, event->frames_kept);
        return !builder->failed || ct_fail_memory(error);
    }
    if (thread->shown && !selected) {
        cut_spans(builder, thread);
        thread->shown = false;
    }
    /* The end of trace is noticed only when it starts again, which must not stretch the calls that it ends.
     */
    bool runs = event->kind == CT_WALK_VISITS &&
                (event->visits->instructions || event->visits[event->visit_count - 1].restores);
    if (pace && (runs || thread->now == 0))
        thread->now = CT_MAX(thread->now, pace->start + pace->spent);
    if (runs && selected && !thread->shown) {
        cut_spans(builder, thread);
        thread->shown = true;
    }
    if (event->kind == CT_WALK_VISITS)
        follow_visits(builder, thread, event, pace);
    else if (selected)
        add_mark(builder, thread, event);
    return !builder->failed || ct_fail_memory(error);
}

static int in_order(const void *left, const void *right)
{
    const struct ct_timeline_call *a = left, *b = right;
    if (a->track != b->track)
        return CT_COMPARE(a->track, b->track);
    if (a->start != b->start)
        return CT_COMPARE(a->start, b->start);
    return a->duration != b->duration ? CT_COMPARE(b->duration, a->duration) : CT_COMPARE(b->order, a->order);
}

bool ct_timeline_fill(struct ct_timeline *timeline, struct ct_trace *trace,
                      const struct ct_filter_options *filter, struct ct_error *error)
{
    if (!ct_filter_open(trace, filter, &timeline->filter, error) ||
        !ct_filter_suits_trace(timeline->filter, trace, error))
        return false;
    timeline->frames = ct_frames_create(
        (struct ct_frame_detail){.entry_addresses = true, .short_names = timeline->short_names},
        timeline->filter);
    if (!timeline->frames)
        return ct_fail_memory(error);
    timeline->is_timed = ct_trace_why_timeless(trace) == NULL;
    struct builder builder = {.timeline = timeline, .trace = trace};
    bool ok =
        ct_walk_paced(trace, timeline->frames, timeline->is_timed ? CT_WEIGHT_TIME : CT_WEIGHT_INSTRUCTIONS,
                      take_event, &builder, error);
    CT_EACH (thread, builder.threads) {
        cut_spans(&builder, thread);
        free(thread->stack.items);
    }
    free(builder.threads.items);
    if (ok && builder.failed)
        return ct_fail_memory(error);
    if (timeline->spans.count > timeline->max_spans)
        drop_shortest(timeline);
    CT_SORT(timeline->spans, in_order);
    return ok;
}

void ct_timeline_clear(struct ct_timeline *timeline)
{
    ct_frames_destroy(timeline->frames);
    ct_filter_close(timeline->filter);
    free(timeline->tracks.items);
    free(timeline->spans.items);
    free(timeline->marks.items);
}
