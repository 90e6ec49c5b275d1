#include "flow/recorder.h"

bool ct_core_states_agree(const struct ct_core_state *a, const struct ct_core_state *b)
{
    return a->time == b->time && a->timestamp == b->timestamp &&
           !memcmp(&a->context, &b->context, sizeof a->context) && a->has_context == b->has_context &&
           a->has_timestamp == b->has_timestamp && a->was_paused == b->was_paused &&
           a->earliest == b->earliest && a->chosen == b->chosen && a->thread_lasts == b->thread_lasts &&
           a->is_pinned == b->is_pinned && a->has_run == b->has_run && a->started == b->started &&
           a->starts_anew == b->starts_anew && a->verdict == b->verdict;
}

static void push_event(struct ct_recorder *recorder, struct ct_event event)
{
    event.at = ct_log_end(recorder->log);
    recorder->walker->failed |= !CT_PUSH(recorder->log->events, event);
    recorder->after_step = false;
}

static bool time_is_moment(const struct ct_recorder *recorder)
{
    return recorder->core->has_timestamp && recorder->settings->times_are_moments;
}

static uint64_t trace_start(struct ct_recorder *recorder)
{
    const struct ct_buffer *buffer = recorder->buffer;
    if (!recorder->trace_start)
        recorder->trace_start = 1 + ct_machine_trace_start(recorder->settings->machine, recorder->unit->cpu,
                                                           buffer->since, buffer->moment);
    return recorder->trace_start - 1;
}

static uint64_t earliest_moment(struct ct_recorder *recorder)
{
    const struct ct_core_state *core = recorder->core;
    return CT_MAX(core->earliest, time_is_moment(recorder) ? core->time : trace_start(recorder));
}

/* Older kernels write a thread's number from outside its PID namespace, which no record has. That is plain
 * where every traced thread must have had a record. */
static bool is_named_rightly(const struct ct_recorder *recorder)
{
    const struct ct_machine *machine = recorder->settings->machine;
    const struct ct_buffer *buffer = recorder->buffer;
    int32_t tid = recorder->core->context.thread;
    return tid == buffer->tid ||
           !(recorder->settings->capture->layout.per_thread || ct_machine_has_switches(machine)) ||
           ct_machine_thread(machine, -1, tid, buffer->moment).pid >= 0;
}

/* The thread that the trace or its buffer gives, or -1. A buffer holds other threads' trace if they came to
 * its CPU meanwhile, or share its sink. */
static int32_t given_thread(const struct ct_recorder *recorder)
{
    const struct ct_capture *capture = recorder->settings->capture;
    const struct ct_buffer *buffer = recorder->buffer;
    int32_t cpu = recorder->unit->cpu;
    if (recorder->core->context.names_thread && is_named_rightly(recorder))
        return recorder->core->context.thread;
    bool is_own = buffer->cpu < 0 || buffer->cpu == cpu;
    if (capture->layout.per_thread && (is_own || cpu < 0 || !capture->moments_are_times))
        return buffer->tid;
    if (cpu < 0)
        return -1;
    struct ct_cpu_view last = ct_machine_running(recorder->settings->machine, cpu, buffer->moment);
    return last.tid == -1 || (is_own && last.since <= buffer->since) ? buffer->tid : -1;
}

/* Of what runs next. Its `earliest` is left for when it is needed. */
static struct ct_bounds loose_bounds(struct ct_recorder *recorder)
{
    const struct ct_core_state *core = recorder->core;
    return (struct ct_bounds){.machine = recorder->settings->machine,
                              .buffer = recorder->buffer,
                              .cpu = recorder->unit->cpu,
                              .tid = given_thread(recorder),
                              .latest =
                                  CT_MAX(recorder->buffer->moment, time_is_moment(recorder) ? core->time : 0),
                              .in_kernel = core->context.level,
                              .began = core->is_pinned};
}

