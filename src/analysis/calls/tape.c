#include "analysis/calls/tape.h"

#include "analysis/counts/execution.h"

enum { INSTRUCTION_SIZE = 4, MOST_STEPS = 1 << 27 };

/* Libraries are known by their names, since some of them can be run too. */
static bool is_program(struct ct_binary *binary)
{
    return binary->name[0] != '[' && !strstr(binary->name, ".so") && ct_binary_elf(binary);
}

/* Another program means an exec, after which the addresses mean something else. */
static bool note_code(struct ct_tape *tape, const struct ct_step *step, struct ct_error *error)
{
    struct ct_loaded_code code = {step->path->region, step->bias};
    struct ct_binary *binary = code.region->mapping.binary;
    if (ct_table_find(&tape->code, &code))
        return true;
    if (code.region->mode.isa != CT_ISA_A64)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "only AArch64 code can be replayed; a script of instruction samples prints any");
    if (is_program(binary)) {
        if (tape->program && tape->program != binary) {
            tape->takes.count = tape->steps.count = tape->instructions = 0;
            ct_table_clear(&tape->code);
            ct_table_clear(&tape->threads);
        }
        tape->program = binary;
    }
    return ct_table_add(&tape->code, &code, NULL) || ct_fail_memory(error);
}

static bool add_take(struct ct_tape *tape, const struct ct_slice *slice, struct ct_error *error)
{
    const struct ct_step *steps = ct_first_step(&slice->steps);
    size_t count = slice->steps.count;
    for (size_t i = 0; i < count; i++)
        if ((!i || steps[i].bias != steps[i - 1].bias) && !note_code(tape, &steps[i], error))
            return false;
    if (tape->steps.count + count > MOST_STEPS)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "the trace is too long to replay in 3 GiB of memory; choose a part with `time`, `tids` "
            "or `within`");
    /* To a debugger, IDs below 1 mean any thread or all. */
    struct ct_take take = {tape->follower.lane->thread->stack,
                           tape->steps.count,
                           count,
                           tape->instructions,
                           tape->instructions + slice->end - slice->first,
                           slice->place.tid > 0 ? slice->place.tid
                                                : INT32_MAX - (int32_t)tape->follower.lane->thread->number};
    struct ct_tape_thread *thread = ct_table_add(&tape->threads, &take.tid, NULL);
    if (!thread || !CT_RESERVE(tape->steps, count) || !CT_PUSH(tape->takes, take))
        return ct_fail_memory(error);
    thread->comm = slice->place.comm;
    for (size_t i = 0; i < count; i++)
        tape->steps.items[tape->steps.count++] =
            (struct ct_step){steps[i].path, steps[i].bias, steps[i].before - slice->first + take.first};
    tape->instructions = take.end;
    return true;
}

static bool take_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct ct_tape *tape = context;
    struct ct_follower *follower = &tape->follower;
    if (!ct_follower_enter(follower, slice))
        return false;
    if (slice->kind != CT_SLICE_STEPS)
        return ct_follow_event(follower);
    struct ct_thread_view thread = ct_thread_of(&slice->place);
    bool takes;
    if (!ct_filter_slice(tape->filter, tape->session, slice, &takes, error) ||
        !ct_follower_arrive(follower) || !ct_within_cut(&tape->within, follower, tape->session))
        return false;
    takes = takes && ct_filter_thread(tape->filter, &thread) && ct_is_within(&tape->within, follower) &&
            !ct_first_step(&slice->steps)->path->region->mapping.is_kernel;
    if (takes && !tape->instructions)
        tape->pid = thread.pid;
    tape->has_others |= takes && thread.pid != tape->pid;
    return (!takes || thread.pid != tape->pid || add_take(tape, slice, error)) && ct_follower_pass(follower);
}

