#include "analysis/calls/tape.h"

#include "analysis/counts/execution.h"
#include "image/layout.h"

/* A take is its steps' paths. Before the first, and wherever the bias changes, come a NULL and the bias. */
union ct_take_word {
    const struct ct_path *path;
    uint64_t bias;
};

enum { MOST_WORDS = 3 << 27 };

static bool is_program(struct ct_binary *binary)
{
    const struct ct_file *file = &ct_binary_located(binary)->file;
    if (binary->kind != CT_BINARY_USER || !ct_file_is_elf(file))
        return false;
    size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    for (struct ct_cursor dynamic = ct_file_section_bytes(file, ".dynamic"); ct_cursor_left(&dynamic);) {
        uint64_t tag = ct_take_number(&dynamic, word), value = ct_take_number(&dynamic, word);
        if (tag == DT_FLAGS_1 && value & DF_1_PIE)
            return true;
    }
    return file->header.e_type == ET_EXEC;
}

/* After an exec the addresses mean something else. */
static void start_again(struct ct_tape *tape)
{
    tape->takes.count = tape->instructions = 0;
    tape->program = NULL;
    ct_table_clear(&tape->code);
    ct_table_clear(&tape->threads);
}

static void notice_exec(struct ct_tape *tape, const struct ct_loaded_code *code)
{
    struct ct_binary *binary = code->region->mapping.binary;
    if (!is_program(binary))
        return;
    if (tape->program && (binary != tape->program || ct_load_bias(code) != tape->program_bias))
        start_again(tape);
    tape->program = binary;
    tape->program_bias = ct_load_bias(code);
}

/* Sets *WORDS to how many the slice needs. */
static bool note_code(struct ct_tape *tape, const struct ct_slice *slice, size_t *words)
{
    const struct ct_step *steps = ct_first_step(&slice->steps);
    *words = slice->steps.count;
    for (size_t i = 0; i < slice->steps.count; i++) {
        if (i && steps[i].bias == steps[i - 1].bias)
            continue;
        *words += 2;
        struct ct_loaded_code code = {steps[i].path->region, steps[i].bias};
        if (ct_table_find(&tape->code, &code))
            continue;
        notice_exec(tape, &code);
        if (!ct_table_add(&tape->code, &code, NULL))
            return false;
    }
    return true;
}

static bool add_take(struct ct_tape *tape, const struct ct_slice *slice, struct ct_error *error)
{
    size_t count;
    if (!note_code(tape, slice, &count))
        return ct_fail_memory(error);
    if ((tape->words += count + sizeof(struct ct_take) / sizeof(union ct_take_word)) > MOST_WORDS)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "the trace is too long to replay in 3 GiB of memory; choose a part with `time`, `tids` "
            "or `within`");
    const struct ct_followed_lane *lane = tape->follower.lane;
    struct ct_tape_thread *thread = ct_table_add(&tape->threads, &lane->thread->number, NULL);
    union ct_take_word *word = ct_walker_take(tape->follower.walker, count * sizeof *word);
    if (!thread || !word || !CT_RESERVE(tape->steps, slice->steps.count) || !CT_RESERVE(tape->takes, 1))
        return ct_fail_memory(error);
    *thread = (struct ct_tape_thread){thread->number, slice->place.tid, slice->place.comm};
    uint64_t first = tape->instructions;
    tape->instructions += slice->end - slice->first;
    tape->takes.items[tape->takes.count++] =
        (struct ct_take){lane->thread->stack,
                         word,
                         first,
                         tape->instructions,
                         (uint32_t)ct_table_index(&tape->threads, thread),
                         lane->previous_flags};
    const struct ct_step *steps = ct_first_step(&slice->steps);
    for (size_t i = 0; i < slice->steps.count; i++) {
        if (!i || steps[i].bias != steps[i - 1].bias) {
            word++->path = NULL;
            word++->bias = steps[i].bias;
        }
        word++->path = steps[i].path;
    }
    return true;
}

