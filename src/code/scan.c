#include "code/scan.h"

#include "base/cursor.h"
#include "code/instruction.h"
#include "image/machine.h"

static const uint8_t *code_at(const struct ct_space *space, uint64_t address, size_t *available)
{
    const struct ct_mapping *mapping = ct_space_find(space, address);
    const uint8_t *code = mapping ? ct_mapping_code(mapping, address, available) : NULL;
    if (!code)
        *available = 0;
    return code;
}

/* Execution can resume in the middle of an IT block, and T32 cannot be read backwards, so this only says that
 * one of the halfwords near enough before ADDRESS looks like an IT. */
static bool may_follow_if_then(const struct ct_space *space, uint64_t address)
{
    for (uint64_t distance = 2; distance <= 14; distance += 2) {
        size_t available;
        const uint8_t *code = code_at(space, address - distance, &available);
        struct ct_instruction earlier;
        if (ct_instruction_decode(CT_ISA_T32, code, available, 0, &earlier) && earlier.class == CT_IF_THEN)
            return true;
    }
    return false;
}

static bool is_waypoint(const struct ct_instruction *instruction, unsigned rules)
{
    return instruction->flags & CT_IS_BRANCH ||
           (instruction->class == CT_BARRIER && rules & CT_BARRIERS_ARE_WAYPOINTS) ||
           (instruction->class == CT_WAIT && rules & CT_WAITS_ARE_WAYPOINTS);
}

static void end_at_waypoint(struct ct_scan *scan, const struct ct_location *from,
                            const struct ct_instruction *waypoint, bool in_if_then)
{
    struct ct_range *range = &scan->range;
    range->flags = waypoint->flags;
    if (in_if_then && waypoint->flags & CT_IS_BRANCH)
        range->flags |= CT_IS_CONDITIONAL;
    scan->end = CT_AT_WAYPOINT;
    scan->target = waypoint->target;
    scan->target_isa = waypoint->target_isa;
    /* Some trace units give a branch to the next instruction an N. */
    scan->may_be_skipped = (range->flags & (CT_IS_BRANCH | CT_IS_CONDITIONAL)) != CT_IS_BRANCH ||
                           waypoint->target == ct_range_end(range) ||
                           (from->isa == CT_ISA_T32 && range->instructions <= 4 &&
                            may_follow_if_then(from->space, ct_range_last(range)));
}

struct ct_scan ct_scan(const struct ct_location *from, uint64_t max_size, unsigned max_instructions)
{
    struct ct_scan scan = {.range = {.start = from->address, .isa = (uint8_t)from->isa}, .end = CT_AT_LIMIT};
    struct ct_range *range = &scan.range;
    const uint8_t *code = NULL;
    size_t available = 0;
    uint64_t if_then_left = 0;
    while (scan.end == CT_AT_LIMIT && range->size < max_size && range->instructions < max_instructions) {
        uint64_t address = ct_range_end(range);
        if (!available)
            code = code_at(from->space, address, &available);
        if (from->isa == CT_ISA_A64) {
            /* All but the last of the instructions that may be read can be passed by a quick test. */
            uint64_t room =
                CT_MIN(CT_MIN(available, max_size - range->size) / 4, max_instructions - range->instructions);
            size_t plain = 0;
            while (plain + 1 < room && ct_a64_is_plain((uint32_t)ct_load(code + 4 * plain, 4)))
                plain++;
            code = plain ? code + 4 * plain : code;
            available -= 4 * plain;
            address += 4 * plain;
            range->size = (uint16_t)(range->size + 4 * plain);
            range->instructions = (uint16_t)(range->instructions + plain);
            range->last_size = plain ? 4 : range->last_size;
        }
        struct ct_instruction instruction;
        if (!ct_instruction_decode(from->isa, code, available, address, &instruction)) {
            scan.end = CT_AT_NO_CODE;
        } else if (instruction.class == CT_UNDEFINED && !if_then_left && !(from->rules & CT_UNDEFINED_RUNS)) {
            scan.end = CT_AT_UNDEFINED;
        } else {
            code += instruction.size;
            available -= instruction.size;
            range->size = (uint16_t)(range->size + instruction.size);
            range->last_size = instruction.size;
            range->instructions++;
            if (is_waypoint(&instruction, from->rules))
                end_at_waypoint(&scan, from, &instruction, if_then_left);
            if_then_left =
                instruction.class == CT_IF_THEN ? instruction.target : if_then_left - !!if_then_left;
        }
    }
    return scan;
}