/* Takes the thread from the CPU's records if it cannot have changed. Returns until when they agree. */
static uint64_t bind_thread(struct ct_recorder *recorder, struct ct_bounds *bounds)
{
    enum ct_thread_lasts lasts = recorder->core->thread_lasts;
    if (bounds->tid != -1 || bounds->cpu < 0 || lasts == CT_THREAD_IN_DOUBT)
        return UINT64_MAX;
    struct ct_cpu_view running = ct_machine_running(bounds->machine, bounds->cpu, earliest_moment(recorder));
    if (lasts == CT_THREAD_UNTIL_EXCEPTION || running.ends_in_restart)
        bounds->tid = running.tid;
    return running.until;
}

/* Any thread may be running, and neither the trace nor the records say which. */
static bool is_anonymous(const struct ct_recorder *recorder)
{
    return recorder->settings->capture->layout.is_cpu_wide && !recorder->core->context.names_thread &&
           !ct_machine_has_switches(recorder->settings->machine);
}

/* Without a timestamp, the place is as it was at the buffer's end until the code that runs says otherwise. */
static void place_in_linux(struct ct_recorder *recorder, struct ct_place *place)
{
    const struct ct_machine *machine = recorder->settings->machine;
    const struct ct_core_state *core = recorder->core;
    const struct ct_context *context = &core->context;
    bool is_timed = time_is_moment(recorder);
    uint64_t moment = core->chosen ? core->chosen : is_timed ? core->time : recorder->buffer->moment;
    struct ct_bounds bounds = loose_bounds(recorder);
    uint64_t until = bind_thread(recorder, &bounds);
    int32_t tid =
        bounds.tid != -1 || bounds.cpu < 0 ? bounds.tid : ct_machine_running(machine, bounds.cpu, moment).tid;
    struct ct_thread_view view = is_anonymous(recorder) ? ct_machine_thread(machine, -1, -1, moment)
                                                        : ct_bounded_thread(&bounds, tid, moment);
    recorder->view_since = view.since;
    recorder->view_until = bounds.tid != -1 ? CT_MIN(view.until, until) : 0;
    bool is_steady = recorder->settings->clues || is_anonymous(recorder) ||
                     (bounds.tid != -1 && view.until > bounds.latest &&
                      view.since <= (is_timed ? core->time : recorder->buffer->since));
    if (!recorder->is_deciding && !is_steady) {
        bounds.earliest = earliest_moment(recorder);
        ct_whereabouts_find(&recorder->walker->candidates, &bounds);
    }
    recorder->has_doubt = recorder->is_deciding || (!is_steady && recorder->walker->candidates.count > 1);
    place->pid = view.pid;
    place->tid = view.tid;
    place->comm = view.comm;
    place->space = place->thread_space = view.space;
    if (context->level) {
        place->space = ct_machine_kernel(machine, context->is_guest);
        place->cpumode = context->is_guest ? CT_PERF_MISC_GUEST_KERNEL : CT_PERF_MISC_KERNEL;
    }
}

static void place_on_bare_metal(struct ct_recorder *recorder, struct ct_place *place)
{
    const struct ct_decode_settings *settings = recorder->settings;
    const struct ct_context *context = &recorder->core->context;
    int32_t unit = (int32_t)(recorder->unit - settings->capture->layout.units.items);
    place->space = place->thread_space =
        ct_machine_memory(settings->machine, unit, ct_memory_view(context->security, context->level));
    place->pid = place->tid = context->names_thread ? context->thread : -1;
    place->comm = context->names_thread ? NULL : ct_machine_core_name(settings->machine, unit);
    place->is_bare_metal = true;
    if (context->level)
        place->cpumode = CT_PERF_MISC_KERNEL;
    recorder->view_until = UINT64_MAX;
}

