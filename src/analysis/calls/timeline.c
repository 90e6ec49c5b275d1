#include "analysis/calls/timeline.h"

#include "analysis/counts/execution.h"
#include "analysis/stacks/visits.h"

enum { MOST_MARKS = 50000 }; /* of gaps, and of exceptions */

struct activation {
    uint64_t since;
    struct ct_site *site; /* NULL before its first instruction */
};

struct thread {
    bool shown; /* the filter took its latest steps */
    uint64_t now;
    uint64_t known_since; /* the stack has been followed since then */
    CT_VEC(struct activation) stack;
};

struct builder {
    struct ct_timeline *timeline;
    struct ct_sites *sites;
    struct ct_walker *walker;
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
    uint32_t frame = activation->site ? ct_site_frame(activation->site, timeline->frames) : CT_NONE;
    builder->failed |= activation->site && frame == CT_NONE;
    if (frame == CT_NONE || ct_frame(timeline->frames, frame)->excluded)
        return;
    uint64_t duration = thread->now - activation->since;
    if (depth >= timeline->max_depth) {
        timeline->too_deep++;
    } else if (duration < timeline->min_duration) {
        timeline->too_short++;
    } else {
        uint32_t track = (uint32_t)(thread - builder->threads.items);
        struct ct_timeline_call span = {activation->since, duration, frame, track, builder->order++};
        builder->failed |= !CT_PUSH(timeline->spans, span);
        if (timeline->spans.count > 2 * timeline->max_spans)
            drop_shortest(timeline);
    }
}

/* Ends the spans of all but the oldest KEPT activations. */
static void end_spans(struct builder *builder, struct thread *thread, size_t kept)
{
    while (thread->stack.count > kept)
        end_span(builder, thread, --thread->stack.count);
}

static struct activation *top_of(const struct thread *thread)
{
    return &thread->stack.items[thread->stack.count - 1];
}

static void push(struct builder *builder, struct thread *thread)
{
    builder->failed |= !CT_PUSH(thread->stack, (struct activation){thread->now, NULL});
}

static void move_to(struct builder *builder, struct thread *thread, struct ct_site *site)
{
    struct activation *top = top_of(thread);
    if (top->site && ct_same_function(top->site, site))
        return;
    if (top->site) {
        end_span(builder, thread, thread->stack.count - 1);
        top->since = thread->now;
    }
    top->site = site;
}

/* A return from the only known function shows its caller, which was there all along. */
static void show_caller(struct builder *builder, struct thread *thread)
{
    end_span(builder, thread, 0);
    *top_of(thread) = (struct activation){thread->known_since, NULL};
}

/* Does what happened between the thread's last steps and WALK. A thread that did not run between them is at
 * its last time until then, which must not stretch the calls that ended there. */
static void catch_up(struct builder *builder, struct thread *thread, const struct ct_walk *walk)
{
    bool goes_on = thread->shown && !walk->forgot;
    bool shows_caller =
        goes_on && thread->stack.count == 1 && walk->previous_flags == (CT_FLAG_BRANCH | CT_FLAG_RETURN);
    end_spans(builder, thread, goes_on ? walk->kept_depth + 1 : 0);
    if (shows_caller)
        show_caller(builder, thread);
    thread->now = CT_MAX(thread->now, walk->reading);
    thread->known_since = goes_on ? thread->known_since : thread->now;
    thread->shown = true;
    size_t known = thread->stack.count;
    while (!builder->failed && thread->stack.count <= ct_call_depth(walk->stack))
        push(builder, thread);
    for (const struct ct_call *call = walk->stack; !builder->failed && call && call->depth >= known;
         call = call->caller) {
        struct activation *caller = &thread->stack.items[call->depth - 1];
        if (!caller->site)
            builder->failed |= !(caller->site = ct_site_of_call(builder->sites, builder->walker, call));
    }
}

static void follow_visits(struct builder *builder, struct thread *thread, const struct ct_visit *visit,
                          size_t count)
{
    for (const struct ct_visit *end = visit + count; visit < end && !builder->failed; visit++) {
        if (visit->site != top_of(thread)->site)
            move_to(builder, thread, visit->site);
        thread->now = builder->timeline->is_timed ? CT_MAX(thread->now, visit->reading)
                                                  : thread->now + visit->instructions;
        if (visit->pops)
            end_spans(builder, thread, thread->stack.count - CT_MIN(visit->pops, thread->stack.count - 1));
        else if (visit->returns && thread->stack.count == 1)
            show_caller(builder, thread);
        if (visit->pushes)
            push(builder, thread);
    }
}

