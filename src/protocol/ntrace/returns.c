#include "protocol/ntrace/returns.h"

#include "base/cursor.h"
#include "isa/riscv.h"

static uint32_t opcode_at(const struct ct_region *region, uint32_t offset, unsigned size)
{
    size_t available = 0;
    const uint8_t *code = ct_mapping_code(&region->mapping, region->mapping.start + offset, &available);
    return code && available >= size ? (uint32_t)ct_load(code, size) : 0;
}

static uint32_t last_opcode(const struct ct_path *path)
{
    const struct ct_path_range *range = ct_last_range(path);
    return opcode_at(path->region, ct_path_range_last(range), range->last_size);
}

static void push(struct ct_returns *returns, uint64_t address)
{
    returns->addresses[returns->next++ % CT_MOST_RETURNS] = address;
    returns->count = (uint8_t)CT_MIN(returns->count + 1, CT_MOST_RETURNS);
}

static uint64_t pop(struct ct_returns *returns)
{
    if (!returns->count)
        return 0;
    returns->count--;
    return returns->addresses[--returns->next % CT_MOST_RETURNS];
}

static uint64_t follow_step(struct ct_returns *returns, const struct ct_step *step)
{
    const struct ct_path *path = step->path;
    uint64_t popped = 0;
    for (uint32_t calls = path->inner_calls; calls; calls &= calls - 1)
        push(returns, step->bias + ct_path_range_end(&path->ranges[__builtin_ctz(calls)]));
    if (!ct_is_taken_call(path->last_flags))
        return path->last_flags & CT_IS_RETURN ? pop(returns) : 0;
    if (path->last_flags & CT_IS_INDIRECT && ct_riscv_swaps_links(last_opcode(path)))
        popped = pop(returns);
    push(returns, step->bias + ct_path_range_end(ct_last_range(path)));
    return popped;
}

uint64_t ct_returns_follow(struct ct_returns *returns, const struct ct_step *first, const struct ct_step *end)
{
    uint64_t popped = 0;
    for (const struct ct_step *step = first; step < end; step++)
        popped = follow_step(returns, step);
    return popped;
}

bool ct_returns_agree(const struct ct_returns *a, const struct ct_returns *b)
{
    for (unsigned age = 1; age <= a->count; age++)
        if (a->addresses[(a->next - age) % CT_MOST_RETURNS] !=
            b->addresses[(b->next - age) % CT_MOST_RETURNS])
            return false;
    return a->count == b->count;
}

bool ct_loaded_target(const struct ct_step *step, uint64_t *target)
{
    const struct ct_path *path = step->path;
    const struct ct_path_range *range = ct_last_range(path);
    uint32_t offset = 0;
    unsigned size = range->instructions > 1
                        ? ct_find_instruction(path->region, range, range->instructions - 2U, &offset)
                        : 0;
    return !(range->flags & CT_IS_EXCEPTION_RETURN) &&
           ct_riscv_loaded_target(range->isa, size ? opcode_at(path->region, offset, size) : 0,
                                  step->bias + offset, last_opcode(path), target);
}

int64_t ct_size_to_context_write(const struct ct_log *log, size_t first)
{
    int64_t size = 0;
    for (size_t step = first; step < log->steps.count; step++) {
        const struct ct_path *path = log->steps.items[step].path;
        for (const struct ct_path_range *range = path->ranges; range <= ct_last_range(path); range++) {
            for (uint32_t at = 0; at < range->size;) {
                unsigned length = (opcode_at(path->region, range->start + at, 2) & 3) == 3 ? 4 : 2;
                if (ct_riscv_writes_context(opcode_at(path->region, range->start + at, length)))
                    return size + at + length;
                at += length;
            }
            size += range->size;
        }
    }
    return 0;
}
