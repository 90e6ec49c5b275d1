#include "analysis/stacks/landing.h"

#include "analysis/source/functions.h"
#include "base/table.h"

static struct ct_landing examine(const struct ct_space *space, uint64_t source, uint64_t target)
{
    struct ct_landing landing = {.space = space, .source = source, .target = target};
    const struct ct_mapping *mapping = ct_space_find(space, target);
    if (!mapping)
        return landing;
    uint64_t own = ct_mapping_address(mapping, target);
    struct ct_function function = ct_function_at(mapping->binary, own);
    const struct ct_symbol *symbol = function.symbol;
    uint64_t offset = own - function.entry, size = (symbol ? symbol->end : function.end) - function.entry;
    if (offset && (!symbol || symbol->is_function) && source - (target - offset) >= size) {
        landing.function = target - offset;
        landing.size = size;
        /* What only the unwind table calls one function may have several entries. */
        landing.from_other_mapping = symbol && (source < mapping->start || source >= mapping->end);
    }
    return landing;
}

size_t ct_frames_abandoned(struct ct_landings *landings, const struct ct_history *history,
                           const struct ct_space *space, uint64_t source, uint64_t target)
{
    struct ct_landing *landing =
        &landings->slots[ct_hash_mix(source << 20, target) % CT_LENGTH(landings->slots)];
    if (landing->source != source || landing->target != target || landing->space != space)
        *landing = examine(space, source, target);
    /* A call that never returns can be its function's last instruction. */
    for (size_t i = landing->size ? history->returns.count : 0; i > 0; i--)
        if (history->returns.items[i - 1] - 1 - landing->function < landing->size)
            return history->returns.count - i + 1;
    /* The function may have been entered before the trace began. Within a binary, split functions look alike.
     */
    return landing->from_other_mapping ? history->returns.count : 0;
}
