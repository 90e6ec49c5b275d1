#include "analysis/calls/timeline.h"

#include "analysis/counts/execution.h"
#include "analysis/stacks/visits.h"

#include <stdio.h>

enum {
    MOST_MARKS = 50000, /* of gaps, and of exceptions */
    MOST_TURNS = 200000,
    FIRST_SPARE_ID = 1 << 30, /* above any thread ID of Linux */
};

/* How far a thread has got. */
struct progress {
    uint64_t time, instructions;
};

struct activation {
    struct progress since;
    struct ct_site *site; /* NULL before its first instruction */
};

struct interrupt {
    struct progress since;
    size_t depth; /* of its handler */
    uint16_t exception;
};

struct thread {
    bool shown; /* the filter took its latest steps */
    struct progress now;
    struct progress known_since; /* the stack has been followed since then */
    CT_VEC(struct activation) stack;
    CT_VEC(struct interrupt) interrupts;
    size_t turn;        /* one more than the index of its latest */
    bool has_interrupt; /* since its latest steps */
    uint16_t exception; /* that one */
};

struct builder {
    struct ct_timeline *timeline;
    struct ct_sites *sites;
    struct ct_walker *walker;
    CT_VEC(struct thread) threads;
    CT_VEC(uint64_t) busy_until; /* by CPU */
    uint32_t order;
    size_t marks[2]; /* by is_gap */
    bool failed;     /* memory ran out */
};

/* The duration of the longest span that there is no room for, found a byte at a time from the top. */
static uint64_t longest_surplus(const struct ct_timeline *timeline)
{
    uint64_t all = 0, found = 0;
    CT_EACH (span, timeline->spans)
        all |= span->duration;
    size_t room = timeline->max_spans;
    for (int shift = (int)ct_highest_bit(all | 1) / 8 * 8; shift >= 0; shift -= 8) {
        size_t counts[256] = {0}, byte = 255;
        CT_EACH (span, timeline->spans)
            if (span->duration >> shift >> 8 == found)
                counts[span->duration >> shift & 255]++;
        for (; counts[byte] <= room; byte--)
            room -= counts[byte];
        found = found << 8 | byte;
    }
    return found;
}

/* There must be too many. A caller lasts as long as its callee, so what is left still nests. */
static void drop_shortest(struct ct_timeline *timeline)
{
    timeline->min_duration = longest_surplus(timeline) + 1;
    size_t kept = 0;
    CT_EACH (span, timeline->spans)
        if (span->duration >= timeline->min_duration)
            timeline->spans.items[kept++] = *span;
    timeline->too_short += timeline->spans.count - kept;
    timeline->spans.count = kept;
}

static struct ct_timeline_call span_since(struct builder *builder, const struct thread *thread,
                                          struct progress since, uint32_t frame)
{
    return (struct ct_timeline_call){since.time,
                                     thread->now.time - since.time,
                                     thread->now.instructions - since.instructions,
                                     frame,
                                     (uint32_t)(thread - builder->threads.items),
                                     builder->order++,
                                     0};
}

static void end_span(struct builder *builder, struct thread *thread, size_t depth)
{
    struct ct_timeline *timeline = builder->timeline;
    const struct activation *activation = &thread->stack.items[depth];
    uint32_t frame = activation->site ? ct_site_frame(activation->site, timeline->frames) : CT_NONE;
    builder->failed |= activation->site && frame == CT_NONE;
    if (frame == CT_NONE || ct_frame(timeline->frames, frame)->excluded)
        return;
    uint64_t duration = thread->now.time - activation->since.time;
    if (depth >= timeline->max_depth) {
        timeline->too_deep++;
    } else if (duration < timeline->min_duration) {
        timeline->too_short++;
    } else {
        builder->failed |= !CT_PUSH(timeline->spans, span_since(builder, thread, activation->since, frame));
        if (timeline->spans.count > 2 * timeline->max_spans)
            drop_shortest(timeline);
    }
}

