#include "flow/recorder.h"

static void push_mark(struct ct_recorder *recorder, struct ct_mark mark)
{
    struct ct_track *track = recorder->track;
    mark.tokens = (uint32_t)track->tokens.count;
    mark.instructions = track->instructions;
    if (!CT_PUSH(track->marks, mark))
        recorder->failed = true;
    recorder->awaits_target = false;
}

static bool time_is_moment(const struct ct_recorder *recorder)
{
    return recorder->core->has_timestamp && recorder->settings->capture->moments_are_times;
}

/* A kernel at EL2 puts the thread ID where the trace unit takes it for a VMID. */
static bool host_is_at_el2(const struct ct_trace_unit *unit)
{
    return unit->trcconfigr & CT_CONFIG_VMIDS;
}

/* The thread that the trace or its buffer names, or -1. */
static int32_t named_thread(const struct ct_recorder *recorder)
{
    const struct ct_context *context = &recorder->core->context;
    bool at_el2 = host_is_at_el2(recorder->unit);
    if (context->information & (at_el2 ? CT_CONTEXT_HAS_VMID : CT_CONTEXT_HAS_ID))
        return (int32_t)(at_el2 ? context->vmid : context->id);
    return recorder->buffer->tid;
}

static struct ct_thread_view view_thread(const struct ct_recorder *recorder, int32_t tid, uint64_t moment)
{
    const struct ct_buffer *buffer = recorder->buffer;
    return ct_machine_thread(recorder->settings->machine, tid == buffer->tid ? buffer->pid : -1, tid, moment);
}

static void place_in_linux(struct ct_recorder *recorder, struct ct_place *place)
{
    const struct ct_machine *machine = recorder->settings->machine;
    uint64_t moment = time_is_moment(recorder) ? recorder->core->time : recorder->buffer->moment;
    int32_t named = named_thread(recorder);
    int32_t tid = named != -1 ? named : ct_machine_running(machine, recorder->unit->cpu, moment);
    struct ct_thread_view view = view_thread(recorder, tid, moment);
    recorder->view_since = view.since;
    recorder->view_until = named != -1 ? view.until : 0;
    place->pid = view.pid;
    place->tid = view.tid;
    place->space = place->thread_space = view.space;
    unsigned level = recorder->core->context.information & CT_CONTEXT_EL;
    if (level) {
        bool guest = level == 1 && host_is_at_el2(recorder->unit);
        place->space = ct_machine_kernel(machine, guest);
        place->cpumode = guest ? CT_PERF_MISC_GUEST_KERNEL : CT_PERF_MISC_KERNEL;
    }
}

static void place_on_bare_metal(struct ct_recorder *recorder, struct ct_place *place)
{
    static const enum ct_security states[2][2] = {{CT_SECURE, CT_NON_SECURE}, {CT_ROOT, CT_REALM}};
    const struct ct_decode_settings *settings = recorder->settings;
    uint32_t information = recorder->core->context.information;
    enum ct_security security = states[!!(information & CT_CONTEXT_NSE)][!!(information & CT_CONTEXT_NS)];
    place->space = place->thread_space = ct_machine_memory(
        settings->machine, (int32_t)(recorder->unit - settings->capture->layout.units.items),
        ct_memory_view(security, information & CT_CONTEXT_EL));
    place->pid = place->tid = information & CT_CONTEXT_HAS_ID ? (int32_t)recorder->core->context.id : -1;
    if (information & CT_CONTEXT_EL)
        place->cpumode = CT_PERF_MISC_KERNEL;
    recorder->view_until = UINT64_MAX;
}

static void mark_time(struct ct_recorder *recorder)
{
    if (recorder->settings->marks_times && recorder->core->started)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_TIME, .value = recorder->core->time});
}

/* The start waits for the first context, so that it can name the thread. */
static void mark_start(struct ct_recorder *recorder)
{
    struct ct_core_state *core = recorder->core;
    push_mark(recorder, (struct ct_mark){.kind = CT_MARK_BUFFER_START});
    if (recorder->buffer->lost_before)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_GAP, .detail = CT_GAP_LOST});
    if (core->starts_anew)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_TRACE_ON});
    core->started = true;
    core->starts_anew = false;
    if (core->has_timestamp)
        mark_time(recorder);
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
    enum ct_container container = recorder->settings->capture->container;
    if (container == CT_CONTAINER_SNAPSHOT || container == CT_CONTAINER_RAW)
        place_on_bare_metal(recorder, &place);
    else
        place_in_linux(recorder, &place);
    if (!ct_same_place(&place, &recorder->place)) {
        struct ct_track *track = recorder->track;
        if (CT_PUSH(track->places, place))
            push_mark(recorder, (struct ct_mark){.kind = CT_MARK_PLACE, .value = track->places.count - 1});
        else
            recorder->failed = true;
        if (place.space != recorder->place.space)
            recorder->block = 0;
        recorder->place = place;
    }
    recorder->located = true;
    if (!recorder->core->started)
        mark_start(recorder);
    return place.space;
}

void ct_note_context(struct ct_recorder *recorder, const struct ct_context *context)
{
    struct ct_context *known = &recorder->core->context;
    if ((context->information ^ known->information) & CT_CONTEXT_AARCH64) {
        recorder->block = 0;
        recorder->awaits_target = false;
    }
    if (context->information & CT_CONTEXT_HAS_VMID)
        known->vmid = context->vmid;
    if (context->information & CT_CONTEXT_HAS_ID)
        known->id = context->id;
    known->information =
        context->information | (known->information & (CT_CONTEXT_HAS_VMID | CT_CONTEXT_HAS_ID));
    recorder->core->has_context = true;
    recorder->located = false;
}