static void add_mark(struct builder *builder, const struct thread *thread, const struct ct_walk *walk)
{
    const struct ct_slice *slice = &walk->slice;
    struct ct_timeline_mark mark = {.time = builder->timeline->is_timed ? CT_MAX(thread->now, slice->time)
                                                                        : thread->now,
                                    .track = walk->thread,
                                    .is_gap = slice->kind == CT_SLICE_GAP};
    mark.kind = mark.is_gap ? (uint8_t)slice->gap.cause : (uint8_t)slice->exception.kind;
    if (builder->marks[mark.is_gap]++ >= MOST_MARKS)
        builder->timeline->surplus_marks++;
    else
        builder->failed |= !CT_PUSH(builder->timeline->marks, mark);
}

static void leave_out(struct builder *builder, struct thread *thread, const struct ct_slice *slice)
{
    end_spans(builder, thread, 0);
    thread->shown = false;
    thread->now += builder->timeline->is_timed ? 0 : slice->end - slice->first;
    builder->timeline->filtered_instructions += slice->end - slice->first;
}

static bool take(void *local, const struct ct_walk *walk, const struct ct_visit *visits, size_t count,
                 bool is_first, struct ct_error *error)
{
    (void)is_first;
    struct builder *builder = local;
    struct ct_timeline *timeline = builder->timeline;
    const struct ct_place *place = &walk->slice.place;
    if (!CT_REACH(builder->threads, walk->thread) || !CT_REACH(timeline->tracks, walk->thread))
        return ct_fail_memory(error);
    struct thread *thread = &builder->threads.items[walk->thread];
    struct ct_thread_view view = ct_thread_of(place);
    if (walk->tag == CT_NONE) {
        if (walk->slice.kind == CT_SLICE_STEPS)
            leave_out(builder, thread, &walk->slice);
        return !builder->failed || ct_fail_memory(error);
    }
    struct ct_timeline_track *track = &timeline->tracks.items[walk->thread];
    *track = (struct ct_timeline_track){place->pid, place->tid, place->cpu,
                                        ct_frames_comm(timeline->frames, &view)};
    if (walk->slice.kind == CT_SLICE_STEPS) {
        catch_up(builder, thread, walk);
        follow_visits(builder, thread, visits, count);
    } else {
        add_mark(builder, thread, walk);
    }
    return (track->comm && !builder->failed) || ct_fail_memory(error);
}

static bool choose(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *tag,
                   struct ct_error *error)
{
    const struct ct_filter *filter = ((struct builder *)context)->timeline->filter;
    struct ct_thread_view thread = ct_thread_of(&slice->place);
    bool takes, done = ct_filter_slice(filter, session, slice, &takes, error);
    *tag = takes && ct_filter_thread(filter, &thread) ? 0 : CT_NONE;
    return done;
}

static void *create(void *context, struct ct_sites *sites, struct ct_walker *walker)
{
    struct builder *builder = context;
    builder->sites = sites;
    builder->walker = walker;
    return builder;
}

static bool end(void *context, void *const *locals, size_t count, struct ct_error *error)
{
    (void)locals, (void)count;
    struct builder *builder = context;
    CT_EACH (thread, builder->threads)
        end_spans(builder, thread, 0);
    return !builder->failed || ct_fail_memory(error);
}

static void destroy(void *local)
{
    struct builder *builder = local;
    CT_EACH (thread, builder->threads)
        free(thread->stack.items);
    free(builder->threads.items);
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
    timeline->is_timed = ct_trace_has_times(trace);
    struct builder builder = {.timeline = timeline};
    struct ct_visit_reader reader = {&builder,
                                     timeline->frames->detail,
                                     timeline->is_timed ? CT_WEIGHT_TIME : CT_WEIGHT_INSTRUCTIONS,
                                     .choose = choose,
                                     .create = create,
                                     .destroy = destroy,
                                     .take_in_order = take,
                                     .end = end};
    bool ok = ct_walk_visits(trace, &reader, error);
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
