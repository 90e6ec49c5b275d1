#include "analysis/samples/synthesis.h"

#include "analysis/stacks/range_walk.h"
#include "flow/scan.h"

void ct_synthesis_free(struct ct_synthesis *synthesis)
{
    free(synthesis->since_sample.items);
    free(synthesis->last_buffers.items);
}

/* How many of the next COUNT samples --itrace=s drops. */
static size_t skip(struct ct_synthesis *synthesis, size_t count)
{
    count = (size_t)CT_MIN(count, synthesis->itrace->skip - synthesis->skipped);
    synthesis->skipped += count;
    return count;
}

static struct ct_sample sample_here(const struct ct_follower *follower, const struct ct_perf_event *event)
{
    const struct ct_place *place = &follower->lane->place;
    return (struct ct_sample){
        .event = event,
        .space = place->cpumode == CT_PERF_MISC_GUEST_KERNEL ? place->space : place->thread_space,
        .period = event->attr.sample_period,
        .id = event->ids[0],
        .time = event->attr.sample_type & CT_PERF_SAMPLE_TIME ? follower->slice->time : 0,
        .moment = follower->slice->moment,
        .pid = place->pid,
        .tid = place->tid,
        .cpu = place->cpu,
        .cpumode = place->cpumode,
    };
}

/* As in perf, the end of a buffer shows as an end of trace only if another buffer follows. */
static bool ends_recording(const struct ct_synthesis *synthesis, const struct ct_slice *slice)
{
    return slice->kind == CT_SLICE_BUFFER_END &&
           synthesis->last_buffers.items[synthesis->layout->buffers.items[slice->buffer].stream] ==
               slice->buffer;
}

static bool deliver_batch(struct ct_synthesis *synthesis, const struct ct_perf_event *event,
                          ct_batch_taker *take, size_t count)
{
    size_t first = skip(synthesis, count);
    if (first == count)
        return true;
    struct ct_sample common = sample_here(synthesis->follower, event);
    return take(synthesis->sink->context, &common, synthesis->batch + first, count - first,
                synthesis->follower->error);
}

static bool deliver_branches(struct ct_synthesis *synthesis, size_t count)
{
    return deliver_batch(synthesis, synthesis->branch_event, synthesis->sink->branches, count);
}

/* A taken branch is wanted if it has one of these flags. */
static uint32_t wanted_kinds(const struct ct_itrace *itrace)
{
    uint32_t kinds = (itrace->calls ? CT_FLAG_CALL : 0) | (itrace->returns ? CT_FLAG_RETURN : 0);
    return kinds ? kinds : CT_FLAG_BRANCH;
}

/* A return is as deep as the call that it ends. */
static struct ct_branch_sample branch_sample(const struct ct_run *run, size_t depth)
{
    return (struct ct_branch_sample){
        run->source, run->target,      run->flags & ~CT_FLAG_MAY_BE_JUMP,
        run->isa,    run->source_size, (uint16_t)(depth + !!(run->flags & CT_FLAG_RETURN))};
}

bool ct_synthesize_branches(void *context, const struct ct_walk_event *event, struct ct_error *error)
{
    (void)error; /* the follower's */
    struct ct_synthesis *synthesis = context;
    if (event->kind != CT_WALK_RUNS || ends_recording(synthesis, synthesis->follower->slice))
        return true;
    uint32_t wanted = wanted_kinds(synthesis->itrace) | CT_FLAG_TRACE_BEGIN | CT_FLAG_TRACE_END;
    size_t count = 0;
    for (const struct ct_run *run = event->runs; run < event->runs + event->run_count; run++)
        if (run->flags & wanted)
            synthesis->batch[count++] = branch_sample(run, run->depth);
    return deliver_branches(synthesis, count);
}