bool ct_tape_fill(struct ct_tape *tape, struct ct_trace *trace, const struct ct_filter_options *filter,
                  struct ct_error *error)
{
    *tape = (struct ct_tape){.code = CT_TABLE(struct ct_loaded_code, struct ct_loaded_code),
                             .threads = CT_TABLE(int32_t, struct ct_tape_thread)};
    struct ct_session_options options = {
        .any_clock = true, .only_order = !filter->time, .in_small_slices = true};
    if (filter->dsos || filter->symbols)
        return ct_fail(error, CT_ERROR_USAGE,
                       "a replay cannot leave out binaries or symbols; `within` chooses calls");
    if (!ct_filter_open(trace, filter, &tape->filter, error) ||
        !ct_filter_suits_trace(tape->filter, trace, error) ||
        !(tape->session = ct_session_open(trace, &options, error)) ||
        !ct_follower_init(&tape->follower, tape->session, trace->options.jobs,
                          &(struct ct_follower_options){.stacks = true}, error))
        return false;
    tape->within.filter = tape->filter;
    tape->stack.landings = tape->follower.stack.landings;
    if (!ct_session_run(tape->session, take_slice, tape, error))
        return false;
    if (tape->has_others)
        ct_notice(&trace->notices, CT_NOTICE_REMARK, "the replay is of process %d; `pids` chooses another",
                  tape->pid);
    return tape->instructions ||
           ct_fail(error, CT_ERROR_EMPTY, "there is no user code to replay%s",
                   tape->filter ? " that passes the filters; widen them" : "; record with -e cs_etm//u");
}

void ct_tape_clear(struct ct_tape *tape)
{
    ct_session_close(tape->session);
    ct_follower_clear(&tape->follower);
    ct_within_clear(&tape->within);
    ct_filter_close(tape->filter);
    ct_table_clear(&tape->code);
    ct_table_clear(&tape->threads);
    free(tape->stack.calls.items);
    free(tape->takes.items);
    free(tape->steps.items);
}

const struct ct_take *ct_tape_take(const struct ct_tape *tape, uint64_t point)
{
    const struct ct_take *take = tape->takes.items;
    for (size_t half, count = tape->takes.count; (half = count / 2); count -= half)
        take += take[half].first <= point ? half : 0;
    return take;
}

uint64_t ct_tape_next(const struct ct_tape *tape, int32_t tid, uint64_t point)
{
    for (const struct ct_take *take = ct_tape_take(tape, point); take < tape->takes.items + tape->takes.count;
         take++)
        if (take->tid == tid && point < take->end)
            return CT_MAX(point, take->first);
    return CT_NO_POINT;
}

uint64_t ct_tape_previous(const struct ct_tape *tape, int32_t tid, uint64_t point)
{
    for (const struct ct_take *after = ct_tape_take(tape, point) + 1; after > tape->takes.items; after--)
        if (after[-1].tid == tid && after[-1].first < point)
            return CT_MIN(point, after[-1].end) - 1;
    return CT_NO_POINT;
}

uint64_t ct_tape_address(const struct ct_tape *tape, uint64_t point)
{
    const struct ct_step *step = ct_step_holding(tape->steps.items, tape->steps.count, point);
    const struct ct_path_range *range = ct_last_range(step->path);
    while (step->before + range->before > point)
        range--;
    return step->bias + range->start + (point - step->before - range->before) * INSTRUCTION_SIZE;
}

struct ct_stack ct_tape_stack(struct ct_tape *tape, uint64_t point)
{
    const struct ct_take *take = ct_tape_take(tape, point);
    ct_stack_set(&tape->stack, take->stack);
    ct_stack_follow_span(&tape->stack, ct_branches_between(tape->steps.items + take->first_step,
                                                           take->step_count, take->first, point + 1));
    return tape->stack;
}

/* The same as ct_tape_find(), within one step. */
static uint64_t find_in_step(const struct ct_step *step, uint64_t point, bool backwards,
                             const uint64_t *addresses, size_t count)
{
    uint64_t best = CT_NO_POINT;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = addresses[i] - step->bias;
        for (unsigned k = 0; offset <= UINT32_MAX && k < step->path->range_count; k++) {
            const struct ct_path_range *range = &step->path->ranges[k];
            if (offset - range->start >= range->size)
                continue;
            uint64_t found = step->before + range->before + (offset - range->start) / INSTRUCTION_SIZE;
            if ((found < point) == backwards && (best == CT_NO_POINT || (found > best) == backwards))
                best = found;
        }
    }
    return best;
}

uint64_t ct_tape_find(const struct ct_tape *tape, uint64_t point, bool backwards, const uint64_t *addresses,
                      size_t count)
{
    const struct ct_step *steps = tape->steps.items;
    uint64_t found = CT_NO_POINT;
    for (size_t i = (size_t)(ct_step_holding(steps, tape->steps.count, point) - steps);
         count && found == CT_NO_POINT && i < tape->steps.count; i += backwards ? SIZE_MAX : 1)
        found = find_in_step(&steps[i], point, backwards, addresses, count);
    return found;
}
