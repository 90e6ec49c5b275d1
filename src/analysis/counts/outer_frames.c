#include "analysis/counts/outer_frames.h"

#include "analysis/source/functions.h"

bool ct_window_add_place(struct ct_waiting_window *window, struct ct_code_point point)
{
    return CT_PUSH(window->places,
                   point.region ? (struct ct_own_place){point.region->mapping.binary, ct_own_address(point)}
                                : (struct ct_own_place){0});
}

static struct ct_own_place place_of(const struct ct_space *space, uint64_t address)
{
    const struct ct_mapping *mapping = ct_space_find(space, address);
    if (!mapping || ct_binary_status(mapping->binary) != CT_BINARY_FOUND)
        return (struct ct_own_place){0};
    return (struct ct_own_place){mapping->binary, ct_mapping_address(mapping, address)};
}

static bool in_one_function(struct ct_own_place a, struct ct_own_place b)
{
    return a.binary && a.binary == b.binary &&
           ct_function_at(a.binary, a.address).entry == ct_function_at(b.binary, b.address).entry;
}

/* The thread's stack as it was at the sample. False if its trace does not lead there. */
static bool find_sampled_stack(const struct ct_followed_thread *thread, const struct ct_sample *sample,
                               const struct ct_call **stack)
{
    /* Trace of the kernel goes on through the interrupt that takes the sample. */
    for (const struct ct_call *call = thread->stack; call; call = call->caller) {
        if (call->branch.flags & CT_FLAG_INTERRUPT && ct_return_address(&call->branch) == sample->ip) {
            *stack = call->caller;
            return true;
        }
    }
    *stack = thread->stack;
    return (thread->stopped && thread->resume_address == sample->ip) ||
           in_one_function(place_of(sample->space, thread->last.source), place_of(sample->space, sample->ip));
}

/* Steps over the markers, which are no addresses. */
static const uint64_t *next_address(const uint64_t *entry, const uint64_t *end)
{
    while (entry < end && *entry >= CT_PERF_CONTEXT_MAX)
        entry++;
    return entry;
}

bool ct_window_add_chain(struct ct_waiting_window *window, const struct ct_followed_thread *thread,
                         const struct ct_sample *sample)
{
    const struct ct_call *stack;
    if (!window->places.count || !sample->callchain_count || !find_sampled_stack(thread, sample, &stack))
        return true;
    const uint64_t *end = sample->callchain + sample->callchain_count,
                   *entry = next_address(sample->callchain, end);
    if (entry < end && *entry == sample->ip)
        entry = next_address(entry + 1, end);
    for (const struct ct_call *call = stack; call; call = call->caller) {
        if (entry < end && *entry == ct_return_address(&call->branch))
            entry = next_address(entry + 1, end);
        else if (call != stack) /* frame pointers miss the call of a function that has not made its frame */
            return true;
    }
    for (; entry < end; entry = next_address(entry + 1, end))
        if (!CT_PUSH(window->places, place_of(sample->space, *entry)))
            return false;
    return true;
}

/* Finds the call before a return address. A direct one must lead to the function of INSIDE, or else a frame
 * between them is missing, as after a tail call or without a frame pointer. */
static bool find_call(struct ct_own_place returns_to, struct ct_own_place inside, uint64_t *site)
{
    struct ct_binary *binary = returns_to.binary;
    for (unsigned size = 4; binary && binary == inside.binary && size; size -= 2) {
        size_t available;
        struct ct_instruction call;
        *site = returns_to.address - size;
        const uint8_t *code = ct_binary_code(binary, *site, &available);
        if (!code || !ct_instruction_decode(ct_isa_at(binary, *site), code, available, *site, &call) ||
            call.size != size || !(call.flags & CT_IS_CALL))
            continue;
        const struct ct_symbol *target =
            call.flags & CT_IS_INDIRECT ? NULL : ct_binary_symbol(binary, call.target);
        return call.flags & CT_IS_INDIRECT || (target && target->is_plt) ||
               in_one_function((struct ct_own_place){binary, call.target}, inside);
    }
    return false;
}

bool ct_window_count(struct ct_waiting_window *window, struct ct_move_counts *moves,
                     struct ct_context_stack *stack)
{
    const struct ct_own_place *places = window->places.items;
    bool done = true;
    for (size_t i = window->places.count; done && i-- > 1;) {
        uint64_t site = 0;
        bool is_call = find_call(places[i], places[i - 1], &site);
        done = ct_add_outer_frame(moves, stack, is_call ? places[i].binary : NULL, site);
    }
    CT_EACH (move, window->moves)
        done = done && ct_count_move(moves, stack, move);
    free(window->moves.items);
    free(window->places.items);
    *window = (struct ct_waiting_window){0};
    return done;
}
