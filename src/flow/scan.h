/* Reading straight-line code up to the next instruction that the trace marks, a waypoint. */
#ifndef CT_FLOW_SCAN_H
#define CT_FLOW_SCAN_H

#include "isa/instruction.h"
#include "machine/machine.h"

enum ct_scan_rules {
    CT_BARRIERS_ARE_WAYPOINTS = 1 << 0,
    CT_WAITS_ARE_WAYPOINTS = 1 << 1,
    CT_MEMORY_BARRIERS_ARE_WAYPOINTS = 1 << 6,
    CT_ATOM_PER_INSTRUCTION = 1 << 7, /* even for an undefined one; a scan still goes on to a branch */
};

struct ct_location {
    const struct ct_mapping *mapping; /* that holds the address; a scan stops at its end */
    uint64_t address;
    uint32_t isa, rules;
};

enum ct_scan_end {
    CT_AT_WAYPOINT, /* which is the range's last instruction */
    CT_AT_LIMIT,    /* of the scan, or of the mapping */
    CT_AT_NO_CODE,
    CT_AT_UNDEFINED,
};

struct ct_scan {
    struct ct_range range; /* may be empty */
    uint64_t target;       /* of a direct branch */
    uint8_t target_isa;
    uint8_t end;
    bool may_be_skipped; /* the waypoint can have an N atom */
};

enum { CT_SCAN_MAX_INSTRUCTIONS = UINT16_MAX / 4 };

bool ct_is_waypoint(const struct ct_instruction *instruction, unsigned rules);

/* Also stops after MAX_INSTRUCTIONS, and once it has covered MAX_SIZE bytes. */
void ct_scan(const struct ct_location *from, uint64_t max_size, unsigned max_instructions,
             struct ct_scan *scan);

/* Steps *ADDRESS over the instructions that start before END, and returns how many there are. Bytes that
 * cannot be read count as the shortest instructions. */
uint64_t ct_step_instructions(const struct ct_mapping *mapping, enum ct_isa isa, uint64_t *address,
                              uint64_t end);

/* Whether the AArch32 instruction at ADDRESS has a condition, of its own or from an IT before it. */
bool ct_has_condition(const struct ct_mapping *mapping, enum ct_isa isa, uint64_t address);

/* False if its bytes cannot be read. */
bool ct_instruction_at(const struct ct_space *space, enum ct_isa isa, uint64_t address,
                       struct ct_instruction *instruction);

#endif