/* Ends the spans of all but the oldest KEPT activations. */
static void end_spans(struct builder *builder, struct thread *thread, size_t kept)
{
    while (thread->stack.count > kept)
        end_span(builder, thread, --thread->stack.count);
    while (thread->interrupts.count && thread->interrupts.items[thread->interrupts.count - 1].depth >= kept) {
        const struct interrupt *interrupt = &thread->interrupts.items[--thread->interrupts.count];
        struct ct_timeline_call span = span_since(builder, thread, interrupt->since, CT_NONE);
        span.exception = interrupt->exception;
        if (builder->timeline->interrupts.count < MOST_MARKS)
            builder->failed |= !CT_PUSH(builder->timeline->interrupts, span);
    }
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
    thread->now.time = CT_MAX(thread->now.time, walk->reading);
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
    /* Of several that are new, the innermost stands for all. */
    for (const struct ct_call *call = walk->stack; thread->has_interrupt && call && call->depth >= known;
         call = call->caller) {
        if (call->branch.flags & CT_FLAG_ASYNC) {
            builder->failed |=
                !CT_PUSH(thread->interrupts, (struct interrupt){thread->now, call->depth, thread->exception});
            break;
        }
    }
    thread->has_interrupt = false;
}

static void follow_visits(struct builder *builder, struct thread *thread, const struct ct_visit *visit,
                          size_t count)
{
    for (const struct ct_visit *end = visit + count; visit < end && !builder->failed; visit++) {
        if (visit->site != top_of(thread)->site)
            move_to(builder, thread, visit->site);
        thread->now.instructions += visit->instructions;
        thread->now.time = builder->timeline->is_timed ? CT_MAX(thread->now.time, visit->reading)
                                                       : thread->now.time + visit->instructions;
        if (visit->pops)
            end_spans(builder, thread, thread->stack.count - CT_MIN(visit->pops, thread->stack.count - 1));
        else if (visit->returns && thread->stack.count == 1)
            show_caller(builder, thread);
        if (visit->pushes)
            push(builder, thread);
    }
}

static void add_mark(struct builder *builder, struct thread *thread, const struct ct_walk *walk)
{
    const struct ct_slice *slice = &walk->slice;
    struct ct_timeline_mark mark = {
        .time = builder->timeline->is_timed ? CT_MAX(thread->now.time, slice->time) : thread->now.time,
        .track = walk->thread,
        .is_gap = slice->kind == CT_SLICE_GAP};
    mark.kind = mark.is_gap ? (uint8_t)slice->gap.cause : (uint8_t)slice->exception.kind;
    thread->exception = mark.exception = mark.is_gap ? 0 : slice->exception.number;
    thread->has_interrupt = !mark.is_gap && mark.kind == CT_EXCEPTION_INTERRUPT;
    if (builder->marks[mark.is_gap]++ >= MOST_MARKS)
        builder->timeline->surplus_marks++;
    else
        builder->failed |= !CT_PUSH(builder->timeline->marks, mark);
}

/* For steps that ran from START until now. */
static void add_turn(struct builder *builder, struct thread *thread, const struct ct_walk *walk,
                     uint64_t start)
{
    struct ct_timeline *timeline = builder->timeline;
    int32_t cpu = walk->slice.place.cpu;
    if (!timeline->has_system || !timeline->is_timed || cpu < 0 ||
        (builder->failed |= !CT_REACH(builder->busy_until, (size_t)cpu)))
        return;
    uint64_t *busy_until = &builder->busy_until.items[cpu], end = CT_MAX(thread->now.time, *busy_until);
    struct ct_timeline_turn *turn = thread->turn ? &timeline->turns.items[thread->turn - 1] : NULL;
    if (turn && turn->cpu == cpu && turn->end == *busy_until &&
        !(walk->previous_flags & CT_FLAG_TRACE_BEGIN)) {
        turn->end = end;
    } else if (timeline->turns.count == MOST_TURNS) {
        timeline->surplus_marks += turn || walk->previous_flags & CT_FLAG_TRACE_BEGIN;
        thread->turn = 0;
    } else {
        builder->failed |= !CT_PUSH(
            timeline->turns, (struct ct_timeline_turn){CT_MAX(start, *busy_until), end, walk->thread, cpu});
        thread->turn = timeline->turns.count;
    }
    *busy_until = end;
}

