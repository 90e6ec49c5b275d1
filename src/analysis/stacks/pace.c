#include "analysis/stacks/pace.h"

/* The most visits and events that wait for their cost, on all lanes together. */
enum { HELD_LIMIT = 1 << 19 };

struct held_event {
    struct ct_walk_event event;
    struct ct_place place;
    struct ct_slice slice;
};

struct lane {
    CT_VEC(struct held_event) events;
    CT_VEC(struct ct_visit) visits;
    uint64_t instructions;                         /* that are held */
    uint64_t cycles;                               /* counted for them */
    bool is_counted;                               /* a count has come after them, and not only before */
    uint64_t since;                                /* the time at which they began */
    bool interrupted;                              /* trace was off at some point since then */
    uint64_t measured_time, measured_instructions; /* of the stretches that were not interrupted */
};

struct pacer {
    enum ct_weight weight;
    ct_paced_visitor *visit;
    void *context;
    CT_VEC(struct lane) lanes;
    CT_VEC(uint32_t) lane_of_thread; /* where it last ran, plus one */
    size_t held;
    bool measured; /* something had a cost */
};

static bool release(struct pacer *pacer, struct lane *lane, uint64_t cost, struct ct_error *error)
{
    struct ct_pace pace = {.start = lane->since, .cost = cost, .instructions = lane->instructions};
    size_t first_visit = 0;
    CT_EACH (held, lane->events) {
        held->event.place = &held->place;
        if (held->event.kind == CT_WALK_VISITS) {
            held->event.visits = lane->visits.items + first_visit;
            first_visit += held->event.visit_count;
        } else if (held->event.kind != CT_WALK_FORGET) {
            held->event.slice = &held->slice;
        }
        if (!pacer->visit(pacer->context, &held->event, &pace, error))
            return false;
    }
    pacer->measured |= cost > 0;
    pacer->held -= lane->events.count + lane->visits.count;
    lane->events.count = lane->visits.count = 0;
    lane->instructions = 0;
    lane->is_counted = false;
    return true;
}

/* Releases a stretch whose end was not measured, but lies no later than LATEST. Its time is estimated from
 * the lane's speed so far, or else as a nanosecond an instruction. */
static bool cut_short(struct pacer *pacer, struct lane *lane, uint64_t latest, struct ct_error *error)
{
    if (pacer->weight == CT_WEIGHT_CYCLES) {
        uint64_t cycles = lane->instructions ? lane->cycles : 0;
        lane->cycles -= cycles;
        return release(pacer, lane, cycles, error);
    }
    unsigned __int128 estimate = lane->instructions;
    if (lane->measured_instructions)
        estimate = estimate * lane->measured_time / lane->measured_instructions;
    uint64_t cost = (uint64_t)CT_MIN(estimate, latest - CT_MIN(latest, lane->since));
    bool ok = release(pacer, lane, cost, error);
    lane->since += cost;
    return ok;
}

static bool reach_time(struct pacer *pacer, struct lane *lane, uint64_t time, struct ct_error *error)
{
    if (time <= lane->since)
        return true;
    bool ok;
    if (lane->interrupted || lane->instructions == 0 || lane->since == 0) {
        ok = cut_short(pacer, lane, lane->since ? time : 0, error);
    } else {
        lane->measured_time += time - lane->since;
        lane->measured_instructions += lane->instructions;
        ok = release(pacer, lane, time - lane->since, error);
    }
    lane->since = time;
    lane->interrupted = false;
    return ok;
}

static bool hold(struct pacer *pacer, struct lane *lane, const struct ct_walk_event *event)
{
    size_t visit_count = event->kind == CT_WALK_VISITS ? event->visit_count : 0;
    if (!CT_RESERVE(lane->events, 1) || !CT_RESERVE(lane->visits, visit_count))
        return false;
    struct held_event *held = &lane->events.items[lane->events.count++];
    held->event = *event;
    held->place = *event->place;
    if (event->kind == CT_WALK_GAP || event->kind == CT_WALK_EXCEPTION)
        held->slice = *event->slice;
    lane->interrupted |= event->kind == CT_WALK_GAP;
    for (size_t i = 0; i < visit_count; i++) {
        lane->visits.items[lane->visits.count++] = event->visits[i];
        lane->instructions += event->visits[i].instructions;
        lane->interrupted |= event->visits[i].ends;
    }
    pacer->held += visit_count + 1;
    return true;
}

