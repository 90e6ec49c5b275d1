#include "analysis/counts/branch_stacks.h"

#include "analysis/counts/stack_event.h"
#include "image/patch_sites.h"
#include "isa/instruction.h"
#include "symbols/symbols.h"

#include <inttypes.h>
#include <string.h>

enum {
    LONGEST_RUN = 1 << 16, /* in bytes */
    MOST_HOPS = 1 << 20,   /* held before they are passed on */
    NO_RUN = 0,            /* as a hop's start */
};

/* An entry with the run that led to it. Each distinct one is checked against the code once. */
struct hop {
    const struct ct_space *space;
    uint64_t start, from, to;
    uint64_t type; /* enum ct_perf_branch_type */
};

struct counted_hop {
    struct hop hop;
    uint64_t count;
};

struct stacks {
    struct ct_trace *trace;
    const struct ct_tally_sink *sink;
    struct ct_counts *losses;
    struct ct_table hops;
    struct ct_thread_view thread;
    uint64_t seen, filtered;
    bool *chosen; /* for each event */
};

bool ct_has_branch_stacks(const struct ct_capture *capture)
{
    CT_EACH (event, capture->events) {
        if (event->attr.sample_type & CT_PERF_SAMPLE_BRANCH_STACK)
            return true;
    }
    return false;
}

/* For code that we cannot decode. 0 for exceptions and their returns. */
static uint8_t flags_of_type(uint64_t type)
{
    static const uint8_t flags[16] = {
        [CT_PERF_BR_UNKNOWN] = CT_IS_BRANCH,
        [CT_PERF_BR_COND] = CT_IS_BRANCH | CT_IS_CONDITIONAL,
        [CT_PERF_BR_UNCOND] = CT_IS_BRANCH,
        [CT_PERF_BR_IND] = CT_IS_BRANCH | CT_IS_INDIRECT,
        [CT_PERF_BR_CALL] = CT_IS_BRANCH | CT_IS_CALL,
        [CT_PERF_BR_IND_CALL] = CT_IS_BRANCH | CT_IS_CALL | CT_IS_INDIRECT,
        [CT_PERF_BR_RET] = CT_IS_BRANCH | CT_IS_RETURN | CT_IS_INDIRECT,
        [CT_PERF_BR_COND_CALL] = CT_IS_BRANCH | CT_IS_CALL | CT_IS_CONDITIONAL,
        [CT_PERF_BR_COND_RET] = CT_IS_BRANCH | CT_IS_RETURN | CT_IS_INDIRECT | CT_IS_CONDITIONAL,
        [CT_PERF_BR_NO_TX] = CT_IS_BRANCH,
    };
    return flags[type];
}

static bool enters_exception(uint64_t type)
{
    return !flags_of_type(type) && type != CT_PERF_BR_ERET && type != CT_PERF_BR_SYSRET;
}

static enum ct_isa isa_at(const struct ct_mapping *mapping, uint64_t address)
{
    uint16_t machine = ct_binary_machine(mapping->binary);
    if (machine == EM_ARM) {
        const struct ct_symbol *symbol = ct_mapping_symbol(mapping, address, NULL);
        return !symbol ? CT_ISA_OTHER : symbol->is_thumb ? CT_ISA_T32 : CT_ISA_A32;
    }
    return machine == EM_AARCH64 ? CT_ISA_A64
           : machine == EM_RISCV ? ct_binary_riscv_isa(mapping->binary)
                                 : CT_ISA_OTHER;
}

/* The kernel may have made a branch of this instruction, or a NOP of a branch. The stack shows which: a run
 * passes it, or a hop leaves from it. */
static void take_patched_form(const struct ct_mapping *mapping, uint64_t address, bool branches,
                              struct ct_instruction *instruction)
{
    uint64_t distance;
    const struct ct_patch_site *site =
        mapping->is_kernel ? ct_next_patch_site(mapping, address, &distance) : NULL;
    for (size_t form = 0; site && !distance && form < 2; form++) {
        struct ct_instruction other;
        ct_instruction_decode(CT_ISA_A64, (const uint8_t *)&site->words[form], sizeof *site->words, address,
                              &other);
        if (!!(other.flags & CT_IS_BRANCH) == branches && !!(instruction->flags & CT_IS_BRANCH) != branches)
            *instruction = other;
    }
}

static bool decode_branch(const struct ct_mapping *mapping, enum ct_isa isa, uint64_t address,
                          struct ct_instruction *instruction)
{
    size_t available;
    const uint8_t *code = ct_mapping_code(mapping, address, &available);
    if (!code || !ct_instruction_decode(isa, code, available, address, instruction))
        return false;
    take_patched_form(mapping, address, true, instruction);
    return true;
}