/* Time never goes backwards. */
static void log_time(struct ct_recorder *recorder, uint64_t instructions, uint64_t time)
{
    if (!recorder->settings->logs[CT_METER_TIME] || !recorder->core->started)
        return;
    struct ct_tick tick = {recorder->marker ? recorder->marker - 1 : instructions,
                           CT_MAX(time, recorder->latest_tick)};
    recorder->marker = 0;
    recorder->latest_tick = tick.value;
    recorder->walker->failed |= !CT_PUSH(recorder->log->ticks[CT_METER_TIME], tick);
}

/* The start waits for the first context, so that it can name the thread. */
static void start_buffer(struct ct_recorder *recorder)
{
    struct ct_core_state *core = recorder->core;
    push_event(recorder, (struct ct_event){.kind = CT_EVENT_BUFFER_START});
    if (recorder->buffer->lost_before)
        push_event(recorder, (struct ct_event){.kind = CT_EVENT_GAP, .detail = CT_GAP_LOST});
    if (core->starts_anew)
        push_event(recorder, (struct ct_event){.kind = CT_EVENT_TRACE_ON});
    core->started = true;
    core->starts_anew = false;
    if (core->has_timestamp)
        log_time(recorder, recorder->log->instructions, core->time);
}

const struct ct_space *ct_recorder_locate(struct ct_recorder *recorder)
{
    if (recorder->located)
        return recorder->place.space;
    struct ct_place place = {
        .cpu = recorder->unit->cpu,
        .cpumode = CT_PERF_MISC_USER,
        .trace_id = recorder->unit->trace_id,
    };
    if (recorder->settings->lacks_code)
        recorder->view_until = UINT64_MAX;
    else if (ct_is_bare_metal(recorder->settings->capture))
        place_on_bare_metal(recorder, &place);
    else
        place_in_linux(recorder, &place);
    if (!ct_same_place(&place, &recorder->place)) {
        struct ct_log *log = recorder->log;
        if (CT_PUSH(log->places, place))
            push_event(recorder, (struct ct_event){.kind = CT_EVENT_PLACE, .value = log->places.count - 1});
        else
            recorder->walker->failed = true;
        recorder->place = place;
    }
    recorder->located = true;
    if (!recorder->core->started)
        start_buffer(recorder);
    return place.space;
}

/* The thread has been in the kernel, where it may have changed its mappings or given way to another. */
static void loosen(struct ct_recorder *recorder, enum ct_thread_lasts at_most)
{
    struct ct_core_state *core = recorder->core;
    core->thread_lasts = (uint8_t)CT_MIN(core->thread_lasts, at_most);
    core->is_pinned = false;
    recorder->located &= !recorder->has_doubt && recorder->view_until > recorder->buffer->moment;
}

void ct_note_context(struct ct_recorder *recorder, struct ct_context context)
{
    struct ct_core_state *core = recorder->core;
    if (core->has_context && context.level != core->context.level)
        loosen(recorder, CT_THREAD_UNTIL_RESTART);
    /* What was shown of one thread says little of the next, and would keep chunks from agreeing. */
    if (context.thread != core->context.thread) {
        core->earliest = core->chosen = 0;
        core->is_pinned &= time_is_moment(recorder);
    }
    recorder->located &= !memcmp(&context, &core->context, sizeof context);
    core->context = context;
    core->has_context = true;
}

/* In nanoseconds. Damage of less than a leap goes unseen, and holds the time up for no longer than that. */
enum { LEAP = 1000 * 1000, SOON = 100 * 1000, UNCHECKED_SLACK = 10 * LEAP };

static uint64_t time_of(const struct ct_recorder *recorder, uint64_t timestamp)
{
    return ct_capture_time(recorder->settings->capture, timestamp);
}

static bool is_beyond(uint64_t time, uint64_t limit, uint64_t slack)
{
    return time > limit && time - limit > slack;
}

