/* From overlapping runs to a count for each instruction, in one sweep over the code. */
#include "analysis/counts/counts.h"
#include "base/search.h"
#include "image/binary.h"
#include "isa/instruction.h"

struct sweep {
    const struct ct_count *start, *starts_end; /* runs by their first instruction */
    const struct ct_count *end, *ends_end;     /* and by their last, which is in `from` */
    unsigned __int128 running;                 /* the sum of those that have started and not ended */
    uint8_t isa;
};

static void open_runs(struct sweep *sweep, uint64_t address)
{
    for (; sweep->start < sweep->starts_end && sweep->start->from <= address; sweep->start++) {
        sweep->running += sweep->start->count;
        sweep->isa = sweep->start->isa;
    }
}

/* Ends the runs whose last instruction is at or before LAST, and returns how many ended in a taken branch. */
static uint64_t close_runs(struct sweep *sweep, uint64_t last)
{
    uint64_t taken = 0;
    for (; sweep->end < sweep->ends_end && sweep->end->from <= last; sweep->end++) {
        sweep->running -= sweep->end->count;
        if (!(sweep->end->flags & CT_IS_SKIPPED))
            taken = ct_saturating_add(taken, sweep->end->count);
    }
    return taken;
}

/* Goes on from the next run's start until no run is left open or the code ends. */
static bool sweep_stretch(struct sweep *sweep, struct ct_binary *binary, ct_instruction_counts *instructions)
{
    uint64_t address = sweep->start->from;
    if (address)
        close_runs(sweep, address - 1);
    open_runs(sweep, address);
    size_t available;
    const uint8_t *code = ct_binary_code(binary, address, &available);
    while (code && available && sweep->running) {
        struct ct_instruction decoded = {.size = 1};
        bool is_opaque = sweep->isa == CT_ISA_OTHER;
        if (!is_opaque && !ct_instruction_decode(sweep->isa, code, available, address, &decoded))
            break;
        uint64_t last_byte = address + decoded.size - 1;
        open_runs(sweep, last_byte);
        uint64_t count = (uint64_t)CT_MIN(sweep->running, UINT64_MAX), taken = close_runs(sweep, last_byte);
        if (!is_opaque && !(decoded.flags & CT_IS_BRANCH))
            taken = 0;
        if (!CT_PUSH(*instructions, (struct ct_instruction_count){address, count, taken, decoded.size,
                                                                  sweep->isa, decoded.flags}))
            return false;
        address += decoded.size;
        code += decoded.size;
        available -= decoded.size;
    }
    return true;
}

bool ct_counts_expand(const struct ct_binary_counts *counts, ct_instruction_counts *instructions,
                      struct ct_error *error)
{
    const struct ct_count_list *runs = &counts->runs;
    if (!runs->count)
        return true;
    struct ct_count_list ends = {0};
    if (!CT_RESERVE(ends, runs->count))
        return ct_fail_memory(error);
    CT_EACH (run, *runs)
        ends.items[ends.count++] = (struct ct_count){run->to, run->from, run->count, run->isa, run->flags};
    bool done = ct_count_list_settle(&ends);
    struct sweep sweep = {runs->items, runs->items + runs->count, ends.items, ends.items + ends.count, 0, 0};
    while (done && sweep.start < sweep.starts_end)
        done = sweep_stretch(&sweep, counts->binary, instructions);
    free(ends.items);
    return done || ct_fail_memory(error);
}

size_t ct_instruction_search(const ct_instruction_counts *instructions, uint64_t address)
{
    size_t size = sizeof *instructions->items;
    return address ? ct_count_up_to(instructions->items, instructions->count, size, address - 1) : 0;
}

uint64_t ct_instruction_count_at(const ct_instruction_counts *instructions, uint64_t address)
{
    size_t index = ct_instruction_search(instructions, address);
    bool ran = index < instructions->count && instructions->items[index].address == address;
    return ran ? instructions->items[index].count : 0;
}

bool ct_any_instruction_ran(const ct_instruction_counts *instructions, uint64_t start, uint64_t end)
{
    size_t index = ct_instruction_search(instructions, start);
    return index < instructions->count && instructions->items[index].address < end;
}
