/* Reading straight-line code up to the next instruction that the trace marks, a waypoint. */
#ifndef CT_FLOW_SCAN_H
#define CT_FLOW_SCAN_H

#include "flow/place.h"
#include "isa/instruction.h"

enum ct_scan_rules {
    CT_BARRIERS_ARE_WAYPOINTS = 1 << 0,
    CT_WAITS_ARE_WAYPOINTS = 1 << 1,
    CT_UNDEFINED_RUNS = 1 << 2, /* pass undefined opcodes, which cannot really have run */
};

/* It has no padding, so it can be part of a key. */
struct ct_location {
    const struct ct_space *space;
    uint64_t address;
    uint32_t isa, rules;
};

/* With bit 0 set for T32, as trace packets hold it. */
static inline uint64_t ct_packet_address(const struct ct_location *at)
{
    return at->address | (at->isa == CT_ISA_T32);
}

enum ct_scan_end {
    CT_AT_WAYPOINT, /* which is the range's last instruction */
    CT_AT_LIMIT,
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

/* Also stops after MAX_INSTRUCTIONS, and once it has covered MAX_SIZE bytes. */
void ct_scan(const struct ct_location *from, uint64_t max_size, unsigned max_instructions,
             struct ct_scan *scan);

/* False if its bytes cannot be read. */
bool ct_instruction_at(const struct ct_space *space, enum ct_isa isa, uint64_t address,
                       struct ct_instruction *instruction);

#endif