/* Trace lies between its records, if the two are known to count the same clock. */
static bool is_within_buffer(const struct ct_recorder *recorder, uint64_t time)
{
    const struct ct_buffer *buffer = recorder->buffer;
    if (recorder->settings->times_fit_records)
        return !buffer->time ||
               (!is_beyond(time, buffer->time, LEAP) && !is_beyond(buffer->since, time, LEAP));
    return !(recorder->unit->virtual_timestamps && time_is_moment(recorder) &&
             recorder->core->time < buffer->time && is_beyond(time, buffer->time, UNCHECKED_SLACK));
}

bool ct_timestamp_is_possible(struct ct_recorder *recorder, uint64_t timestamp)
{
    uint64_t time = time_of(recorder, timestamp);
    uint64_t floor = recorder->core->time;
    /* An ITRACE_START that is as late as the buffer's end did not begin it. */
    if (!recorder->core->has_timestamp && recorder->settings->times_fit_records &&
        trace_start(recorder) < recorder->buffer->moment)
        floor = trace_start(recorder);
    return is_within_buffer(recorder, time) && !is_beyond(floor, time, LEAP);
}

bool ct_timestamp_leaps(struct ct_recorder *recorder, uint64_t timestamp)
{
    enum { SHORT_BUFFER = 8 << 10 };
    const struct ct_decode_settings *settings = recorder->settings;
    const struct ct_core_state *core = recorder->core;
    const struct ct_buffer *buffer = recorder->buffer;
    if (!settings->has_clock || (!core->has_timestamp && (core->has_run || !settings->times_are_moments)))
        return false;
    uint64_t time = time_of(recorder, timestamp);
    if (!is_beyond(time, core->has_timestamp ? core->time : trace_start(recorder), LEAP) ||
        !is_within_buffer(recorder, time))
        return false;
    if (!settings->times_are_moments)
        return true;
    struct ct_cpu_view running = ct_machine_running(settings->machine, recorder->unit->cpu, time);
    bool follows_switch = running.tid != -1 && running.since < time && !is_beyond(time, running.since, SOON);
    bool ends_buffer =
        buffer->size <= SHORT_BUFFER && time <= buffer->time && !is_beyond(buffer->time, time, SOON);
    return !follows_switch && !ends_buffer;
}

bool ct_timestamp_takes_back(const struct ct_recorder *recorder, uint64_t timestamp, uint64_t leap)
{
    return timestamp < leap && is_beyond(time_of(recorder, leap), time_of(recorder, timestamp), SOON);
}

bool ct_timestamp_places(struct ct_recorder *recorder, uint64_t timestamp)
{
    return recorder->settings->times_are_moments && ct_timestamp_is_possible(recorder, timestamp);
}

static void take_time(struct ct_recorder *recorder, uint64_t timestamp)
{
    struct ct_core_state *core = recorder->core;
    core->time = time_of(recorder, timestamp);
    core->timestamp = timestamp;
    if (!recorder->settings->times_are_moments)
        return;
    core->earliest = core->chosen = 0;
    core->thread_lasts = CT_THREAD_UNTIL_EXCEPTION;
    core->is_pinned = true;
}

static bool is_in_view(const struct ct_recorder *recorder, uint64_t time)
{
    return !recorder->settings->times_are_moments ||
           (time >= recorder->view_since && time < recorder->view_until);
}

/* The timer is slower than the core, so a value repeats. It was true when it first came. */
void ct_note_timestamp(struct ct_recorder *recorder, uint64_t timestamp)
{
    struct ct_core_state *core = recorder->core;
    if (!recorder->settings->has_clock)
        return;
    if ((core->has_timestamp && !core->was_paused && timestamp == core->timestamp) ||
        !ct_timestamp_is_possible(recorder, timestamp)) {
        recorder->marker = 0;
        return;
    }
    take_time(recorder, timestamp);
    recorder->located &= core->has_timestamp && !recorder->has_doubt && is_in_view(recorder, core->time);
    core->has_timestamp = true;
    core->was_paused = false;
    log_time(recorder, recorder->log->instructions, core->time);
}