/* Samples the branches of some steps but the last. STACKS is a constant, which makes two loops of it. */
static inline __attribute__((always_inline)) bool sample_branches(struct ct_synthesis *synthesis,
                                                                  struct ct_range_walk walk, bool stacks)
{
    const struct ct_history *history = &synthesis->follower->lane->thread->history;
    uint32_t kinds = wanted_kinds(synthesis->itrace);
    size_t count = 0;
    while (ct_next_range(&walk)) {
        struct ct_run run;
        ct_set_run(&run, walk.from, walk.to->start);
        if (stacks && ct_may_change_stack(walk.from)) {
            struct ct_run change; /* its own, so that the other stays in registers */
            ct_set_run(&change, walk.from, walk.to->start);
            if (!ct_follow_stack(synthesis->follower, &change))
                return false;
        }
        /* Whether a branch is wanted cannot be predicted, so it is written, and then perhaps written over. */
        synthesis->batch[count] = branch_sample(&run, stacks ? history->returns.count : 0);
        count += (walk.from->flags & CT_IS_TAKEN) / CT_IS_TAKEN & (unsigned)((run.flags & kinds) != 0);
        if (count == CT_BATCH) {
            if (!deliver_branches(synthesis, count))
                return false;
            count = 0;
        }
    }
    return deliver_branches(synthesis, count);
}

static bool follow_steps(struct ct_synthesis *synthesis, const uint32_t *token, const uint32_t *end)
{
    struct ct_follower *follower = synthesis->follower;
    if (token == end)
        return true;
    if (!synthesis->branch_event)
        return ct_follow_steps(follower, token, end);
    struct ct_range_walk walk = ct_walk_ranges(follower->slice, token, end);
    return ct_follower_begin_steps(follower, token) &&
           (follower->options.stacks ? sample_branches(synthesis, walk, true)
                                     : sample_branches(synthesis, walk, false)) &&
           ct_follower_end_steps(follower, token, end);
}

/* An instruction sample, less its address, with the thread's history as it is now. */
static struct ct_sample instruction_sample(const struct ct_synthesis *synthesis, uint8_t isa, uint32_t flags)
{
    const struct ct_history *history = &synthesis->follower->lane->thread->history;
    struct ct_sample sample = sample_here(synthesis->follower, synthesis->instruction_event);
    sample.isa = isa;
    sample.flags = flags;
    if (synthesis->itrace->last_branch) {
        sample.has_branch_stack = true;
        sample.hardware_index = UINT64_MAX;
        sample.branches = history->newest;
        sample.branch_count = CT_MIN(ct_history_branch_count(history), synthesis->itrace->last_branch_size);
    }
    return sample;
}

static bool deliver(struct ct_synthesis *synthesis, struct ct_sample *sample)
{
    const struct ct_history *history = &synthesis->follower->lane->thread->history;
    if (synthesis->itrace->callchain) {
        sample->callchain = synthesis->chain;
        sample->callchain_count = ct_history_chain(history, history->returns.count, sample, true,
                                                   synthesis->chain, synthesis->itrace->callchain_size + 1);
    }
    return skip(synthesis, 1) ||
           synthesis->sink->sample(synthesis->sink->context, sample, synthesis->follower->error);
}

/* Moves SAMPLE from its instruction to the one COUNT later. False if the code between cannot be read. */
static inline bool step_over(const struct ct_space *space, struct ct_branch_sample *sample, unsigned count)
{
    if (sample->isa != CT_ISA_T32) {
        sample->ip += sample->instruction_size + 4 * (count - 1ULL);
        sample->instruction_size = 4;
        return true;
    }
    struct ct_location at = {space, sample->ip + sample->instruction_size, CT_ISA_T32, CT_UNDEFINED_RUNS};
    struct ct_scan scan;
    ct_scan(&at, UINT64_MAX, count, &scan);
    struct ct_range range = scan.range;
    sample->ip = ct_range_last(&range);
    sample->instruction_size = range.last_size;
    return range.instructions == count;
}

static bool flush_instructions(struct ct_synthesis *synthesis)
{
    size_t count = synthesis->batched;
    synthesis->batched = 0;
    return deliver_batch(synthesis, synthesis->instruction_event, synthesis->sink->instructions, count);
}

static inline bool add_instruction(struct ct_synthesis *synthesis, struct ct_branch_sample at)
{
    if (synthesis->batches_instructions) {
        synthesis->batch[synthesis->batched++] = at;
        return synthesis->batched < CT_BATCH || flush_instructions(synthesis);
    }
    struct ct_sample sample = instruction_sample(synthesis, at.isa, at.flags);
    sample.ip = at.ip;
    sample.instruction_size = at.instruction_size;
    return deliver(synthesis, &sample);
}