/* Time never goes backwards, so one damaged timestamp would spoil all later ones. Trace cannot be later than
 * its AUX record, if the timestamp before shows that the two count the same clock. */
static bool is_impossible(const struct ct_recorder *recorder, uint64_t time)
{
    enum { SLACK_NS = 10 * 1000 * 1000 };
    uint64_t end = recorder->buffer->time;
    return recorder->unit->virtual_timestamps && time_is_moment(recorder) && recorder->core->time < end &&
           time > end && time - end > SLACK_NS;
}

void ct_note_timestamp(struct ct_recorder *recorder, uint64_t timestamp)
{
    const struct ct_decode_settings *settings = recorder->settings;
    if (!settings->has_clock)
        return;
    uint64_t time = ct_capture_time(settings->capture, timestamp);
    if (is_impossible(recorder, time))
        return;
    recorder->core->time = time;
    recorder->core->has_timestamp = true;
    recorder->core->resumes = false;
    if (time < recorder->view_since || time >= recorder->view_until)
        recorder->located = false;
    mark_time(recorder);
}

void ct_note_time_marker(struct ct_recorder *recorder)
{
    if (recorder->settings->marks_times && recorder->core->started)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_TIME_MARKER});
}

void ct_note_end(struct ct_recorder *recorder)
{
    if (!recorder->core->started)
        ct_recorder_locate(recorder);
    push_mark(recorder, (struct ct_mark){.kind = CT_MARK_BUFFER_END});
}

void ct_note_cut(struct ct_recorder *recorder)
{
    const struct ct_track *track = recorder->track;
    if (track->tokens.count && track->marks.items[track->marks.count - 1].tokens != track->tokens.count)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_CUT});
}

void ct_note_mark(struct ct_recorder *recorder, struct ct_mark mark)
{
    ct_recorder_locate(recorder);
    push_mark(recorder, mark);
}

void ct_note_cycles(struct ct_recorder *recorder, uint64_t cycles)
{
    if (recorder->settings->marks_cycles && recorder->core->started)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_CYCLES, .value = cycles});
}

/* It ends what the earlier place was doing, so a new context waits. */
void ct_note_trace_on(struct ct_recorder *recorder)
{
    recorder->core->resumes = recorder->core->started && time_is_moment(recorder);
    if (recorder->core->started)
        push_mark(recorder, (struct ct_mark){.kind = CT_MARK_TRACE_ON});
    else
        recorder->core->starts_anew = true;
}

void ct_note_gap(struct ct_recorder *recorder, enum ct_gap_cause cause, uint64_t address)
{
    ct_note_mark(recorder, (struct ct_mark){.kind = CT_MARK_GAP, .detail = (uint8_t)cause, .value = address});
}

static bool take_graph(struct ct_recorder *recorder)
{
    struct ct_graph **graph = recorder->graph;
    if (*graph && (*graph)->full) {
        ct_graph_abandon(*graph);
        *graph = NULL;
    }
    if (!*graph)
        *graph = ct_graph_create(recorder->settings->graph);
    if (!*graph || !CT_RESERVE(recorder->track->marks, 1))
        return false;
    push_mark(recorder, (struct ct_mark){.kind = CT_MARK_GRAPH, .graph = ct_graph_retain(*graph)});
    recorder->knows_graph = true;
    recorder->block = 0;
    return true;
}

/* Tokens that follow one another without a mark are always linked in the graph. */
static void enter(struct ct_recorder *recorder, const struct ct_location *at)
{
    struct ct_track *track = recorder->track;
    if (recorder->awaits_target) {
        uint32_t *token = &track->tokens.items[track->tokens.count - 1];
        const struct ct_link *link = ct_graph_jump(*recorder->graph, *token, at);
        *token = link->token ? link->token : *token;
        recorder->block = link->to;
        recorder->awaits_target = false;
        return;
    }
    ct_note_cut(recorder);
    recorder->block = ct_graph_enter(*recorder->graph, at);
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

bool ct_recorder_go_to(struct ct_recorder *recorder, uint64_t address, enum ct_isa isa, unsigned rules)
{
    if (recorder->core->resumes)
        resume_at(recorder, address);
    struct ct_location at = {ct_recorder_locate(recorder), address, isa, rules};
    if ((!recorder->knows_graph || (*recorder->graph)->full) && !take_graph(recorder))
        recorder->failed = true;
    if (recorder->failed)
        return false;
    if (!recorder->block || memcmp(&(*recorder->graph)->blocks[recorder->block].at, &at, sizeof at) != 0)
        enter(recorder, &at);
    recorder->failed |= (*recorder->graph)->failed;
    return !recorder->failed;
}

void ct_note_range(struct ct_recorder *recorder, const struct ct_range *range)
{
    uint64_t rest = ct_load((const char *)range + sizeof range->start, sizeof rest);
    if (ct_recorder_go_to(recorder, range->start, range->isa, 0))
        ct_note_link(recorder, ct_graph_ask(*recorder->graph, recorder->block, CT_ASK_RANGE, rest));
}
