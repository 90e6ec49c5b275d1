#include "analysis/samples/plan.h"

#include "analysis/samples/attach.h"

/* As ct_work counts them. A branch costs more, but few instructions are branches. A step that is passed over
 * still holds memory. */
enum {
    ENTRY_COST = 150,
    BRANCH_COST = 15,
    STEP_COST = 4,
    STACK_STEP_COST = 12,
    MOST_PASSAGE_COST = 2 * CT_WORK_COST
};

static struct ct_entry entry_here(const struct ct_sample_plan *plan, enum ct_entry_kind kind)
{
    const struct ct_slice *slice = plan->follower.slice;
    struct ct_turn turn =
        plan->sampling.is_timed ? (struct ct_turn){slice->time, slice->rank} : (struct ct_turn){0};
    return (struct ct_entry){turn, turn, .kind = (uint8_t)kind};
}

static void *copy(void *to, const void *from, size_t size)
{
    return size ? mempcpy(to, from, size) : to;
}

/* Either SAMPLE or RECORD may be empty. */
static bool add_whole(struct ct_sample_plan *plan, struct ct_entry entry, const struct ct_sample *sample,
                      const struct ct_record *record)
{
    size_t stack_size = sample->branch_count * sizeof *sample->branches;
    size_t chain_size = sample->callchain_count * sizeof *sample->callchain;
    size_t size = stack_size + chain_size + record->size;
    struct ct_whole_sample *whole = ct_stretch_add(&plan->stretches, entry, sizeof *whole + size, NULL,
                                                   ENTRY_COST + size / 2, plan->follower.error);
    if (!whole)
        return false;
    *whole = (struct ct_whole_sample){*sample, *record};
    copy(copy(copy(whole->rest, sample->branches, stack_size), sample->callchain, chain_size), record->bytes,
         record->size);
    return true;
}

static bool add_lone_branch(struct ct_sample_plan *plan, const struct ct_branch_sample *sample)
{
    struct ct_lone_branch *lone = ct_stretch_add(&plan->stretches, entry_here(plan, CT_ENTRY_BRANCH),
                                                 sizeof *lone, NULL, ENTRY_COST, plan->follower.error);
    if (!lone)
        return false;
    *lone = (struct ct_lone_branch){
        ct_sample_at(plan->sampling.branch_event, &plan->follower.lane->place, plan->follower.slice),
        *sample};
    lone->sample.time = lone->common.time;
    return true;
}

/* As in perf, the end of a buffer shows as an end of trace only if another buffer follows. But
 * a fault that ends the trace is what the user is looking for. */
static bool take_branch(void *context, const struct ct_branch *branch, size_t depth)
{
    struct ct_sample_plan *plan = context;
    const struct ct_slice *slice = plan->follower.slice;
    struct ct_branch_sample sample;
    bool is_fault = (branch->flags & (CT_FLAG_CALL | CT_FLAG_INTERRUPT | CT_FLAG_ASYNC)) ==
                    (CT_FLAG_CALL | CT_FLAG_INTERRUPT);
    if ((slice->kind == CT_SLICE_BUFFER_END && slice->is_last_of_stream && !is_fault) ||
        !ct_sample_branch(plan->sampling.itrace, branch, plan->sampling.has_depths ? depth : 0, &sample))
        return true;
    if (plan->is_arriving) {
        plan->arrival = sample;
        return plan->has_arrival = true;
    }
    return !ct_is_within(&plan->within, &plan->follower) || add_lone_branch(plan, &sample);
}

/* Where trace stops after a range, one more sample saves the branches that no other would hold. */
static bool sample_last_range(struct ct_sample_plan *plan, const struct ct_slice *slice, uint64_t *since)
{
    const struct ct_followed_lane *lane = plan->follower.lane;
    bool is_discontinuity =
        slice->kind == CT_SLICE_TRACE_OFF || slice->kind == CT_SLICE_TRACE_ON || slice->kind == CT_SLICE_GAP;
    if (!plan->sampling.instruction_event || !plan->sampling.itrace->last_branch ||
        !ct_is_within(&plan->within, &plan->follower) || lane->state != CT_LANE_AFTER_RANGE ||
        !(is_discontinuity || slice->kind == CT_SLICE_BUFFER_END))
        return true;
    struct ct_sample sample = ct_sample_at(plan->sampling.instruction_event, &lane->place, slice);
    sample.ip = lane->pending.source;
    sample.isa = lane->pending.isa;
    sample.instruction_size = lane->pending.source_size;
    sample.flags = (lane->pending.flags & ~CT_FLAG_MAY_BE_JUMP) |
                   (is_discontinuity ? CT_FLAG_BRANCH | CT_FLAG_TRACE_END : 0);
    sample.period = *since;
    *since = 0;
    ct_sample_history(plan->sampling.itrace, &lane->thread->history,
                      (struct ct_stack){.base = lane->thread->stack}, plan->chain, &sample);
    return add_whole(plan, entry_here(plan, CT_ENTRY_SAMPLE), &sample, &(struct ct_record){0});
}

