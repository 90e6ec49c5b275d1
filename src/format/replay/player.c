#include "format/replay/player.h"

#include "analysis/source/functions.h"
#include "image/layout.h"

static uint64_t position_of(const struct ct_player *player, uint32_t thread)
{
    uint64_t point = ct_tape_next(player->tape, thread, player->points[thread]);
    return point != CT_NO_POINT ? point : ct_tape_previous(player->tape, thread, player->points[thread]);
}

static bool is_interruption(uint32_t flags)
{
    return flags & CT_FLAG_CALL && flags & CT_FLAG_INTERRUPT;
}

static bool is_resumption(uint32_t flags)
{
    return flags == CT_FLAGS_EXCEPTION_RETURN || flags == CT_FLAGS_SYSTEM_RETURN;
}

/* Of the branch that led to POINT, if that was an exception or a return from one. */
static uint32_t arrival_at(const struct ct_tape *tape, uint64_t point)
{
    const struct ct_take *take = ct_tape_take(tape, point);
    return take->first == point ? take->arrival : 0;
}

/* The first point from FIRST up to END that an exception returns to, or else END. */
static uint64_t find_resumption(const struct ct_tape *tape, uint32_t thread, uint64_t first, uint64_t end)
{
    for (const struct ct_take *take = ct_tape_take(tape, first);
         take < tape->takes.items + tape->takes.count && take->first < end; take++)
        if (take->first >= first && take->thread == thread && is_resumption(take->arrival))
            return take->first;
    return end;
}

static bool has_breakpoint(const struct ct_player *player, uint64_t address)
{
    CT_EACH (breakpoint, player->breakpoints)
        if (*breakpoint == address)
            return true;
    return false;
}

bool ct_player_run(struct ct_player *player, bool backwards)
{
    struct ct_tape *tape = player->tape;
    uint64_t *points = player->points, least = UINT64_MAX, most = 0;
    for (size_t i = 0; i < tape->threads.count; i++) {
        least = CT_MIN(least, points[i]);
        most = CT_MAX(most, points[i]);
    }
    uint64_t found = ct_tape_find(
        tape,
        (struct ct_tape_search){backwards ? 0 : least, backwards ? most : tape->instructions, backwards,
                                CT_ANY_THREAD, player->breakpoints.items, player->breakpoints.count, points});
    /* This is how gdb finishes a handler. */
    uint64_t resumption = !backwards && has_breakpoint(player, player->interruption)
                              ? find_resumption(tape, player->thread, points[player->thread] + 1, found)
                              : found;
    uint64_t stop = resumption != CT_NO_POINT ? resumption : backwards ? 0 : tape->instructions - 1;
    for (size_t i = 0; i < tape->threads.count; i++)
        points[i] = backwards ? CT_MIN(points[i], stop) : CT_MAX(points[i], stop);
    player->move = backwards ? CT_RAN_BACK : resumption == found ? CT_RAN : CT_RAN_TO_RESUMPTION;
    player->thread = ct_tape_take(tape, stop)->thread;
    return resumption != CT_NO_POINT;
}

static bool find_section(const struct ct_mapping *mapping, uint64_t address, struct ct_section *section)
{
    const struct ct_file *file = &ct_binary_located(mapping->binary)->file;
    for (*section = (struct ct_section){0}; ct_file_is_elf(file) && ct_file_next_section(file, section);)
        if (section->header.sh_flags & SHF_ALLOC && section->header.sh_type != SHT_NOBITS &&
            ct_mapping_address(mapping, address) - section->header.sh_addr < section->header.sh_size)
            return true;
    return false;
}

static bool is_in_plt(const struct ct_region *region, uint32_t offset)
{
    struct ct_section section;
    return region && find_section(&region->mapping, region->mapping.start + offset, &section) &&
           (strcmp(section.name, ".plt") == 0 || strcmp(section.name, ".iplt") == 0);
}

/* Where a call that has got to POINT arrives: after the PLT, and after the resolver if it binds lazily. */
static uint64_t pass_plt(struct ct_tape *tape, uint32_t thread, uint64_t point)
{
    for (unsigned jumps = 0; point != CT_NO_POINT;) {
        struct ct_branch instruction = ct_tape_instruction(tape, point);
        bool is_stub = is_in_plt(instruction.source_region, instruction.source_offset);
        /* The resolver is two jumps away, and its own jump is the third. */
        if (!is_stub && jumps != 2)
            break;
        uint64_t after = ct_return_address(&instruction);
        point = instruction.flags & CT_FLAG_CALL
                    ? ct_tape_find(tape, (struct ct_tape_search){point, tape->instructions, false, thread,
                                                                 &after, 1, NULL})
                    : ct_tape_next(tape, thread, point + 1);
        /* T32's way into a stub only changes the instruction set. */
        jumps += ct_flags_are_taken(instruction.flags) && !(instruction.flags & CT_FLAG_CALL) &&
                 (is_stub ? instruction.source_size == 4 : instruction.flags & CT_FLAG_RETURN);
    }
    return point;
}

/* Where the code goes on that a handler at POINT interrupted; POINT if it never does. A trap may be passed.
 */
static uint64_t pass_handler(struct ct_tape *tape, uint32_t thread, uint64_t point)
{
    const struct ct_call *entry = ct_tape_take(tape, point)->stack;
    for (uint64_t at = point;
         entry && (at = find_resumption(tape, thread, at + 1, CT_NO_POINT)) != CT_NO_POINT;)
        if (ct_tape_instruction(tape, at).source - ct_return_address(&entry->branch) <= 4)
            return at;
    return point;
}

