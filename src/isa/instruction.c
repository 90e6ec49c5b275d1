#include "isa/instruction.h"

#include "base/cursor.h"

/* Where a direct branch keeps its offset. */
enum offset_form {
    NO_OFFSET,
    A64_IMM26,
    A64_IMM19,
    A64_IMM14,
    A64_IMM9,
    A32_IMM24,
    A32_TO_T32,
    T32_IMM8,
    T32_IMM11,
    T32_COMPARE,
    T32_IMM20,
    T32_IMM24,
    T32_TO_A32,
    T32_LOOP_END,
    T32_LOOP_START,
    RISCV_B,
    RISCV_J,
    RISCV_CB,
    RISCV_CJ,
};

/* The first row that matches wins. Each table ends with one that matches anything. */
struct encoding {
    uint32_t mask, value;
    uint8_t flags, offset, class;
};

enum {
    JUMP = CT_IS_BRANCH,
    TEST = JUMP | CT_IS_CONDITIONAL,
    CALL = JUMP | CT_IS_CALL,
    INDIRECT = JUMP | CT_IS_INDIRECT,
    INDIRECT_CALL = INDIRECT | CT_IS_CALL,
    RETURN = INDIRECT | CT_IS_RETURN,
    ERET = INDIRECT | CT_IS_EXCEPTION_RETURN,
};

#define BRANCH(mask, value, flags, offset)                                                                   \
    {                                                                                                        \
        mask, value, flags, offset, CT_PLAIN                                                                 \
    }
#define OTHER(mask, value, class)                                                                            \
    {                                                                                                        \
        mask, value, 0, NO_OFFSET, class                                                                     \
    }

static const struct encoding a64[] = {
    BRANCH(0xff000000, 0x54000000, TEST, A64_IMM19), /* B.cond, BC.cond */
    BRANCH(0xfc000000, 0x94000000, CALL, A64_IMM26),
    BRANCH(0x7e000000, 0x34000000, TEST, A64_IMM19), /* CBZ, CBNZ */
    BRANCH(0xfc000000, 0x14000000, JUMP, A64_IMM26),
    BRANCH(0x7e000000, 0x36000000, TEST, A64_IMM14), /* TBZ, TBNZ */
    BRANCH(0xfffffc1f, 0xd65f0000, RETURN, NO_OFFSET),
    BRANCH(0xfffffc1f, 0xd61f0000, INDIRECT, NO_OFFSET),
    BRANCH(0xfffffc1f, 0xd63f0000, INDIRECT_CALL, NO_OFFSET),
    BRANCH(0xfffffbe0, 0xd65f0be0, RETURN, NO_OFFSET),        /* RETAA, RETAASPPCR and their B keys */
    BRANCH(0xffc0001f, 0x5500001f, RETURN, NO_OFFSET),        /* RETAASPPC */
    BRANCH(0xfffff800, 0xd71f0800, INDIRECT, NO_OFFSET),      /* BRAA */
    BRANCH(0xfffff81f, 0xd61f081f, INDIRECT, NO_OFFSET),      /* BRAAZ */
    BRANCH(0xfffff800, 0xd73f0800, INDIRECT_CALL, NO_OFFSET), /* BLRAA */
    BRANCH(0xfffff81f, 0xd63f081f, INDIRECT_CALL, NO_OFFSET), /* BLRAAZ */
    BRANCH(0xffffffff, 0xd69f03e0, ERET, NO_OFFSET),
    BRANCH(0xfffffbff, 0xd69f0bff, ERET, NO_OFFSET), /* ERETAA */
    BRANCH(0xfffffbff, 0xd6ff03e0, ERET, NO_OFFSET), /* TEXIT */
    BRANCH(0x7f00c000, 0x74000000, TEST, A64_IMM9),  /* CB<cc> with a register */
    BRANCH(0xff008000, 0x74008000, TEST, A64_IMM9),  /* CBB<cc>, CBH<cc> */
    BRANCH(0x7f004000, 0x75000000, TEST, A64_IMM9),  /* CB<cc> with an immediate */
    OTHER(0xfffff0ff, 0xd50330df, CT_BARRIER),       /* ISB */
    OTHER(0xffffffe0, 0xd5233060, CT_BARRIER),       /* TSTART */
    OTHER(0xffffffdf, 0xd503205f, CT_WAIT),
    OTHER(0xffffffc0, 0xd5031000, CT_WAIT), /* WFET, WFIT */
    OTHER(0xffe0001f, 0xd4000001, CT_SUPERVISOR_CALL),
    OTHER(0xffe0001e, 0xd4000002, CT_OTHER_CALL),
    OTHER(0xffff0000, 0x00000000, CT_UNDEFINED),
    OTHER(0, 0, CT_PLAIN),
};