static bool take_event(struct ct_sample_plan *plan, const struct ct_slice *slice, uint64_t *since)
{
    if (!sample_last_range(plan, slice, since) || !ct_follow_event(&plan->follower))
        return false;
    if (slice->kind != CT_SLICE_GAP || slice->gap.continues || !plan->sampling.itrace->errors ||
        !plan->stretches.sink->gap)
        return true;
    struct ct_slice *gap = ct_stretch_add(&plan->stretches, entry_here(plan, CT_ENTRY_GAP), sizeof *gap, NULL,
                                          ENTRY_COST, plan->follower.error);
    return gap && memcpy(gap, slice, sizeof *gap);
}

static size_t cost_of(const struct ct_sample_plan *plan, uint64_t instructions)
{
    const struct ct_sampling *sampling = &plan->sampling;
    return (sampling->branch_event ? instructions * BRANCH_COST : 0) +
           (sampling->instruction_event ? instructions / sampling->itrace->period * plan->sample_cost : 0);
}

static bool add_passage(struct ct_sample_plan *plan, const struct ct_slice *slice, uint64_t until_sample)
{
    const struct ct_itrace *itrace = plan->sampling.itrace;
    const struct ct_followed_lane *lane = plan->follower.lane;
    const struct ct_history *history = &lane->thread->history;
    bool samples = until_sample < slice->end - slice->first;
    size_t kept = samples && itrace->last_branch ? ct_history_count(history, itrace->last_branch_size) : 0;
    size_t cost = ENTRY_COST + cost_of(plan, slice->end - slice->first) + (samples ? plan->sample_cost : 0) +
                  slice->steps.count * (plan->follower.options.stacks ? STACK_STEP_COST : STEP_COST);
    struct ct_entry entry = entry_here(plan, CT_ENTRY_PASSAGE);
    if (plan->sampling.is_timed)
        entry.end.time = ct_clock_read(&slice->clocks[CT_METER_TIME], slice->end);
    struct ct_passage *passage =
        ct_stretch_add(&plan->stretches, entry, sizeof *passage + kept * sizeof *history->newest, slice->load,
                       cost, plan->follower.error);
    if (!passage)
        return false;
    *passage = (struct ct_passage){
        *slice, until_sample, lane->previous_flags, plan->has_arrival, plan->arrival, lane->thread->stack,
        kept};
    copy(passage->history, history->newest, kept * sizeof *history->newest);
    return true;
}

static bool take_steps(struct ct_sample_plan *plan, const struct ct_slice *slice, uint64_t *since)
{
    const struct ct_sampling *sampling = &plan->sampling;
    uint64_t instructions = slice->end - slice->first, period = sampling->itrace->period;
    size_t parts = cost_of(plan, instructions) / MOST_PASSAGE_COST + 1;
    bool was_within = ct_is_within(&plan->within, &plan->follower);
    plan->has_arrival = false;
    plan->is_arriving = true;
    if (!ct_session_cut(plan->session, slice->first + instructions / parts, plan->follower.error) ||
        !ct_follower_arrive(&plan->follower) || !ct_within_cut(&plan->within, &plan->follower, plan->session))
        return false;
    plan->is_arriving = false;
    instructions = slice->end - slice->first;
    uint64_t until_sample = sampling->instruction_event ? period - *since - 1 : UINT64_MAX;
    bool is_within = ct_is_within(&plan->within, &plan->follower);
    if (is_within && (sampling->branch_event || until_sample < instructions) &&
        !add_passage(plan, slice, until_sample))
        return false;
    if (!is_within && was_within && plan->has_arrival && !add_lone_branch(plan, &plan->arrival))
        return false;
    *since = until_sample < instructions ? (instructions - until_sample - 1) % period : *since + instructions;
    return ct_follower_pass(&plan->follower);
}