enum verdict { RAN, NOTHING_RAN, IMPOSSIBLE };

/* Walks from the hop's start to its source, where RUN ends. An exception's source is the address that it
 * returns to, which has not run unless it is the system call itself. */
static enum verdict walk_run(const struct ct_mapping *mapping, const struct hop *hop,
                             struct ct_run_count *run)
{
    if (hop->start < mapping->start || hop->from - hop->start > LONGEST_RUN)
        return IMPOSSIBLE;
    if (run->isa == CT_ISA_OTHER)
        return RAN;
    size_t available, span = hop->from - hop->start, at = 0, previous = 0;
    const uint8_t *code = ct_mapping_code(mapping, hop->start, &available);
    struct ct_instruction instruction;
    bool passed_branch = false;
    for (uint64_t in_if_then = 0;; previous = at, at += instruction.size) {
        if (!code || at > span ||
            !ct_instruction_decode(run->isa, code + at, available - at, hop->start + at, &instruction))
            return IMPOSSIBLE;
        if (at == span)
            break;
        if (instruction.flags & CT_IS_BRANCH)
            take_patched_form(mapping, hop->start + at, false, &instruction);
        passed_branch = instruction.flags & CT_IS_BRANCH;
        if (passed_branch && !(instruction.flags & CT_IS_CONDITIONAL) && !in_if_then)
            return IMPOSSIBLE;
        in_if_then = instruction.class == CT_IF_THEN ? instruction.target : in_if_then - (in_if_then > 0);
    }
    bool is_call = instruction.class == CT_SUPERVISOR_CALL || instruction.class == CT_OTHER_CALL;
    if (!enters_exception(hop->type) || (is_call && hop->type != CT_PERF_BR_IRQ))
        return RAN;
    run->last = hop->start + previous;
    run->ends_untaken = passed_branch;
    return span ? RAN : NOTHING_RAN;
}

/* The flags of the branch that a hop took, or 0 if it was none. Injected files give exceptions no type, so
 * the code decides. */
static uint8_t branch_flags(const struct ct_mapping *mapping, enum ct_isa isa, const struct hop *hop)
{
    if (!hop->to || !flags_of_type(hop->type))
        return 0;
    if (isa == CT_ISA_OTHER)
        return flags_of_type(hop->type);
    struct ct_instruction branch;
    if (!decode_branch(mapping, isa, hop->from, &branch) || !(branch.flags & CT_IS_BRANCH) ||
        (branch.flags & CT_IS_EXCEPTION_RETURN))
        return 0;
    return (branch.flags & CT_IS_INDIRECT) || branch.target == hop->to ? branch.flags : 0;
}

static bool note_missing(struct stacks *stacks, struct ct_binary *binary)
{
    struct ct_names *missing = &stacks->losses->missing;
    size_t known = missing->table.count;
    if (!ct_names_add(missing, binary->path, strlen(binary->path)))
        return false;
    if (missing->table.count > known)
        ct_binary_report_missing(binary, &stacks->trace->notices);
    return true;
}

static bool pass_on_hop(struct stacks *stacks, const struct hop *hop, uint64_t count, struct ct_error *error)
{
    const struct ct_tally_sink *sink = stacks->sink;
    const struct ct_mapping *mapping = ct_space_find(hop->space, hop->from);
    bool is_found = mapping && ct_binary_status(mapping->binary) == CT_BINARY_FOUND;
    if (mapping && !is_found && !note_missing(stacks, mapping->binary))
        return ct_fail_memory(error);
    enum ct_isa isa = is_found ? isa_at(mapping, hop->from) : CT_ISA_OTHER;

    struct ct_run_count run = {mapping, hop->start, hop->from, count, (uint8_t)isa, false, 0};
    enum verdict verdict = hop->start == NO_RUN ? NOTHING_RAN : is_found ? walk_run(mapping, hop, &run) : RAN;
    if (verdict == IMPOSSIBLE)
        stacks->losses->totals.rejected_runs += count;
    if (verdict == RAN && !sink->run(sink->context, &run, error))
        return false;
    struct ct_edge_count edge = {mapping, ct_space_find(hop->space, hop->to), hop->from, hop->to,
                                 count,   branch_flags(mapping, isa, hop),    0};
    return !edge.flags || sink->edge(sink->context, &edge, error);
}

static bool pass_on(struct stacks *stacks, struct ct_error *error)
{
    for (size_t i = 0; i < stacks->hops.count; i++) {
        const struct counted_hop *counted = ct_table_at(&stacks->hops, i);
        if (!pass_on_hop(stacks, &counted->hop, counted->count, error))
            return false;
    }
    ct_table_clear(&stacks->hops);
    return true;
}

/* Some Intel cores record the newest branch twice. x86 code is not decoded, so nothing tells that from one
 * more turn of a loop. */