/* Timestamps that are each near the latest are not a leap apart. */
bool ct_timestamps_are_plain(const struct ct_recorder *recorder, uint64_t first, uint64_t last)
{
    const struct ct_core_state *core = recorder->core;
    uint64_t since = time_of(recorder, first), until = time_of(recorder, last);
    uint64_t spread = CT_MAX(until, core->time) - CT_MIN(since, core->time);
    return recorder->located && !recorder->has_doubt && core->has_timestamp && !core->was_paused &&
           since <= until && spread <= (first == last ? LEAP / 2 : LEAP) && is_in_view(recorder, since) &&
           is_in_view(recorder, until) && is_within_buffer(recorder, since) &&
           is_within_buffer(recorder, until);
}

void ct_log_timestamp(struct ct_recorder *recorder, uint64_t instructions, uint64_t timestamp)
{
    if (timestamp != recorder->core->timestamp)
        log_time(recorder, instructions, ct_capture_time(recorder->settings->capture, timestamp));
    recorder->core->timestamp = timestamp;
    recorder->marker = 0;
}

void ct_log_timestamps(struct ct_recorder *recorder, size_t count)
{
    struct ct_log *log = recorder->log;
    struct ct_tick *tick = log->ticks[CT_METER_TIME].items + log->ticks[CT_METER_TIME].count;
    const struct ct_capture *capture = recorder->settings->capture;
    struct ct_time_conversion clock = capture->time_conversion; /* a copy stays in registers */
    bool converts = capture->has_time_conversion;
    uint64_t latest = recorder->latest_tick;
    recorder->core->timestamp = count ? tick[count - 1].value : recorder->core->timestamp;
    for (const struct ct_tick *end = tick + count; tick < end; tick++) {
        uint64_t time = converts ? ct_convert_time(&clock, tick->value) : tick->value;
        tick->value = latest = CT_MAX(latest, time);
    }
    recorder->latest_tick = latest;
    log->ticks[CT_METER_TIME].count += count;
}

void ct_pass_timestamps(struct ct_recorder *recorder, uint64_t last)
{
    if (recorder->settings->has_clock)
        take_time(recorder, last);
}

void ct_note_time_marker(struct ct_recorder *recorder)
{
    recorder->marker = recorder->log->instructions + 1;
}

/* A count that follows no instruction is shared out with the next. */
void ct_log_cycles(struct ct_recorder *recorder, uint64_t instructions, uint64_t cycles)
{
    struct ct_log *log = recorder->log;
    recorder->cycles += cycles;
    log->cycles += cycles;
    if (recorder->settings->logs[CT_METER_CYCLES] && cycles && recorder->core->has_run)
        recorder->walker->failed |=
            !CT_PUSH(log->ticks[CT_METER_CYCLES], (struct ct_tick){instructions, log->cycles});
}

void ct_note_cycles(struct ct_recorder *recorder, uint64_t cycles)
{
    ct_log_cycles(recorder, recorder->log->instructions, cycles);
}

void ct_note_end(struct ct_recorder *recorder)
{
    if (!recorder->core->started)
        ct_recorder_locate(recorder);
    push_event(recorder, (struct ct_event){.kind = CT_EVENT_BUFFER_END});
}

static void cut_steps(struct ct_recorder *recorder)
{
    if (recorder->after_step)
        push_event(recorder, (struct ct_event){.kind = CT_EVENT_CUT});
}

void ct_note_sync(struct ct_recorder *recorder)
{
    if (recorder->settings->cuts_at_syncs)
        cut_steps(recorder);
}

void ct_note_event(struct ct_recorder *recorder, struct ct_event event)
{
    ct_recorder_locate(recorder);
    push_event(recorder, event);
}

