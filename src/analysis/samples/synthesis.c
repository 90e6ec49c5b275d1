/* The time of a branch is that of its target, and an instruction's is that of the start of its range. As in
 * perf, the branch into a range comes after the range's instruction samples. */
#include "analysis/samples/synthesis.h"

struct ct_sample ct_sample_at(const struct ct_perf_event *event, const struct ct_place *place,
                              const struct ct_slice *slice)
{
    return (struct ct_sample){
        .event = event,
        .space = place->cpumode == CT_PERF_MISC_GUEST_KERNEL ? place->space : place->thread_space,
        .period = event->attr.sample_period,
        .id = event->ids[0],
        .time = event->attr.sample_type & CT_PERF_SAMPLE_TIME ? slice->time : 0,
        .moment = slice->moment,
        .pid = place->pid,
        .tid = place->tid,
        .cpu = place->cpu,
        .cpumode = place->cpumode,
    };
}

/* A taken branch is wanted if it has one of these flags. */
static uint32_t wanted_kinds(const struct ct_itrace *itrace)
{
    uint32_t kinds = (itrace->calls ? CT_FLAG_CALL : 0) | (itrace->returns ? CT_FLAG_RETURN : 0);
    return kinds ? kinds : CT_FLAG_BRANCH;
}

/* A return is as deep as the call that it ends. */
static inline void describe_branch(const struct ct_branch *branch, size_t depth,
                                   struct ct_branch_sample *sample)
{
    sample->ip = branch->source;
    sample->addr = branch->target;
    sample->flags = branch->flags & ~CT_FLAG_MAY_BE_JUMP;
    sample->isa = branch->isa;
    sample->instruction_size = branch->source_size;
    sample->depth = (uint16_t)CT_MIN(depth + !!(branch->flags & CT_FLAG_RETURN), UINT16_MAX);
}

static inline void locate_branch(const struct ct_branch *branch, struct ct_branch_sample *sample)
{
    sample->from = branch->source_region->position + branch->source_offset;
    sample->to = branch->target_region->position + branch->target_offset;
}

bool ct_sample_branch(const struct ct_itrace *itrace, const struct ct_branch *branch, size_t depth,
                      struct ct_branch_sample *sample)
{
    *sample = (struct ct_branch_sample){0};
    describe_branch(branch, depth, sample);
    if (branch->source_region && branch->target_region)
        locate_branch(branch, sample);
    return branch->flags & (wanted_kinds(itrace) | CT_FLAG_TRACE_BEGIN | CT_FLAG_TRACE_END);
}

void ct_sample_history(const struct ct_itrace *itrace, const struct ct_history *history,
                       struct ct_stack stack, uint64_t chain[CT_ITRACE_MAX_SIZE + 1],
                       struct ct_sample *sample)
{
    if (itrace->last_branch) {
        sample->has_branch_stack = true;
        sample->hardware_index = UINT64_MAX;
        sample->branches = history->newest;
        sample->branch_count = ct_history_count(history, itrace->last_branch_size);
    }
    if (itrace->callchain) {
        sample->callchain = chain;
        sample->callchain_count = ct_stack_chain(stack, sample, true, chain, itrace->callchain_size + 1);
    }
}

void ct_synthesis_start(struct ct_synthesis *synthesis, const struct ct_passage *passage)
{
    const struct ct_sampling *sampling = synthesis->sampling;
    const struct ct_slice *slice = &passage->slice;
    bool samples = sampling->instruction_event && passage->until_sample < slice->end - slice->first;
    synthesis->passage = passage;
    synthesis->branches_from = sampling->branch_event ? slice->first : slice->end;
    synthesis->followed = slice->first;
    synthesis->next_sample = samples ? slice->first + passage->until_sample : slice->end;
    synthesis->branch_step = synthesis->sample_step = synthesis->followed_step = ct_first_step(&slice->steps);
    if (sampling->is_timed && sampling->branch_event)
        synthesis->branch_dial = ct_dial_at(&slice->clocks[CT_METER_TIME], slice->first);
    ct_stack_set(&synthesis->stack, passage->stack);
    ct_stack_set(&synthesis->depths, passage->stack);
    synthesis->history.newest = synthesis->history.end;
    synthesis->failed |= !ct_history_add(&synthesis->history, sampling->itrace->last_branch_size,
                                         passage->history, passage->history_count);
}