/* The branch into a range follows the range's samples, as in perf. */
static bool sample_range(struct ct_synthesis *synthesis, const struct ct_range *range, uint64_t *since)
{
    struct ct_follower *follower = synthesis->follower;
    uint64_t period = synthesis->itrace->period, distance = period - *since, left = range->instructions;
    if (left < distance) {
        *since += left;
        return ct_follow_range(follower, range);
    }
    if (!ct_follower_flush(follower) || !ct_follow_range(follower, range))
        return false;
    struct ct_branch_sample sample = {.ip = range->start,
                                      .flags = follower->lane->previous_flags & ~CT_FLAG_MAY_BE_JUMP,
                                      .isa = range->isa};
    for (bool readable = true; left >= distance; left -= distance, distance = period) {
        readable = readable && step_over(follower->lane->place.space, &sample, (unsigned)distance);
        if (readable && !add_instruction(synthesis, sample))
            return false;
    }
    *since = left;
    return true;
}

static bool sample_steps(struct ct_synthesis *synthesis, const struct ct_slice *slice, uint64_t *since)
{
    const uint32_t *token = slice->tokens, *end = token + slice->token_count;
    uint64_t period = synthesis->itrace->period, left = slice->instructions;
    while (left >= period - *since) {
        const uint32_t *first = token;
        uint64_t distance = period - *since, passed = 0;
        while (passed + slice->steps[*token].instructions < distance)
            passed += slice->steps[*token++].instructions;
        if (!follow_steps(synthesis, first, token))
            return false;
        const struct ct_step *step = &slice->steps[*token++];
        *since += passed;
        left -= passed + step->instructions;
        for (uint32_t i = 0; i < step->range_count; i++)
            if (!sample_range(synthesis, ct_step_range(slice, step, i), since))
                return false;
    }
    *since += left;
    return follow_steps(synthesis, token, end) && flush_instructions(synthesis);
}

/* Where trace stops after a range, one more sample saves the branches that no other would hold. */
static bool sample_last_range(struct ct_synthesis *synthesis, const struct ct_slice *slice, uint64_t *since)
{
    const struct ct_followed_lane *lane = synthesis->follower->lane;
    bool is_discontinuity =
        slice->kind == CT_SLICE_TRACE_OFF || slice->kind == CT_SLICE_TRACE_ON || slice->kind == CT_SLICE_GAP;
    if (!synthesis->itrace->last_branch || lane->state != CT_LANE_AFTER_RANGE ||
        !(is_discontinuity || slice->kind == CT_SLICE_BUFFER_END))
        return true;
    struct ct_sample sample =
        instruction_sample(synthesis, lane->pending.isa,
                           (lane->pending.flags & ~CT_FLAG_MAY_BE_JUMP) |
                               (is_discontinuity ? CT_FLAG_BRANCH | CT_FLAG_TRACE_END : 0));
    sample.ip = lane->pending.source;
    sample.instruction_size = lane->pending.source_size;
    sample.period = *since;
    *since = 0;
    return deliver(synthesis, &sample);
}

static bool find_last_buffers(struct ct_synthesis *synthesis)
{
    const struct ct_trace_layout *layout = synthesis->layout;
    if (!CT_REACH(synthesis->last_buffers, layout->streams.count))
        return false;
    for (uint32_t i = 0; i < layout->buffers.count; i++)
        synthesis->last_buffers.items[layout->buffers.items[i].stream] = i;
    return true;
}

bool ct_synthesize(struct ct_synthesis *synthesis, const struct ct_slice *slice)
{
    struct ct_follower *follower = synthesis->follower;
    if (!synthesis->last_buffers.count && !find_last_buffers(synthesis))
        return ct_fail_memory(follower->error);
    if (!ct_follower_enter(follower, slice))
        return false;
    if (!synthesis->instruction_event)
        return (slice->kind == CT_SLICE_STEPS
                    ? follow_steps(synthesis, slice->tokens, slice->tokens + slice->token_count)
                    : ct_follow_event(follower)) &&
               ct_follower_flush(follower);
    uint32_t counter = synthesis->layout->per_thread ? follower->lane->thread->number : slice->lane;
    if (!CT_REACH(synthesis->since_sample, counter))
        return ct_fail_memory(follower->error);
    uint64_t *since = &synthesis->since_sample.items[counter];
    return (slice->kind == CT_SLICE_STEPS
                ? sample_steps(synthesis, slice, since)
                : sample_last_range(synthesis, slice, since) && ct_follow_event(follower)) &&
           ct_follower_flush(follower);
}