static const struct encoding a32[] = {
    BRANCH(0xfe000000, 0xfa000000, CALL, A32_TO_T32),
    BRANCH(0xfe500000, 0xf8100000, ERET, NO_OFFSET), /* RFE */
    OTHER(0xfff000f0, 0xf5700060, CT_BARRIER),
    OTHER(0xfff000e0, 0xf5700040, CT_MEMORY_BARRIER),
    OTHER(0xf0000000, 0xf0000000, CT_PLAIN), /* the rest of the unconditional space */
    BRANCH(0x0f000000, 0x0a000000, JUMP, A32_IMM24),
    BRANCH(0x0f000000, 0x0b000000, CALL, A32_IMM24),
    BRANCH(0x0ff000ff, 0x0120001e, RETURN, NO_OFFSET),   /* BX LR */
    BRANCH(0x0ff000f0, 0x01200010, INDIRECT, NO_OFFSET), /* BX */
    BRANCH(0x0ff000f0, 0x01200020, INDIRECT, NO_OFFSET), /* BXJ */
    BRANCH(0x0ff000f0, 0x01200030, INDIRECT_CALL, NO_OFFSET),
    BRANCH(0x0fffffff, 0x0160006e, ERET, NO_OFFSET),
    BRANCH(0x0fffa000, 0x08bd8000, RETURN, NO_OFFSET),   /* POP with PC and without SP */
    BRANCH(0x0e508000, 0x08508000, ERET, NO_OFFSET),     /* LDM with PC^ */
    BRANCH(0x0e108000, 0x08108000, INDIRECT, NO_OFFSET), /* LDM with PC */
    BRANCH(0x0ffff000, 0x049df000, RETURN, NO_OFFSET),   /* LDR PC, [SP], #n */
    BRANCH(0x0e50f000, 0x0410f000, INDIRECT, NO_OFFSET), /* LDR PC with an immediate */
    BRANCH(0x0e50f010, 0x0610f000, INDIRECT, NO_OFFSET), /* LDR PC with a register */
    BRANCH(0x0ff0ffff, 0x01a0f00e, RETURN, NO_OFFSET),   /* MOV PC, LR */
    OTHER(0x0ffffffe, 0x0320f002, CT_WAIT),
    OTHER(0x0fff0fff, 0x0e070f95, CT_BARRIER), /* ISB through CP15 */
    OTHER(0x0fff0fdf, 0x0e070f9a, CT_MEMORY_BARRIER),
    OTHER(0x0f000000, 0x0f000000, CT_SUPERVISOR_CALL),
    OTHER(0x0fd000f0, 0x01400070, CT_OTHER_CALL),
    OTHER(0xfff000f0, 0xe7f000f0, CT_UNDEFINED),
    OTHER(0x0d800000, 0x01000000, CT_PLAIN),             /* comparisons, hints and status registers */
    OTHER(0x0e000090, 0x00000090, CT_PLAIN),             /* multiplies, exclusives and halfword transfers */
    BRANCH(0x0c10f000, 0x0010f000, ERET, NO_OFFSET),     /* data processing into PC that sets flags */
    BRANCH(0x0c00f000, 0x0000f000, INDIRECT, NO_OFFSET), /* and that does not */
    OTHER(0, 0, CT_PLAIN),
};