/* It ends what the earlier place was doing, so a new context waits. */
void ct_note_trace_on(struct ct_recorder *recorder)
{
    struct ct_core_state *core = recorder->core;
    core->was_paused = core->started && core->has_timestamp;
    loosen(recorder, CT_THREAD_UNTIL_RESTART);
    recorder->marker = 0;
    if (core->started)
        push_event(recorder, (struct ct_event){.kind = CT_EVENT_TRACE_ON});
    else
        core->starts_anew = true;
}

void ct_note_restart(struct ct_recorder *recorder)
{
    loosen(recorder, CT_THREAD_IN_DOUBT);
}

static bool agree(const struct ct_holders *holders)
{
    return holders->same_thread && holders->same_code;
}

/* Code that only some candidates have rules out the others, and all moments before theirs. */
static void move_among(struct ct_recorder *recorder, const struct ct_holders *holders, uint64_t address)
{
    struct ct_core_state *core = recorder->core;
    const struct ct_whereabouts *candidates = &recorder->walker->candidates;
    const struct ct_place *place = &recorder->place;
    bool is_timed = time_is_moment(recorder);
    const struct ct_candidate *choice = is_timed && holders->same_mapping ? holders->first : holders->last;
    if (holders->first->first > earliest_moment(recorder)) {
        core->earliest = holders->first->first;
        recorder->located = false;
    }
    if (given_thread(recorder) == -1 && core->thread_lasts != CT_THREAD_UNTIL_EXCEPTION &&
        (candidates->threads_differ || recorder->is_deciding)) {
        core->thread_lasts = CT_THREAD_UNTIL_EXCEPTION;
        recorder->located = false;
    }
    if (!ct_holders_include(holders, place->tid, place->thread_space, address)) {
        core->chosen = is_timed ? choice->first : choice->last < recorder->buffer->moment ? choice->last : 0;
        recorder->located = false;
    }
    ct_recorder_locate(recorder);
}

bool ct_recorder_doubts(struct ct_recorder *recorder, uint64_t address)
{
    const struct ct_space *space = ct_recorder_locate(recorder);
    const struct ct_whereabouts *candidates = &recorder->walker->candidates;
    if (!recorder->has_doubt)
        return false;
    struct ct_holders holders = ct_whereabouts_holding(candidates, address);
    if (!holders.first) {
        recorder->misfits = true;
        return candidates->overflows || (candidates->threads_differ && ct_space_find(space, address));
    }
    if (agree(&holders))
        move_among(recorder, &holders, address);
    return !agree(&holders);
}

bool ct_recorder_doubts_only_code(struct ct_recorder *recorder, uint64_t address)
{
    const struct ct_whereabouts *candidates = &recorder->walker->candidates;
    ct_recorder_locate(recorder);
    return recorder->has_doubt && !candidates->threads_differ &&
           !ct_whereabouts_holding(candidates, address).same_code;
}

bool ct_recorder_try(struct ct_recorder *recorder, void (*follow)(void *context), void *context)
{
    struct ct_log *log = recorder->log;
    const struct ct_recorder saved = *recorder;
    const struct ct_core_state core = *recorder->core;
    const struct ct_log start = *log;
    recorder->misfits = false;
    follow(context);
    bool fits = !recorder->misfits;
    ct_log_rewind(log, &start);
    *recorder->core = core;
    *recorder = saved;
    return fits;
}

