#include "flow/scan.h"

#include "base/cursor.h"
#include "image/patch_sites.h"

static bool decode_at(const struct ct_mapping *mapping, enum ct_isa isa, uint64_t address,
                      struct ct_instruction *instruction)
{
    size_t available = 0;
    const uint8_t *code = mapping ? ct_mapping_code(mapping, address, &available) : NULL;
    return code && ct_instruction_decode(isa, code, available, address, instruction);
}

bool ct_instruction_at(const struct ct_space *space, enum ct_isa isa, uint64_t address,
                       struct ct_instruction *instruction)
{
    return decode_at(ct_space_find(space, address), isa, address, instruction);
}

uint64_t ct_step_instructions(const struct ct_mapping *mapping, enum ct_isa isa, uint64_t *address,
                              uint64_t end)
{
    uint64_t count = 0, left = end - *address, size = ct_fixed_size(isa);
    if (size) {
        count = (left + size - 1) / size;
        *address += size * count;
        return count;
    }
    struct ct_instruction instruction;
    for (uint64_t start = *address; *address - start < left; count++)
        *address += decode_at(mapping, isa, *address, &instruction) ? instruction.size : 2;
    return count;
}

/* Execution can resume in the middle of an IT block, and T32 cannot be read backwards, so this only says that
 * a halfword before ADDRESS looks like an IT that covers it. */
static bool may_follow_if_then(const struct ct_mapping *mapping, uint64_t address)
{
    for (uint64_t distance = 2; distance <= 14; distance += 2) {
        struct ct_instruction earlier;
        uint64_t at = address - distance + 2;
        size_t available;
        const uint8_t *code = ct_mapping_code(mapping, at - 2, &available);
        if (code && available >= 2 && code[1] == 0xbf && decode_at(mapping, CT_ISA_T32, at - 2, &earlier) &&
            earlier.class == CT_IF_THEN &&
            ct_step_instructions(mapping, CT_ISA_T32, &at, address) < earlier.target && at == address)
            return true;
    }
    return false;
}

bool ct_has_condition(const struct ct_mapping *mapping, enum ct_isa isa, uint64_t address)
{
    size_t available;
    const uint8_t *code = ct_mapping_code(mapping, address, &available);
    struct ct_instruction instruction;
    if (!code || !ct_instruction_decode(isa, code, available, address, &instruction))
        return false;
    return isa == CT_ISA_A32 ? code[3] < 0xe0
                             : instruction.flags & CT_IS_CONDITIONAL || may_follow_if_then(mapping, address);
}

bool ct_is_waypoint(const struct ct_instruction *instruction, unsigned rules)
{
    return instruction->flags & CT_IS_BRANCH ||
           (instruction->class == CT_BARRIER && rules & CT_BARRIERS_ARE_WAYPOINTS) ||
           (instruction->class == CT_MEMORY_BARRIER && rules & CT_MEMORY_BARRIERS_ARE_WAYPOINTS) ||
           (instruction->class == CT_WAIT && rules & CT_WAITS_ARE_WAYPOINTS);
}

static void describe_waypoint(struct ct_scan *scan, const struct ct_location *from,
                              const struct ct_instruction *waypoint, bool in_if_then)
{
    struct ct_range *range = &scan->range;
    range->flags = waypoint->flags;
    if (in_if_then && waypoint->flags & CT_IS_BRANCH)
        range->flags |= CT_IS_CONDITIONAL;
    scan->target = waypoint->target;
    scan->target_isa = waypoint->target_isa;
    /* Some trace units give a branch to the next instruction an N. */
    scan->may_be_skipped = (range->flags & (CT_IS_BRANCH | CT_IS_CONDITIONAL)) != CT_IS_BRANCH ||
                           waypoint->target == ct_range_end(range) ||
                           (from->isa == CT_ISA_T32 && range->instructions <= 4 &&
                            may_follow_if_then(from->mapping, ct_range_last(range)));
}

/* How many of the first ROOM instructions pass the quick test. It leaves the last to be looked at closely. */
static size_t count_plain(const uint8_t *code, size_t room)
{
    size_t count = 0;
    while (count + 1 < room && ct_a64_is_plain((uint32_t)ct_load(code + 4 * count, 4)))
        count++;
    return count;
}

/* As ct_mapping_code, but up to the next patch site, and NULL at one whose form is not known. */
static const uint8_t *known_code(const struct ct_mapping *mapping, uint64_t address, size_t *available)
{
    const uint8_t *code = ct_mapping_code(mapping, address, available);
    uint64_t distance;
    const struct ct_patch_site *site =
        mapping->is_kernel ? ct_next_patch_site(mapping, address, &distance) : NULL;
    if (site)
        *available = (size_t)CT_MIN(*available, distance                        ? distance
                                                : site->form == CT_FORM_UNKNOWN ? 0U
                                                                                : 4U);
    return *available ? code : NULL;
}

void ct_scan(const struct ct_location *from, uint64_t max_size, unsigned max_instructions,
             struct ct_scan *scan)
{
    const uint8_t *code = NULL;
    size_t available = 0, size = 0, count = 0, last_size = 0;
    uint64_t if_then_left = 0;
    struct ct_instruction instruction = {0};
    enum ct_scan_end end = CT_AT_LIMIT;
    max_size = CT_MIN(max_size, from->mapping->end - from->address);
    while (end == CT_AT_LIMIT && size < max_size && count < max_instructions) {
        if (!available)
            code = known_code(from->mapping, from->address + size, &available);
        size_t room = CT_MIN(CT_MIN(available, max_size - size) / 4, max_instructions - count);
        size_t passed = from->isa == CT_ISA_A64 ? count_plain(code, room) : 0, bytes = 4 * passed;
        if (!code || !ct_instruction_decode(from->isa, code + bytes, available - bytes,
                                            from->address + size + bytes, &instruction))
            end = CT_AT_NO_CODE;
        else if (instruction.class == CT_UNDEFINED && !if_then_left &&
                 !(from->rules & CT_ATOM_PER_INSTRUCTION))
            end = CT_AT_UNDEFINED;
        else if (ct_is_waypoint(&instruction, from->rules))
            end = CT_AT_WAYPOINT;
        else
            if_then_left =
                instruction.class == CT_IF_THEN ? instruction.target : if_then_left - !!if_then_left;
        last_size = passed ? 4 : last_size;
        if (end == CT_AT_LIMIT || end == CT_AT_WAYPOINT) {
            last_size = instruction.size;
            bytes += last_size;
            passed++;
        }
        code = code ? code + bytes : NULL;
        available -= bytes;
        size += bytes;
        count += passed;
    }
    *scan = (struct ct_scan){.range = {from->address, (uint16_t)size, (uint16_t)count, (uint8_t)last_size,
                                       (uint8_t)from->isa, 0, false},
                             .end = (uint8_t)end};
    if (end == CT_AT_WAYPOINT)
        describe_waypoint(scan, from, &instruction, if_then_left);
}