static const struct encoding t32_narrow[] = {
    OTHER(0xff00, 0xde00, CT_UNDEFINED),
    OTHER(0xff00, 0xdf00, CT_SUPERVISOR_CALL),
    BRANCH(0xf000, 0xd000, TEST, T32_IMM8),
    BRANCH(0xf800, 0xe000, JUMP, T32_IMM11),
    BRANCH(0xf500, 0xb100, TEST, T32_COMPARE),
    BRANCH(0xff80, 0x4780, INDIRECT_CALL, NO_OFFSET),
    BRANCH(0xfff8, 0x4770, RETURN, NO_OFFSET),   /* BX LR */
    BRANCH(0xff80, 0x4700, INDIRECT, NO_OFFSET), /* BX */
    BRANCH(0xff00, 0xbd00, RETURN, NO_OFFSET),   /* POP with PC */
    BRANCH(0xffff, 0x46f7, RETURN, NO_OFFSET),   /* MOV PC, LR */
    BRANCH(0xfd87, 0x4487, INDIRECT, NO_OFFSET), /* MOV or ADD into PC */
    OTHER(0xffef, 0xbf20, CT_WAIT),
    OTHER(0xff0f, 0xbf00, CT_PLAIN), /* the other hints */
    OTHER(0xff00, 0xbf00, CT_IF_THEN),
    OTHER(0, 0, CT_PLAIN),
};

/* The first halfword is the high one. */
static const struct encoding t32_wide[] = {
    BRANCH(0xf800d000, 0xf000d000, CALL, T32_IMM24),
    BRANCH(0xf800d000, 0xf0009000, JUMP, T32_IMM24),
    BRANCH(0xf800d001, 0xf000c000, CALL, T32_TO_A32),
    BRANCH(0xfff0d000, 0xf3c08000, INDIRECT, NO_OFFSET), /* BXJ */
    BRANCH(0xfff0d000, 0xf3d08000, ERET, NO_OFFSET),     /* SUBS PC, LR */
    OTHER(0xfffffff0, 0xf3bf8f60, CT_BARRIER),
    OTHER(0xffffffe0, 0xf3bf8f40, CT_MEMORY_BARRIER),
    OTHER(0xfffffffe, 0xf3af8002, CT_WAIT),
    OTHER(0xffe0f000, 0xf7e08000, CT_OTHER_CALL),
    OTHER(0xfff0f000, 0xf7f0a000, CT_UNDEFINED),
    OTHER(0xfb80d000, 0xf3808000, CT_PLAIN), /* the other control instructions */
    BRANCH(0xf800d000, 0xf0008000, TEST, T32_IMM20),
    BRANCH(0xffcff001, 0xf00fc001, TEST, T32_LOOP_END),   /* LE, LETP */
    BRANCH(0xfff0f001, 0xf040c001, TEST, T32_LOOP_START), /* WLS */
    BRANCH(0xffc0f001, 0xf000c001, TEST, T32_LOOP_START), /* WLSTP */
    BRANCH(0xfff0ffe0, 0xe8d0f000, INDIRECT, NO_OFFSET),  /* TBB, TBH */
    BRANCH(0xffd00000, 0xe8100000, ERET, NO_OFFSET),      /* RFEDB */
    BRANCH(0xffd00000, 0xe9900000, ERET, NO_OFFSET),      /* RFEIA */
    BRANCH(0xffff8000, 0xe8bd8000, RETURN, NO_OFFSET),    /* POP with PC */
    BRANCH(0xfe508000, 0xe8108000, INDIRECT, NO_OFFSET),  /* LDM with PC */
    BRANCH(0xffffff00, 0xf85dfb00, RETURN, NO_OFFSET),    /* LDR PC, [SP], #n */
    BRANCH(0xff70f000, 0xf850f000, INDIRECT, NO_OFFSET),  /* LDR PC */
    OTHER(0xffff0fff, 0xee070f95, CT_BARRIER),
    OTHER(0xffff0fdf, 0xee070f9a, CT_MEMORY_BARRIER),
    OTHER(0, 0, CT_PLAIN),
};