/* Ends a step from FROM at TO, or at a breakpoint that the thread meets between them. */
static bool end_step(struct ct_player *player, uint32_t thread, uint64_t from, uint64_t to, bool backwards)
{
    player->thread = thread;
    if (to == CT_NO_POINT)
        return false;
    uint64_t found = ct_tape_find(
        player->tape, (struct ct_tape_search){CT_MIN(from, to) + 1, CT_MAX(from, to), backwards, thread,
                                              player->breakpoints.items, player->breakpoints.count, NULL});
    player->points[thread] = found != CT_NO_POINT ? found : to;
    player->move = backwards ? CT_STEPPED_BACK : CT_STEPPED;
    return true;
}

static bool has_dwarf(struct ct_tape *tape, uint64_t point)
{
    return point != CT_NO_POINT &&
           ct_binary_debug_path(ct_tape_instruction(tape, point).source_region->mapping.binary);
}

/* The thread's next point after POINT, but for any interrupts. */
static uint64_t next_uninterrupted(struct ct_tape *tape, uint32_t thread, uint64_t point)
{
    point = ct_tape_next(tape, thread, point + 1);
    return is_interruption(arrival_at(tape, point)) ? pass_handler(tape, thread, point) : point;
}

/* With a range, gdb is stepping by lines, which is to pass over interrupts and the way into a library. */
bool ct_player_step(struct ct_player *player, uint32_t thread, uint64_t start, uint64_t size)
{
    struct ct_tape *tape = player->tape;
    uint64_t from = position_of(player, thread), to = from;
    if (player->move == CT_RAN_TO_RESUMPTION && thread == player->thread)
        return end_step(player, thread, from, from, false);
    if (!size) {
        to = ct_tape_next(tape, thread, from + 1);
        /* gdb leaves a breakpoint with no range, even for a step by lines. */
        uint64_t callee = player->move <= CT_RAN_BACK ? pass_plt(tape, thread, to) : to;
        return end_step(player, thread, from, callee != to && has_dwarf(tape, callee) ? callee : to, false);
    }
    for (uint64_t next; (next = next_uninterrupted(tape, thread, to)) != CT_NO_POINT;) {
        uint64_t address = ct_tape_instruction(tape, to = next).source;
        if (address - start >= size || has_breakpoint(player, address)) {
            next = pass_plt(tape, thread, to);
            return end_step(player, thread, from, next != CT_NO_POINT ? next : to, false);
        }
    }
    end_step(player, thread, from, to, false);
    return false;
}

/* gdb gets back to a call by running to the start of the function, and one step more. Nor can it step back by
 * lines out of the PLT. */
bool ct_player_step_back(struct ct_player *player, uint32_t thread)
{
    struct ct_tape *tape = player->tape;
    uint64_t from = position_of(player, thread), to = ct_tape_previous(tape, thread, from);

    struct ct_stack stack = ct_tape_stack(tape, from);
    const struct ct_branch *call = ct_stack_pop(&stack);
    if (to == CT_NO_POINT || !call)
        return end_step(player, thread, from, to, true);
    bool has_run = player->move == CT_RAN_BACK;
    if (is_resumption(arrival_at(tape, from))
            ? has_run
            : ct_tape_instruction(tape, to).flags & CT_FLAG_MAY_BE_JUMP &&
                  is_in_plt(call->target_region, call->target_offset) && (has_run || has_dwarf(tape, from))) {
        uint64_t called =
            ct_tape_find(tape, (struct ct_tape_search){0, from, true, thread, &call->source, 1, NULL});
        if (called != CT_NO_POINT && pass_plt(tape, thread, next_uninterrupted(tape, thread, called)) == from)
            to = called;
    }
    return end_step(player, thread, from, to, true);
}

/* A step back into a handler must look like one into a function, for gdb to pass over it. */
bool ct_player_view(struct ct_player *player, uint32_t thread)
{
    uint64_t point = position_of(player, thread);
    bool has_stopped = thread == player->thread;
    bool hides = has_stopped && player->move == CT_STEPPED_BACK &&
                 is_resumption(arrival_at(player->tape, ct_tape_next(player->tape, thread, point + 1)));
    struct ct_branch instruction = ct_tape_instruction(player->tape, point);
    player->is_thumb = instruction.isa == CT_ISA_T32;
    player->frames.count = 0;
    bool done = CT_PUSH(
        player->frames,
        (struct ct_played_frame){instruction.source, has_stopped && player->move == CT_RAN_TO_RESUMPTION});
    struct ct_stack stack = ct_tape_stack(player->tape, point);
    for (const struct ct_branch *call; done && (call = ct_stack_pop(&stack)); hides = false)
        done = CT_PUSH(player->frames, (struct ct_played_frame){ct_return_address(call),
                                                                !hides && is_interruption(call->flags)});
    return done && !stack.failed;
}

/* A file has only the first values of what can be written, but for code that is copied to memory. */
struct ct_cursor ct_player_memory(const struct ct_player *player, uint64_t address)
{
    struct ct_mapping mapping;
    struct ct_section section;
    size_t size = 0;
    const uint8_t *bytes =
        ct_tape_mapping(player->tape, address, &mapping) ? ct_mapping_code(&mapping, address, &size) : NULL;
    if (bytes && find_section(&mapping, address, &section)) {
        uint64_t own = ct_mapping_address(&mapping, address),
                 end = section.header.sh_addr + section.header.sh_size;
        if (section.header.sh_flags & SHF_WRITE) {
            const struct ct_symbol *symbol = ct_function_at(mapping.binary, own).symbol;
            end = symbol && symbol->is_function ? symbol->end : own;
        }
        size = (size_t)CT_MIN(size, end - own);
    }
    return ct_cursor_over(bytes, bytes ? size : 0);
}