/* A thread's events on the lane that it left must go before those on its new one. */
static bool follow_thread(struct pacer *pacer, const struct ct_walk_event *event, struct ct_error *error)
{
    uint32_t before = pacer->lane_of_thread.items[event->thread];
    pacer->lane_of_thread.items[event->thread] = event->lane + 1;
    if (before == 0 || before == event->lane + 1)
        return true;
    return cut_short(pacer, &pacer->lanes.items[before - 1], event->time, error);
}

static bool release_all(struct pacer *pacer, uint64_t latest, struct ct_error *error)
{
    CT_EACH (lane, pacer->lanes)
        if (!cut_short(pacer, lane, latest, error))
            return false;
    return true;
}

/* Whether the event's time was taken after trace had been off. */
static bool follows_pause(const struct ct_walk_event *event)
{
    if (event->kind != CT_WALK_VISITS)
        return event->kind != CT_WALK_EXCEPTION;
    return event->visits->begins;
}

static bool take_event(void *context, const struct ct_walk_event *event, struct ct_error *error)
{
    struct pacer *pacer = context;
    if (!CT_REACH(pacer->lanes, event->lane) || !CT_REACH(pacer->lane_of_thread, event->thread))
        return ct_fail_memory(error);
    struct lane *lane = &pacer->lanes.items[event->lane];
    if (event->kind == CT_WALK_CYCLES) {
        lane->cycles += event->slice->value;
        lane->is_counted = lane->cycles && lane->instructions;
        return true;
    }
    bool ok = follow_thread(pacer, event, error);
    if (pacer->weight == CT_WEIGHT_TIME) {
        lane->interrupted |= event->time > lane->since && follows_pause(event);
        ok = ok && reach_time(pacer, lane, event->time, error);
    } else if (lane->is_counted && event->kind == CT_WALK_VISITS && event->visits->instructions) {
        ok = ok && cut_short(pacer, lane, 0, error);
    }
    if (ok && pacer->held > HELD_LIMIT)
        ok = release_all(pacer, UINT64_MAX, error);
    return ok && (hold(pacer, lane, event) || ct_fail_memory(error));
}

static bool pass_event(void *context, const struct ct_walk_event *event, struct ct_error *error)
{
    struct pacer *pacer = context;
    return pacer->visit(pacer->context, event, NULL, error);
}

static bool refuse(enum ct_weight weight, const char *reason, struct ct_error *error)
{
    if (weight == CT_WEIGHT_CYCLES)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "--weight=cycles needs cycle counts, but this trace has none; record with "
                       "-e cs_etm/cycacc/, or use --weight=instructions");
    return ct_fail(error, CT_ERROR_UNSUPPORTED, "--weight=time needs timestamps, but %s", reason);
}

bool ct_walk_paced(struct ct_trace *trace, struct ct_frames *frames, enum ct_weight weight,
                   ct_paced_visitor *visit, void *context, struct ct_error *error)
{
    struct pacer pacer = {.weight = weight, .visit = visit, .context = context};
    struct ct_session_options options = {.cycles = weight == CT_WEIGHT_CYCLES};
    if (weight != CT_WEIGHT_CYCLES && weight != CT_WEIGHT_TIME)
        return ct_walk_visits(trace, &options, frames, pass_event, &pacer, error);
    if (weight == CT_WEIGHT_CYCLES ? !ct_trace_has_cycle_counts(trace) : ct_trace_why_timeless(trace) != NULL)
        return refuse(weight, ct_trace_why_timeless(trace), error);
    bool ok = ct_walk_visits(trace, &options, frames, take_event, &pacer, error) &&
              release_all(&pacer, UINT64_MAX, error);
    CT_EACH (lane, pacer.lanes) {
        free(lane->events.items);
        free(lane->visits.items);
    }
    free(pacer.lanes.items);
    free(pacer.lane_of_thread.items);
    return ok && (pacer.measured || refuse(weight, "this trace has none", error));
}