/* RV64. The link registers are x1 and x5. */
static const struct encoding riscv[] = {
    BRANCH(0x0000007f, 0x00000063, TEST, RISCV_B),
    BRANCH(0x00000dff, 0x000000ef, CALL, RISCV_J),
    BRANCH(0x0000007f, 0x0000006f, JUMP, RISCV_J),
    BRANCH(0x000fffff, 0x000082e7, INDIRECT_CALL | RETURN, NO_OFFSET), /* JALR t0, ra: a coroutine yields */
    BRANCH(0x00007dff, 0x000000e7, INDIRECT_CALL, NO_OFFSET),
    BRANCH(0x000df07f, 0x00008067, RETURN, NO_OFFSET),
    BRANCH(0x0000707f, 0x00000067, INDIRECT, NO_OFFSET),
    BRANCH(0xdfffffff, 0x10200073, ERET, NO_OFFSET), /* SRET, MRET */
    OTHER(0xffffffff, 0x00000073, CT_SUPERVISOR_CALL),
    OTHER(0xffffffff, 0x10500073, CT_WAIT),
    BRANCH(0xc003, 0xc001, TEST, RISCV_CB),
    BRANCH(0xe003, 0xa001, JUMP, RISCV_CJ),
    OTHER(0xefff, 0x8002, CT_PLAIN), /* C.EBREAK */
    BRANCH(0xfdff, 0x8082, RETURN, NO_OFFSET),
    BRANCH(0xf07f, 0x8002, INDIRECT, NO_OFFSET),
    BRANCH(0xf07f, 0x9002, INDIRECT_CALL, NO_OFFSET),
    OTHER(0xffff, 0x0000, CT_UNDEFINED),
    OTHER(0, 0, CT_PLAIN),
};

/* Each of these tables is for one group of RV32's 16-bit opcodes. */
static const struct encoding c_jal[] = {BRANCH(0, 0, CALL, RISCV_CJ)};
static const struct encoding zcmp[] = {
    BRANCH(0xfd03, 0xbc02, RETURN, NO_OFFSET), /* CM.POPRET, CM.POPRETZ */
    OTHER(0xfc03, 0xa002, CT_UNDEFINED),       /* CM.JT and CM.JALT, whose table cannot be found */
    OTHER(0, 0, CT_PLAIN),
};

/* WIDTH bits of OPCODE from bit FROM on, moved to bit TO. */
static uint64_t bits(uint32_t opcode, unsigned from, unsigned width, unsigned to)
{
    return (uint64_t)(opcode >> from & ((1U << width) - 1)) << to;
}

/* What the sign at bit FROM adds when it extends from bit TO upward. */
static uint64_t sign(uint32_t opcode, unsigned from, unsigned to)
{
    return -bits(opcode, from, 1, to);
}

static uint64_t t32_long_offset(uint32_t op)
{
    uint32_t high = op >> 26 & 1 ? op : ~op; /* J1 and J2 are stored relative to the sign */
    return sign(op, 26, 24) + bits(high, 13, 1, 23) + bits(high, 11, 1, 22) + bits(op, 16, 10, 12) +
           bits(op, 0, 11, 1);
}