static bool repeats_newest(const struct ct_capture *capture, const struct ct_sample *sample)
{
    const struct ct_branch_entry *entries = sample->branches;
    return (capture->machine == EM_X86_64 || capture->machine == EM_386) && sample->branch_count > 1 &&
           entries[0].from == entries[1].from && entries[0].to == entries[1].to;
}

static bool count_stack(struct stacks *stacks, const struct ct_sample *sample, uint64_t moment,
                        struct ct_error *error)
{
    struct ct_thread_view *thread = &stacks->thread;
    if (!thread->space || thread->pid != sample->pid || thread->tid != sample->tid ||
        moment < thread->since || moment >= thread->until)
        *thread = ct_machine_thread(stacks->trace->machine, sample->pid, sample->tid, moment);
    stacks->losses->totals.stacks++;
    uint64_t start = NO_RUN;
    for (size_t i = sample->branch_count, newest = repeats_newest(stacks->trace->capture, sample);
         i-- > newest;) {
        const struct ct_branch_entry *entry = &sample->branches[i];
        if (entry->flags & CT_PERF_ENTRY_NOT_TAKEN)
            continue;
        uint64_t type = entry->flags & CT_PERF_ENTRY_ABORT ? CT_PERF_BR_SERROR : ct_branch_entry_type(entry);
        struct hop hop = {thread->space, start, entry->from, entry->to, type};
        start = entry->to;
        /* A zero stands for an address that the recording could not or may not show. */
        if (!entry->from)
            continue;
        struct counted_hop *counted = ct_table_add(&stacks->hops, &hop, NULL);
        if (!counted)
            return ct_fail_memory(error);
        counted->count++;
    }
    return stacks->hops.count < MOST_HOPS || pass_on(stacks, error);
}

static bool count_round(struct stacks *stacks, const struct ct_tally_options *options, struct ct_error *error)
{
    const struct ct_capture *capture = stacks->trace->capture;
    stacks->thread.space = NULL;
    struct ct_records *records = ct_records_open(capture, CT_RECORDS_IN_FILE_ORDER, error);
    if (!records)
        return false;
    for (const struct ct_record *record; (record = ct_records_next(records, error));) {
        struct ct_sample sample;
        if (!ct_record_sample(record, &sample) || !sample.branch_count ||
            !stacks->chosen[sample.event - capture->events.items])
            continue;
        if (ct_stacks_are_filtered(&sample.event->attr)) {
            stacks->filtered++;
            continue;
        }
        bool is_ours = !options->shard_count || stacks->seen % options->shard_count == options->shard;
        stacks->seen++;
        if (is_ours && !count_stack(stacks, &sample, record->moment, error))
            break;
    }
    ct_records_close(records);
    return error->status == CT_OK && pass_on(stacks, error);
}

static bool count_records(struct stacks *stacks, const struct ct_tally_options *options,
                          struct ct_error *error)
{
    const struct ct_capture *capture = stacks->trace->capture;
    if (capture->round)
        return ct_fail(error, CT_ERROR_USAGE, "a pipe can be read only once; save it as a file");
    stacks->chosen = calloc(capture->events.count, sizeof *stacks->chosen);
    if (!stacks->chosen)
        return ct_fail_memory(error);
    if (!ct_choose_stack_event(capture, stacks->trace->options.stack_event, stacks->chosen,
                               &stacks->trace->notices, error))
        return false;
    for (bool more = true; more;)
        if (!count_round(stacks, options, error) || !ct_trace_advance(stacks->trace, &more, error))
            return false;
    return true;
}

bool ct_tally_stacks(struct ct_trace *trace, const struct ct_tally_options *options,
                     const struct ct_tally_sink *sink, struct ct_counts *losses, struct ct_error *error)
{
    struct stacks stacks = {trace, sink, losses, .hops = CT_TABLE(struct hop, struct counted_hop)};
    bool done = !ct_has_branch_stacks(trace->capture) || count_records(&stacks, options, error);
    ct_table_clear(&stacks.hops);
    free(stacks.chosen);
    if (!done)
        return false;
    if (!stacks.seen && stacks.filtered)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "the branch stacks in %s hold only some kinds of branch, so what ran between them is "
                       "unknown; record with -j any",
                       trace->capture->path);
    if (!stacks.seen)
        return ct_fail(error, CT_ERROR_EMPTY,
                       "%s holds neither CoreSight trace nor branch stacks; record with -e cs_etm//u, or "
                       "with -j any",
                       trace->capture->path);
    if (stacks.filtered)
        ct_notice(&trace->notices, CT_NOTICE_REMARK,
                  "%" PRIu64 " branch stacks hold only some kinds of branch and were not counted",
                  stacks.filtered);
    return true;
}
