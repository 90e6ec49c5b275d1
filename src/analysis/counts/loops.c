/* In a depth-first search, an edge to an instruction that is still being searched closes a loop. A branch
 * that merely goes backwards, as from a cold path, does not. */
#include "analysis/counts/loops.h"

enum state { UNSEEN, OPEN, DONE };

struct visit {
    size_t instruction;
    size_t edge; /* the next to try */
    bool fell_through;
};

struct search {
    const ct_instruction_counts *instructions;
    const struct ct_count_list *edges;
    struct ct_loop *loops;
    uint8_t *states;
    struct visit *stack;
    size_t depth;
};

static void follow(struct search *search, uint64_t address, uint64_t count, bool conditional)
{
    size_t index = ct_instruction_search(search->instructions, address);
    if (count == 0 || index == search->instructions->count ||
        search->instructions->items[index].address != address)
        return;
    if (search->states[index] == OPEN) {
        search->loops[index].repeats += count;
        search->loops[index].tests_at_end |= conditional;
    } else if (search->states[index] == UNSEEN) {
        search->states[index] = OPEN;
        search->stack[search->depth++] =
            (struct visit){index, ct_count_list_search(search->edges, address), false};
    }
}

static void step(struct search *search)
{
    struct visit *visit = &search->stack[search->depth - 1];
    const struct ct_instruction_count *from = &search->instructions->items[visit->instruction];
    bool conditional = from->flags & CT_IS_CONDITIONAL, jumps = !(from->flags & (CT_IS_CALL | CT_IS_RETURN));
    if (!visit->fell_through) {
        visit->fell_through = true;
        bool goes_on = !(from->flags & CT_IS_BRANCH) || conditional;
        uint64_t count = from->flags & CT_IS_CALL ? from->count : goes_on ? from->count - from->taken : 0;
        follow(search, from->address + from->size, count, conditional);
    } else if (jumps && visit->edge < search->edges->count &&
               search->edges->items[visit->edge].from == from->address) {
        const struct ct_count *edge = &search->edges->items[visit->edge++];
        follow(search, edge->to, edge->count, conditional);
    } else {
        search->states[visit->instruction] = DONE;
        search->depth--;
    }
}

struct ct_loop *ct_find_loops(const ct_instruction_counts *instructions, const struct ct_count_list *edges)
{
    struct search search = {
        .instructions = instructions,
        .edges = edges,
        .loops = calloc(instructions->count + 1, sizeof *search.loops),
        .states = calloc(instructions->count + 1, sizeof *search.states),
        .stack = calloc(instructions->count + 1, sizeof *search.stack),
    };
    if (!search.states || !search.stack) {
        free(search.loops);
        search.loops = NULL;
    }
    for (size_t i = 0; search.loops && i < instructions->count; i++) {
        follow(&search, instructions->items[i].address, 1, false);
        while (search.depth > 0)
            step(&search);
    }
    free(search.states);
    free(search.stack);
    return search.loops;
}