static bool is_m_profile(const struct ct_capture *capture, int32_t cpu)
{
    CT_EACH (unit, capture->layout.units)
        if (unit->cpu == cpu)
            return unit->profile == CT_CORE_M;
    return false;
}

/* A debugger takes one process, of one architecture. Firmware's contexts are all its threads. */
static bool belongs(struct ct_tape *tape, const struct ct_slice *slice)
{
    const struct ct_region *region = ct_first_step(&slice->steps)->path->region;
    enum ct_isa isa = region->mode.isa;
    bool is_m = slice->place.is_bare_metal && is_m_profile(tape->trace->capture, slice->place.cpu);
    if (region->mapping.is_kernel)
        return false;
    if (tape->words && slice->place.pid != tape->pid && !slice->place.is_bare_metal) {
        tape->has_other_process = true;
        return false;
    }
    /* Only an exec changes the architecture of a process. */
    if (isa != tape->isa && !slice->place.is_bare_metal)
        start_again(tape);
    if (!tape->instructions) {
        tape->pid = slice->place.pid;
        tape->isa = isa;
        tape->is_m_profile = is_m;
    }
    bool is_alike = isa == tape->isa && is_m == tape->is_m_profile;
    tape->has_other_kind |= !is_alike;
    return is_alike;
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
            belongs(tape, slice);
    return (!takes || add_take(tape, slice, error)) && ct_follower_pass(follower);
}