static uint64_t branch_target(enum offset_form form, uint32_t op, uint64_t at)
{
    switch (form) {
    case NO_OFFSET:
        break;
    case A64_IMM26:
        return at + sign(op, 25, 27) + bits(op, 0, 25, 2);
    case A64_IMM19:
        return at + sign(op, 23, 20) + bits(op, 5, 18, 2);
    case A64_IMM14:
        return at + sign(op, 18, 15) + bits(op, 5, 13, 2);
    case A64_IMM9:
        return at + sign(op, 13, 10) + bits(op, 5, 8, 2);
    case A32_IMM24:
        return at + 8 + sign(op, 23, 25) + bits(op, 0, 23, 2);
    case A32_TO_T32:
        return at + 8 + sign(op, 23, 25) + bits(op, 0, 23, 2) + bits(op, 24, 1, 1);
    case T32_IMM8:
        return at + 4 + sign(op, 7, 8) + bits(op, 0, 7, 1);
    case T32_IMM11:
        return at + 4 + sign(op, 10, 11) + bits(op, 0, 10, 1);
    case T32_COMPARE:
        return at + 4 + bits(op, 9, 1, 6) + bits(op, 3, 5, 1);
    case T32_IMM20:
        return at + 4 + sign(op, 26, 20) + bits(op, 11, 1, 19) + bits(op, 13, 1, 18) + bits(op, 16, 6, 12) +
               bits(op, 0, 11, 1);
    case T32_IMM24:
        return at + 4 + t32_long_offset(op);
    case T32_TO_A32:
        return (at & ~3ULL) + 4 + t32_long_offset(op);
    case T32_LOOP_END:
        return at + 4 - bits(op, 1, 10, 2) - bits(op, 11, 1, 1);
    case T32_LOOP_START:
        return at + 4 + bits(op, 1, 10, 2) + bits(op, 11, 1, 1);
    case RISCV_B:
        return at + sign(op, 31, 12) + bits(op, 7, 1, 11) + bits(op, 25, 6, 5) + bits(op, 8, 4, 1);
    case RISCV_J:
        return at + sign(op, 31, 20) + bits(op, 12, 8, 12) + bits(op, 20, 1, 11) + bits(op, 21, 10, 1);
    case RISCV_CB:
        return at + sign(op, 12, 8) + bits(op, 5, 2, 6) + bits(op, 2, 1, 5) + bits(op, 10, 2, 3) +
               bits(op, 3, 2, 1);
    case RISCV_CJ:
        return at + sign(op, 12, 11) + bits(op, 8, 1, 10) + bits(op, 9, 2, 8) + bits(op, 6, 1, 7) +
               bits(op, 7, 1, 6) + bits(op, 2, 1, 5) + bits(op, 11, 1, 4) + bits(op, 3, 3, 1);
    }
    return 0;
}

static const struct encoding *encodings(enum ct_isa isa, uint32_t opcode, unsigned size)
{
    switch (isa) {
    case CT_ISA_A64:
        return ct_a64_is_plain(opcode) ? &a64[sizeof a64 / sizeof *a64 - 1] : a64;
    case CT_ISA_A32:
        return a32;
    case CT_ISA_T32:
        return size == 4 ? t32_wide : t32_narrow;
    default:
        if (isa != CT_ISA_RISCV && (opcode & 0xe003) == 0x2001)
            return c_jal;
        return isa == CT_ISA_RV32_ZCMP && (opcode & 0xe003) == 0xa002 ? zcmp : riscv;
    }
}

bool ct_instruction_decode(enum ct_isa isa, const uint8_t *code, size_t available, uint64_t address,
                           struct ct_instruction *instruction)
{
    if (isa == CT_ISA_OTHER || available < 2)
        return false;
    bool narrow = (isa == CT_ISA_T32 && code[1] < 0xe8) || (ct_is_riscv(isa) && (code[0] & 3) != 3);
    if (!narrow && available < 4)
        return false;
    uint8_t size = narrow ? 2 : 4;
    uint32_t opcode = (uint32_t)(narrow ? ct_load(code, 2) : ct_load(code, 4));
    if (isa == CT_ISA_T32 && !narrow)
        opcode = opcode << 16 | opcode >> 16;

    const struct encoding *row = encodings(isa, opcode, size);
    while ((opcode & row->mask) != row->value)
        row++;
    *instruction = (struct ct_instruction){
        .target = branch_target(row->offset, opcode, address),
        .target_isa = row->offset == A32_TO_T32   ? CT_ISA_T32
                      : row->offset == T32_TO_A32 ? CT_ISA_A32
                                                  : (uint8_t)isa,
        .size = size,
        .flags = row->flags,
        .class = row->class,
    };
    if (isa == CT_ISA_A32 || isa == CT_ISA_T32)
        instruction->target = (uint32_t)instruction->target;
    if (isa == CT_ISA_A32 && row->flags && opcode < 0xe0000000)
        instruction->flags |= CT_IS_CONDITIONAL;
    if (row->class == CT_IF_THEN)
        instruction->target = 4 - (unsigned)__builtin_ctz(opcode);
    return true;
}