void ct_recorder_decide(struct ct_recorder *recorder, const uint64_t *timestamp, bool is_within,
                        void (*follow)(void *context), void *context)
{
    struct ct_whereabouts *candidates = &recorder->walker->candidates, all;
    struct ct_bounds bounds = loose_bounds(recorder);
    bind_thread(recorder, &bounds);
    bounds.earliest = earliest_moment(recorder);
    if (timestamp)
        bounds.latest = CT_MAX(time_of(recorder, *timestamp), bounds.earliest);
    if (timestamp && is_within)
        ct_bounds_narrow(&bounds, bounds.latest);
    ct_whereabouts_find(&all, &bounds);
    recorder->is_deciding = true;
    recorder->located = false;
    uint64_t fitting = 0;
    for (unsigned i = 0; all.count > 1 && !all.overflows && i < all.count; i++) {
        *candidates = all;
        ct_whereabouts_keep(candidates, 1ULL << i);
        fitting |= (uint64_t)ct_recorder_try(recorder, follow, context) << i;
    }
    *candidates = all;
    if (fitting)
        ct_whereabouts_keep(candidates, fitting);
    recorder->core->is_pinned = candidates->count == 1 && candidates->items->last < recorder->buffer->moment;
    follow(context);
    recorder->is_deciding = recorder->located = false;
}

void ct_note_gap(struct ct_recorder *recorder, enum ct_gap_cause cause, uint64_t address)
{
    if (cause == CT_GAP_NO_CODE &&
        (is_anonymous(recorder) ? !recorder->core->context.level : ct_recorder_doubts(recorder, address)))
        cause = CT_GAP_AMBIGUOUS;
    recorder->misfits |= cause == CT_GAP_MISMATCH;
    if (cause == CT_GAP_MISMATCH && recorder->core->verdict == CT_FITS)
        recorder->core->verdict = CT_UNTRIED;
    ct_note_event(recorder,
                  (struct ct_event){.kind = CT_EVENT_GAP, .detail = (uint8_t)cause, .value = address});
    if (cause == CT_GAP_OVERFLOW || cause == CT_GAP_LOST || cause == CT_GAP_BAD_PACKET)
        loosen(recorder, CT_THREAD_IN_DOUBT);
}

static const struct ct_code_window *enter(struct ct_recorder *recorder, uint64_t address, struct ct_mode mode)
{
    if (address != recorder->next && !recorder->leads_anywhere)
        cut_steps(recorder);
    return ct_walker_window(recorder->walker, recorder->place.space, address, mode);
}

const struct ct_code_window *ct_recorder_enter(struct ct_recorder *recorder, uint64_t address,
                                               struct ct_mode mode)
{
    ct_recorder_locate(recorder);
    return recorder->has_doubt ? NULL : enter(recorder, address, mode);
}

static void lead_on(struct ct_recorder *recorder, const struct ct_path *path, uint64_t bias)
{
    uint64_t next = bias + (uint64_t)(int64_t)path->next;
    recorder->next = path->region->mode.isa == CT_ISA_A32 ? (uint32_t)next : next;
    recorder->leads_anywhere = path->outcome & CT_NEEDS_TARGET;
}

void ct_recorder_leave(struct ct_recorder *recorder, const struct ct_step *last)
{
    recorder->log->steps.count = (size_t)(last + 1 - recorder->log->steps.items);
    recorder->log->instructions = last->before + last->path->instructions;
    recorder->after_step = recorder->core->has_run = true;
    lead_on(recorder, last->path, last->bias);
}

const struct ct_path *ct_recorder_run(struct ct_recorder *recorder, uint64_t address, struct ct_mode mode,
                                      uint64_t question)
{
    static const struct ct_path no_code = {.outcome = CT_NO_CODE, .atoms_used = 1};
    struct ct_log *log = recorder->log;
    const struct ct_code_window *window =
        ct_recorder_doubts(recorder, address) ? NULL : enter(recorder, address, mode);
    recorder->walker->failed |= !CT_RESERVE(log->steps, 1);
    const struct ct_path *path =
        window && !ct_recorder_failed(recorder)
            ? ct_ask(recorder->walker, window->region, address + window->to_position, question)
            : &no_code;
    if (!path->range_count) {
        recorder->next = address;
        return path;
    }
    struct ct_step *step = &log->steps.items[log->steps.count];
    *step = (struct ct_step){path, window->start, log->instructions};
    recorder->taken_branches += path->taken;
    ct_recorder_leave(recorder, step);
    return path;
}