bool ct_tape_fill(struct ct_tape *tape, struct ct_trace *trace, const struct ct_filter_options *filter,
                  struct ct_error *error)
{
    *tape = (struct ct_tape){.code = CT_TABLE(struct ct_loaded_code, struct ct_loaded_code),
                             .threads = CT_TABLE(uint32_t, struct ct_tape_thread),
                             .trace = trace};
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
    if (tape->has_other_process)
        ct_notice(&trace->notices, CT_NOTICE_REMARK, "the replay is of process %d; `pids` chooses another",
                  tape->pid);
    if (tape->has_other_kind)
        ct_notice(&trace->notices, CT_NOTICE_REMARK,
                  "gdb takes one architecture at a time, so the replay leaves out the code of all but the "
                  "first; `cpus` or `within` chooses another");
    return tape->instructions ||
           ct_fail(error, CT_ERROR_EMPTY, "there is no %scode to replay%s",
                   ct_is_bare_metal(trace->capture) ? "" : "user ",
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

bool ct_tape_mapping(const struct ct_tape *tape, uint64_t address, struct ct_mapping *mapping)
{
    for (size_t i = tape->code.count; i--;) {
        const struct ct_loaded_code *code = ct_table_at(&tape->code, i);
        if (address - code->bias < ct_region_size(code->region)) {
            *mapping = code->region->mapping;
            mapping->start = code->bias;
            mapping->end = code->bias + ct_region_size(code->region);
            return true;
        }
    }
    return false;
}

const struct ct_take *ct_tape_take(const struct ct_tape *tape, uint64_t point)
{
    const struct ct_take *take = tape->takes.items;
    for (size_t half, count = tape->takes.count; (half = count / 2); count -= half)
        take += take[half].first <= point ? half : 0;
    return take;
}

uint64_t ct_tape_next(const struct ct_tape *tape, uint32_t thread, uint64_t point)
{
    for (const struct ct_take *take = ct_tape_take(tape, point); take < tape->takes.items + tape->takes.count;
         take++)
        if (take->thread == thread && point < take->end)
            return CT_MAX(point, take->first);
    return CT_NO_POINT;
}

uint64_t ct_tape_previous(const struct ct_tape *tape, uint32_t thread, uint64_t point)
{
    for (const struct ct_take *after = ct_tape_take(tape, point) + 1; after > tape->takes.items; after--)
        if (after[-1].thread == thread && after[-1].first < point)
            return CT_MIN(point, after[-1].end) - 1;
    return CT_NO_POINT;
}

static void unpack(struct ct_tape *tape, const struct ct_take *take)
{
    if (take == tape->unpacked)
        return;
    struct ct_step step = {.before = take->first}, *next = tape->steps.items;
    for (const union ct_take_word *word = take->words; step.before < take->end; word++) {
        if (!word->path) {
            step.bias = word[1].bias;
            word += 2;
        }
        step.path = word->path;
        *next++ = step;
        step.before += step.path->instructions;
    }
    tape->steps.count = (size_t)(next - tape->steps.items);
    tape->unpacked = take;
}

struct ct_branch ct_tape_instruction(struct ct_tape *tape, uint64_t point)
{
    unpack(tape, ct_tape_take(tape, point));
    const struct ct_step *step = ct_step_holding(tape->steps.items, tape->steps.count, point);
    const struct ct_path_range *range = ct_last_range(step->path);
    while (step->before + range->before > point)
        range--;
    struct ct_branch instruction = ct_branch_from(step, range);
    unsigned index = (unsigned)(point - step->before - range->before);
    if (index + 1 < range->instructions) {
        instruction.source_size =
            (uint8_t)ct_find_instruction(step->path->region, range, index, &instruction.source_offset);
        instruction.source = step->bias + instruction.source_offset;
        instruction.flags = 0;
    }
    return instruction;
}

struct ct_stack ct_tape_stack(struct ct_tape *tape, uint64_t point)
{
    const struct ct_take *take = ct_tape_take(tape, point);
    unpack(tape, take);
    ct_stack_set(&tape->stack, take->stack);
    ct_stack_follow_span(&tape->stack,
                         ct_branches_between(tape->steps.items, tape->steps.count, take->first, point + 1));
    return tape->stack;
}

/* Which of a range's instructions starts at OFFSET, or how many it has if none does. */
static unsigned index_at(const struct ct_region *region, const struct ct_path_range *range, uint64_t offset)
{
    uint32_t start = range->start;
    unsigned index = (unsigned)(offset - start) / 4;
    while (index < range->instructions && ct_find_instruction(region, range, index, &start) && start < offset)
        index++;
    return start == offset ? index : range->instructions;
}

static uint64_t find_in_step(const struct ct_step *step, const struct ct_tape_search *search)
{
    uint64_t best = CT_NO_POINT;
    for (size_t i = 0; i < search->count; i++) {
        uint64_t offset = search->addresses[i] - step->bias;
        for (unsigned k = 0; offset <= UINT32_MAX && k < step->path->range_count; k++) {
            const struct ct_path_range *range = &step->path->ranges[k];
            if (offset - range->start >= range->size)
                continue;
            unsigned index = index_at(step->path->region, range, offset);
            uint64_t found = step->before + range->before + index;
            if (index < range->instructions && found >= search->first && found < search->end &&
                (best == CT_NO_POINT || (found > best) == search->backwards))
                best = found;
        }
    }
    return best;
}

uint64_t ct_tape_find(struct ct_tape *tape, struct ct_tape_search search)
{
    if (!search.count || search.first >= search.end)
        return CT_NO_POINT;
    const struct ct_take *first = ct_tape_take(tape, search.first),
                         *last = ct_tape_take(tape, search.end - 1);
    for (ptrdiff_t passed = 0; passed <= last - first; passed++) {
        const struct ct_take *take = search.backwards ? last - passed : first + passed;
        if (search.starts)
            *(search.backwards ? &search.end : &search.first) = search.starts[take->thread];
        if ((search.thread != CT_ANY_THREAD && search.thread != take->thread) || take->end <= search.first ||
            take->first >= search.end)
            continue;
        unpack(tape, take);
        for (size_t i = 0, count = tape->steps.count; i < count; i++) {
            uint64_t found = find_in_step(&tape->steps.items[search.backwards ? count - 1 - i : i], &search);
            if (found != CT_NO_POINT)
                return found;
        }
    }
    return CT_NO_POINT;
}