static bool take_slice(struct ct_sample_plan *plan, const struct ct_slice *slice)
{
    struct ct_follower *follower = &plan->follower;
    if (!ct_follower_enter(follower, slice))
        return false;
    uint32_t counter = plan->trace->capture->layout.per_thread ? follower->lane->thread->number : slice->lane;
    if (!CT_REACH(plan->since_sample, counter))
        return ct_fail_memory(follower->error);
    return (slice->kind == CT_SLICE_STEPS ? take_steps : take_event)(plan, slice,
                                                                     &plan->since_sample.items[counter]);
}

/* Follows the trace that comes before MOMENT. With EXACTLY, a slice that runs past it is cut there. */
static bool follow_until(struct ct_sample_plan *plan, uint64_t moment, bool exactly, struct ct_error *error)
{
    while (!plan->trace_is_over) {
        if (!plan->slice && !(plan->slice = ct_session_next(plan->session, error))) {
            plan->trace_is_over = true;
            return error->status == CT_OK;
        }
        const struct ct_slice *slice = plan->slice;
        if (slice->moment >= moment && moment != UINT64_MAX)
            break;
        plan->slice = NULL;
        /* A later round may have a sample as early as its horizon. */
        uint64_t cut = CT_MIN(exactly ? moment : UINT64_MAX, plan->trace->capture->layout.horizon);
        if ((plan->attaches && !ct_session_cut_at(plan->session, cut, error)) || !take_slice(plan, slice))
            return false;
    }
    return true;
}

/* Leaves in HISTORY what a recorded sample gains. */
static bool follow_to_sample(struct ct_sample_plan *plan, const struct ct_record *record,
                             struct ct_sample *history, struct ct_error *error)
{
    bool has_payloads = plan->trace->capture->has_aux_samples;
    struct ct_sample sample;
    if (!plan->decodes || !(has_payloads || plan->attaches) || !ct_record_sample(record, &sample) ||
        ct_is_guest_mode(sample.cpumode) || !(has_payloads ? sample.aux_size : sample.time))
        return true;
    if (has_payloads) {
        plan->follower.threads.generation++;
        plan->trace_is_over = false;
        if (!ct_session_load_sample(plan->session, &sample, error) ||
            !follow_until(plan, UINT64_MAX, false, error))
            return false;
    }
    if (!plan->attaches)
        return true;
    struct ct_sample recorded = sample;
    sample.space = ct_sample_space(plan->trace->machine, &sample);
    ct_attach_history(plan->sampling.itrace, &plan->follower, &sample, plan->chain);
    *history = sample;
    history->has_branch_stack &= !recorded.branch_count && plan->sampling.itrace->add_last_branch;
    history->branch_count -= recorded.branch_count;
    history->callchain_count -= recorded.callchain_count;
    return true;
}

static struct ct_turn turn_at(const struct ct_sample_plan *plan, uint64_t moment)
{
    return (struct ct_turn){plan->decodes && ct_session_times_are_moments(plan->session) ? moment : 0, 0};
}

/* A later round may bring trace that comes before RECORD. */
static bool keep_early(struct ct_sample_plan *plan, const struct ct_record *record)
{
    struct ct_record *kept = ct_words_add(&plan->early, sizeof *kept + record->size + 1);
    if (kept)
        memcpy(mempcpy(kept, record, sizeof *kept), record->bytes, record->size + 1U);
    return kept;
}

static bool take_record(struct ct_sample_plan *plan, const struct ct_record *record, struct ct_error *error)
{
    const struct ct_sample_sink *sink = plan->stretches.sink;
    bool is_sample = record->type == CT_PERF_RECORD_SAMPLE;
    struct ct_turn turn = turn_at(plan, record->moment);
    struct ct_sample history = {0};
    if (is_sample ? !sink->sample : !sink->record)
        return true;
    if (turn.time && turn.time >= plan->trace->capture->layout.horizon)
        return keep_early(plan, record) || ct_fail_memory(error);
    return follow_until(plan, record->moment, is_sample, error) &&
           (!is_sample || follow_to_sample(plan, record, &history, error)) &&
           add_whole(plan, (struct ct_entry){turn, turn, .kind = CT_ENTRY_RECORD}, &history, record);
}