void ct_synthesis_clear(struct ct_synthesis *synthesis)
{
    free(synthesis->history.start);
    free(synthesis->stack.calls.items);
    free(synthesis->depths.calls.items);
}

static const struct ct_step *last_step(const struct ct_synthesis *synthesis)
{
    const struct ct_steps *steps = &synthesis->passage->slice.steps;
    return ct_first_step(steps) + steps->count - 1;
}

struct batching {
    struct ct_branch_sample *next;
    uint32_t kinds;
    struct ct_stack *depths;
};

/* Whether a branch is wanted cannot be predicted, so it is written, and then perhaps written over. Its time
 * is its place for now. */
static inline void add_branch(void *context, const struct ct_branch *branch, uint64_t place)
{
    struct batching *batching = context;
    describe_branch(branch, 0, batching->next);
    locate_branch(branch, batching->next);
    batching->next->time = place;
    batching->next += (branch->flags & batching->kinds) != 0;
}

static inline void add_branch_with_depth(void *context, const struct ct_branch *branch, uint64_t place)
{
    struct batching *batching = context;
    struct ct_branch_sample *sample = batching->next;
    ct_stack_follow(batching->depths, branch);
    add_branch(context, branch, place);
    sample->depth = (uint16_t)CT_MIN(sample->depth + ct_stack_depth(batching->depths), UINT16_MAX);
}

static inline __attribute__((always_inline)) bool fill_batch(struct ct_branch_span *span,
                                                             ct_branch_taker *add, struct batching *batching,
                                                             const struct ct_branch_sample *end)
{
    while (batching->next + CT_MOST_ATOMS < end) {
        ct_look_ahead(span->step, span->last);
        if (!ct_take_branches(span, false, add, batching))
            return false;
    }
    return true;
}

/* Of the branches with a place before UNTIL. */
static void batch_branches(struct ct_synthesis *synthesis, uint64_t until)
{
    const struct ct_sampling *sampling = synthesis->sampling;
    const struct ct_passage *passage = synthesis->passage;
    struct ct_branch_sample *batch = synthesis->batch;
    struct batching batching = {batch, wanted_kinds(sampling->itrace), &synthesis->depths};
    if (synthesis->branches_from == passage->slice.first && passage->has_arrival) {
        *batching.next = passage->arrival;
        batching.next++->time = passage->slice.first;
    }
    struct ct_branch_span span = {synthesis->branch_step, last_step(synthesis), synthesis->branches_from,
                                  until};
    bool is_full = sampling->has_depths
                       ? fill_batch(&span, add_branch_with_depth, &batching, batch + CT_BATCH)
                       : fill_batch(&span, add_branch, &batching, batch + CT_BATCH);
    synthesis->branch_step = span.step;
    synthesis->branches_from = is_full ? CT_MAX(span.from, span.step->before + 1) : until;
    synthesis->count = (size_t)(batching.next - batch);
    synthesis->is_batch = true;
    synthesis->sample = ct_sample_at(sampling->branch_event, &passage->slice.place, &passage->slice);
    struct ct_dial dial = synthesis->branch_dial;
    bool is_timed = sampling->is_timed;
    for (struct ct_branch_sample *sample = batch; sample < batching.next; sample++) {
        sample->common = &synthesis->sample;
        sample->time = is_timed ? ct_dial_read(&dial, sample->time) : synthesis->sample.time;
    }
    synthesis->branch_dial = dial;
}

/* The range that holds the next instruction to be sampled. */
static const struct ct_path_range *find_sample(struct ct_synthesis *synthesis)
{
    const struct ct_step *step = synthesis->sample_step, *last = last_step(synthesis);
    uint64_t instruction = synthesis->next_sample;
    size_t reach = 1;
    for (; reach <= (size_t)(last - step) && step[reach].before <= instruction; reach *= 2)
        step += reach;
    step = synthesis->sample_step =
        ct_step_holding(step, CT_MIN(reach, (size_t)(last - step) + 1), instruction);
    const struct ct_path_range *range = step->path->ranges;
    while (step->before + range->before + range->instructions <= instruction)
        range++;
    return range;
}