static void leave_out(struct builder *builder, struct thread *thread, const struct ct_slice *slice)
{
    end_spans(builder, thread, 0);
    thread->shown = thread->has_interrupt = false;
    thread->turn = 0;
    thread->now.time += builder->timeline->is_timed ? 0 : slice->end - slice->first;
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
    *track = (struct ct_timeline_track){
        place->pid, place->tid, place->is_bare_metal ? -1 : place->cpu,
        place->tid < 0 && !place->is_bare_metal ? "unknown thread" : ct_frames_comm(timeline->frames, &view)};
    if (walk->slice.kind == CT_SLICE_STEPS) {
        catch_up(builder, thread, walk);
        uint64_t start = thread->now.time;
        follow_visits(builder, thread, visits, count);
        add_turn(builder, thread, walk, start);
    } else {
        add_mark(builder, thread, walk);
    }
    return (track->comm && !builder->failed) || ct_fail_memory(error);
}

static bool choose(void *context, struct ct_session *session, const struct ct_slice *slice, uint32_t *tag,
                   struct ct_error *error)
{
    struct ct_timeline *timeline = ((struct builder *)context)->timeline;
    const struct ct_filter *filter = timeline->filter;
    timeline->has_skipped = ct_session_has_skipped(session);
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
    CT_EACH (thread, builder->threads) {
        free(thread->stack.items);
        free(thread->interrupts.items);
    }
    free(builder->busy_until.items);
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
                                     .may_skip = true,
                                     .choose = choose,
                                     .create = create,
                                     .destroy = destroy,
                                     .take_in_order = take,
                                     .end = end,
                                     .within = timeline->filter};
    bool ok = ct_walk_visits(trace, &reader, error);
    if (timeline->spans.count > timeline->max_spans)
        drop_shortest(timeline);
    CT_SORT(timeline->spans, in_order);
    CT_SORT(timeline->interrupts, in_order);
    return ok;
}

void ct_timeline_clear(struct ct_timeline *timeline)
{
    ct_frames_destroy(timeline->frames);
    ct_filter_close(timeline->filter);
    free(timeline->tracks.items);
    free(timeline->spans.items);
    free(timeline->interrupts.items);
    free(timeline->turns.items);
    free(timeline->marks.items);
}

uint64_t ct_timeline_thread_id(const struct ct_timeline *timeline, uint32_t track)
{
    int32_t tid = timeline->tracks.items[track].tid;
    return tid > 0 ? (uint64_t)tid : FIRST_SPARE_ID + (uint64_t)track;
}

uint64_t ct_timeline_process_id(const struct ct_timeline *timeline, uint32_t track)
{
    const struct ct_timeline_track *owner = &timeline->tracks.items[track];
    return owner->pid > 0 ? (uint64_t)owner->pid : owner->tid > 0 ? (uint64_t)owner->tid : FIRST_SPARE_ID;
}

struct ct_mark_name ct_timeline_mark_name(const struct ct_timeline_mark *mark)
{
    struct ct_mark_name name;
    if (mark->is_gap)
        snprintf(name.text, sizeof name.text, "gap: %s", ct_name_of_cause(mark->kind));
    else if (mark->kind == CT_EXCEPTION_TRANSACTION_FAILURE)
        snprintf(name.text, sizeof name.text, "exception: transaction failure");
    else
        snprintf(name.text, sizeof name.text, "exception: %s", ct_exception_name(mark->exception).text);
    return name;
}

bool ct_timeline_each_track(const struct ct_timeline *timeline, ct_track_taker *taker, void *context)
{
    struct ct_table named = CT_TABLE(uint64_t, uint64_t);
    bool ok = true;
    for (int only_main = 1; only_main >= 0; only_main--) {
        for (uint32_t i = 0; ok && i < timeline->tracks.count; i++) {
            const struct ct_timeline_track *track = &timeline->tracks.items[i];
            if (!track->comm || (track->pid == track->tid) != only_main)
                continue;
            bool added = false;
            ok = ct_table_add(&named, &(uint64_t){ct_timeline_process_id(timeline, i)}, &added) != NULL;
            taker(context, i, added);
        }
    }
    ct_table_clear(&named);
    return ok;
}