static bool take_early_records(struct ct_sample_plan *plan, struct ct_error *error)
{
    ct_words *early = &plan->early;
    size_t taken = 0;
    while (taken < early->count) {
        struct ct_record *record = (void *)(early->items + taken);
        if (record->moment >= plan->trace->capture->layout.horizon)
            break;
        record->bytes = (const uint8_t *)(record + 1);
        taken += (sizeof *record + record->size) / sizeof *early->items + 1;
        if (!take_record(plan, record, error))
            return false;
    }
    early->count -= taken;
    if (taken)
        memmove(early->items, early->items + taken, early->count * sizeof *early->items);
    return true;
}

static bool take_records(struct ct_sample_plan *plan, struct ct_error *error)
{
    const struct ct_capture *capture = plan->trace->capture;
    if (!plan->stretches.sink->record && !capture->has_samples)
        return true;
    struct ct_records *records = ct_records_open(capture, CT_RECORDS_BY_MOMENT, error);
    bool done = records;
    for (const struct ct_record *record; done && (record = ct_records_next(records, error));)
        done = take_record(plan, record, error);
    ct_records_close(records);
    return done && error->status == CT_OK;
}

static bool take_round(struct ct_sample_plan *plan, bool *more, struct ct_error *error)
{
    const struct ct_capture *capture = plan->trace->capture;
    const struct ct_sample_sink *sink = plan->stretches.sink;
    uint64_t horizon = capture->layout.horizon;
    bool waits = horizon != UINT64_MAX;
    struct ct_turn end = waits ? turn_at(plan, horizon) : (struct ct_turn){UINT64_MAX, UINT64_MAX};
    plan->trace_is_over = !plan->decodes || capture->has_aux_samples;
    return take_early_records(plan, error) && take_records(plan, error) &&
           follow_until(plan, UINT64_MAX, false, error) && ct_stretch_end(&plan->stretches, end, error) &&
           ct_reduction_drain(plan->stretches.reduction, error) &&
           (!waits || !sink->flush || sink->flush(sink->context, error)) &&
           ct_session_advance(plan->session, more, error);
}

bool ct_sample_plan_run(struct ct_sample_plan *plan, const struct ct_sample_sink *sink,
                        struct ct_error *error)
{
    struct ct_sampling *sampling = &plan->sampling;
    const struct ct_itrace *itrace = sampling->itrace;
    if (!sink->sample)
        sampling->instruction_event = NULL;
    if (!sink->branches)
        sampling->branch_event = NULL;
    sampling->is_timed = plan->decodes && ct_session_is_timed(plan->session);
    sampling->has_depths = sampling->branch_event && sink->wants_depths;
    sampling->batches_instructions =
        sink->instructions && !sampling->branch_event && !itrace->callchain && !itrace->last_branch;
    plan->attaches = plan->decodes && (itrace->add_last_branch || itrace->add_callchain);
    plan->sample_cost = 30 + (itrace->last_branch ? 8 * itrace->last_branch_size : 0) +
                        (itrace->callchain ? 20 * CT_MIN(itrace->callchain_size, 64) : 0);
    plan->stretches =
        (struct ct_stretches){.sampling = sampling, .sink = sink, .machine = plan->trace->machine};
    plan->within.filter = sink->within;
    struct ct_follower_options options = {
        .kept_branches = itrace->add_last_branch ? ct_attach_kept_branches(itrace, plan->trace->capture)
                         : itrace->last_branch   ? itrace->last_branch_size
                                                 : 0,
        .stacks = itrace->callchain || itrace->add_callchain || sampling->has_depths ||
                  ct_filter_has_calls(sink->within),
        .take = sampling->branch_event ? take_branch : NULL,
        .context = plan,
    };
    struct ct_reducer reducer = ct_stretch_reducer(&plan->stretches);
    if (!ct_follower_init(&plan->follower, plan->session, plan->trace->options.jobs, &options, error) ||
        !(plan->stretches.reduction = ct_session_reduce(plan->session, &reducer, error)))
        return false;
    for (bool more = true; more;)
        if (!take_round(plan, &more, error))
            return false;
    return !plan->decodes || ct_session_finish(plan->session, error);
}

void ct_sample_plan_clear(struct ct_sample_plan *plan)
{
    ct_session_close(plan->session);
    ct_follower_clear(&plan->follower);
    ct_within_clear(&plan->within);
    free(plan->since_sample.items);
    free(plan->early.items);
    *plan = (struct ct_sample_plan){.sampling = plan->sampling};
}
