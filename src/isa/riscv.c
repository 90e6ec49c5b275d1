#include "isa/riscv.h"

enum { ZERO = 0, RA = 1, SP = 2, T0 = 5 };

struct jump {
    unsigned link, base;
    int32_t offset;
};

static unsigned first_register(uint32_t opcode)
{
    return opcode >> 7 & 31;
}

/* Zcmp's returns, which also pop, are 16 bits long and not C.JR or C.JALR. */
static struct jump read_jump(uint32_t opcode)
{
    if ((opcode & 3) == 3)
        return (struct jump){first_register(opcode), opcode >> 15 & 31, (int32_t)opcode >> 20};
    if (opcode >> 13 != 4)
        return (struct jump){ZERO, RA, 0};
    return (struct jump){opcode >> 12 & 1 ? RA : ZERO, first_register(opcode), 0};
}

bool ct_riscv_swaps_links(uint32_t opcode)
{
    struct jump jump = read_jump(opcode);
    return (jump.link == RA && jump.base == T0) || (jump.link == T0 && jump.base == RA);
}

bool ct_riscv_loaded_target(enum ct_isa isa, uint32_t load, uint64_t load_address, uint32_t opcode,
                            uint64_t *target)
{
    enum { AUIPC = 0x17, LUI = 0x37, C_LUI = 0x6001 };
    struct jump jump = read_jump(opcode);
    int64_t value = 0;
    if (jump.base != ZERO && first_register(load) != jump.base)
        return false;
    if (jump.base == ZERO)
        load_address = 0;
    else if ((load & 0x7f) == AUIPC || (load & 0x7f) == LUI)
        value = (int32_t)(load & 0xfffff000);
    else if ((load & 0xe003) == C_LUI && jump.base != SP)
        value = (int64_t)((load >> 2 & 31) << 12) - (int64_t)((load >> 12 & 1) << 17);
    else
        return false;
    *target = (((load & 0x7f) == AUIPC ? load_address : 0) + (uint64_t)(value + jump.offset)) &
              (isa == CT_ISA_RISCV ? ~1ULL : UINT32_MAX - 1);
    return true;
}

/* Setting or clearing the bits of x0 only reads. */
bool ct_riscv_writes_context(uint32_t opcode)
{
    enum { SYSTEM = 0x73, SCONTEXT = 0x5a8, SWAP = 1 };
    unsigned operation = opcode >> 12 & 3, source = opcode >> 15 & 31;
    return (opcode & 0x7f) == SYSTEM && opcode >> 20 == SCONTEXT &&
           (operation == SWAP || (operation && source));
}