/* False if the code cannot be read. */
static bool describe_instruction(struct ct_synthesis *synthesis, const struct ct_path_range *range,
                                 struct ct_branch_sample *sample)
{
    const struct ct_slice *slice = &synthesis->passage->slice;
    const struct ct_step *step = synthesis->sample_step;
    uint64_t start = step->before + range->before, period = synthesis->sampling->itrace->period;
    uint32_t offset, flags = synthesis->passage->previous_flags;
    if (start > slice->first)
        flags =
            ct_range_flags[(range->before ? range[-1].flags : step[-1].path->last_flags) & ~CT_IS_SKIPPED];
    unsigned size =
        ct_find_instruction(step->path->region, range, (unsigned)(synthesis->next_sample - start), &offset);
    *sample = (struct ct_branch_sample){.common = &synthesis->sample,
                                        .ip = step->bias + offset,
                                        .from = step->path->region->position + offset,
                                        .time = synthesis->sampling->is_timed
                                                    ? ct_clock_read(&slice->clocks[CT_METER_TIME], start)
                                                    : synthesis->sample.time,
                                        .flags = flags & ~CT_FLAG_MAY_BE_JUMP,
                                        .isa = range->isa,
                                        .instruction_size = (uint8_t)size};
    synthesis->next_sample += CT_MIN(period, slice->end - synthesis->next_sample);
    return size;
}

/* Brings the history and the stack up to the branch with this place. */
static void follow_to(struct ct_synthesis *synthesis, uint64_t place)
{
    const struct ct_itrace *itrace = synthesis->sampling->itrace;
    struct ct_branch_span span = {synthesis->followed_step, synthesis->sample_step, synthesis->followed,
                                  place + 1};
    if (span.from == span.until)
        return;
    if (itrace->last_branch)
        synthesis->failed |= !ct_history_follow_span(&synthesis->history, itrace->last_branch_size, span);
    if (itrace->callchain)
        ct_stack_follow_span(&synthesis->stack, span);
    synthesis->followed = span.until;
    synthesis->followed_step = span.last;
}

static void sample_instructions(struct ct_synthesis *synthesis, const struct ct_path_range *range)
{
    const struct ct_sampling *sampling = synthesis->sampling;
    const struct ct_slice *slice = &synthesis->passage->slice;
    struct ct_sample *sample = &synthesis->sample;
    *sample = ct_sample_at(sampling->instruction_event, &slice->place, slice);
    synthesis->is_batch = sampling->batches_instructions;
    synthesis->count = describe_instruction(synthesis, range, synthesis->batch);
    while (synthesis->is_batch && synthesis->count < CT_BATCH && synthesis->next_sample < slice->end)
        synthesis->count +=
            describe_instruction(synthesis, find_sample(synthesis), &synthesis->batch[synthesis->count]);
    if (synthesis->is_batch)
        return;
    sample->ip = synthesis->batch->ip;
    sample->time = synthesis->batch->time;
    sample->flags = synthesis->batch->flags;
    sample->isa = synthesis->batch->isa;
    sample->instruction_size = synthesis->batch->instruction_size;
    follow_to(synthesis, synthesis->sample_step->before + range->before);
    ct_sample_history(sampling->itrace, &synthesis->history, synthesis->stack, synthesis->chain, sample);
}

bool ct_synthesis_refill(struct ct_synthesis *synthesis)
{
    uint64_t end = synthesis->passage->slice.end;
    for (synthesis->next = synthesis->count = 0; !synthesis->count;) {
        const struct ct_path_range *range = synthesis->next_sample < end ? find_sample(synthesis) : NULL;
        uint64_t until = range ? synthesis->sample_step->before + range->before : end;
        if (synthesis->branches_from < until)
            batch_branches(synthesis, until);
        else if (range)
            sample_instructions(synthesis, range);
        else
            return false;
    }
    return true;
}
