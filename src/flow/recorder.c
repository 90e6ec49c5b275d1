#include "flow/recorder.h"

bool ct_core_states_agree(const struct ct_core_state *a, const struct ct_core_state *b)
{
    return a->time == b->time && a->timestamp == b->timestamp &&
           !memcmp(&a->context, &b->context, sizeof a->context) && a->has_context == b->has_context &&
           a->has_timestamp == b->has_timestamp && a->was_paused == b->was_paused &&
           a->resumes == b->resumes && a->has_run == b->has_run && a->started == b->started &&
           a->starts_anew == b->starts_anew;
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

static struct ct_thread_view view_thread(const struct ct_recorder *recorder, int32_t tid, uint64_t moment)
{
    const struct ct_buffer *buffer = recorder->buffer;
    return ct_machine_thread(recorder->settings->machine, tid == buffer->tid ? buffer->pid : -1, tid, moment);
}

static void place_in_linux(struct ct_recorder *recorder, struct ct_place *place)
{
    const struct ct_machine *machine = recorder->settings->machine;
    const struct ct_context *context = &recorder->core->context;
    uint64_t moment = time_is_moment(recorder) ? recorder->core->time : recorder->buffer->moment;
    int32_t named = context->names_thread ? context->thread : recorder->buffer->tid;
    int32_t tid = named != -1 ? named : ct_machine_running(machine, recorder->unit->cpu, moment);
    struct ct_thread_view view = view_thread(recorder, tid, moment);
    recorder->view_since = view.since;
    recorder->view_until = named != -1 ? view.until : 0;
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
    place->space = place->thread_space = ct_machine_memory(
        settings->machine, (int32_t)(recorder->unit - settings->capture->layout.units.items),
        ct_memory_view(context->security, context->level));
    place->pid = place->tid = context->names_thread ? context->thread : -1;
    place->comm = ct_machine_thread(settings->machine, place->pid, place->tid, 0).comm;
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
    if (ct_is_bare_metal(recorder->settings->capture))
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

void ct_note_context(struct ct_recorder *recorder, struct ct_context context)
{
    recorder->located &= !memcmp(&context, &recorder->core->context, sizeof context);
    recorder->core->context = context;
    recorder->core->has_context = true;
}

/* One damaged timestamp would spoil all later ones. Trace cannot be later than its AUX record, if the
 * timestamp before shows that the two count the same clock. */
static bool is_impossible(const struct ct_recorder *recorder, uint64_t time)
{
    enum { SLACK_NS = 10 * 1000 * 1000 };
    uint64_t end = recorder->buffer->time;
    return recorder->unit->virtual_timestamps && time_is_moment(recorder) && recorder->core->time < end &&
           time > end && time - end > SLACK_NS;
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
    uint64_t time = ct_capture_time(recorder->settings->capture, timestamp);
    if ((core->has_timestamp && !core->was_paused && timestamp == core->timestamp) ||
        is_impossible(recorder, time)) {
        recorder->marker = 0;
        return;
    }
    recorder->located &= core->has_timestamp && is_in_view(recorder, time);
    core->time = time;
    core->timestamp = timestamp;
    core->has_timestamp = true;
    core->was_paused = core->resumes = false;
    log_time(recorder, recorder->log->instructions, time);
}

bool ct_timestamps_are_plain(const struct ct_recorder *recorder, uint64_t first, uint64_t last)
{
    const struct ct_capture *capture = recorder->settings->capture;
    uint64_t since = ct_capture_time(capture, first), until = ct_capture_time(capture, last);
    return recorder->located && recorder->core->has_timestamp && !recorder->core->was_paused &&
           since <= until && is_in_view(recorder, since) && is_in_view(recorder, until) &&
           !is_impossible(recorder, until);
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
    uint64_t latest = recorder->latest_tick;
    recorder->core->timestamp = count ? tick[count - 1].value : recorder->core->timestamp;
    for (const struct ct_tick *end = tick + count; tick < end; tick++)
        tick->value = latest = CT_MAX(latest, ct_capture_time(capture, tick->value));
    recorder->latest_tick = latest;
    log->ticks[CT_METER_TIME].count += count;
}

void ct_pass_timestamps(struct ct_recorder *recorder, uint64_t last)
{
    recorder->core->timestamp = recorder->settings->has_clock ? last : 0;
    recorder->core->time =
        recorder->settings->has_clock ? ct_capture_time(recorder->settings->capture, last) : 0;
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
    core->resumes = core->started && time_is_moment(recorder);
    recorder->marker = 0;
    if (core->started)
        push_event(recorder, (struct ct_event){.kind = CT_EVENT_TRACE_ON});
    else
        core->starts_anew = true;
}

void ct_note_gap(struct ct_recorder *recorder, enum ct_gap_cause cause, uint64_t address)
{
    ct_note_event(recorder,
                  (struct ct_event){.kind = CT_EVENT_GAP, .detail = (uint8_t)cause, .value = address});
}

/* The latest timestamp is from before the pause, however long that was. If the thread had no code at ADDRESS
 * then, it has since done an exec or replaced a mapping. */
static void resume_at(struct ct_recorder *recorder, uint64_t address)
{
    enum { MOST_CHANGES = 16 };
    recorder->core->resumes = false;
    if (ct_space_find(ct_recorder_locate(recorder), address))
        return;
    uint64_t moment = recorder->view_until;
    for (unsigned i = 0; i < MOST_CHANGES && moment && moment <= recorder->buffer->moment; i++) {
        struct ct_thread_view view = view_thread(recorder, recorder->place.tid, moment);
        if (ct_space_find(view.space, address)) {
            recorder->core->time = moment;
            recorder->located = false;
            return;
        }
        moment = view.until;
    }
}

const struct ct_code_window *ct_recorder_enter(struct ct_recorder *recorder, uint64_t address,
                                               struct ct_mode mode)
{
    if (recorder->core->resumes)
        resume_at(recorder, address);
    const struct ct_space *space = ct_recorder_locate(recorder);
    if (address != recorder->next && !recorder->leads_anywhere)
        cut_steps(recorder);
    return ct_walker_window(recorder->walker, space, address, mode);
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
    const struct ct_code_window *window = ct_recorder_enter(recorder, address, mode);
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
