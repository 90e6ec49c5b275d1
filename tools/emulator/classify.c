#include "classify.h"

#include "run.h"

struct pattern {
    uint32_t mask, value;
    uint16_t flags;
};

static const struct pattern a64[] = {
    {0xfc000000, 0x14000000, BLOCK_DIRECT},                     /* B */
    {0xfc000000, 0x94000000, BLOCK_DIRECT | BLOCK_CALL},        /* BL */
    {0xff000000, 0x54000000, BLOCK_DIRECT | BLOCK_CONDITIONAL}, /* B.cond */
    {0x7c000000, 0x34000000, BLOCK_DIRECT | BLOCK_CONDITIONAL}, /* CBZ, CBNZ, TBZ, TBNZ */
    {0xfeff0000, 0xd61f0000, BLOCK_INDIRECT},                   /* BR, BRAA */
    {0xfeff0000, 0xd63f0000, BLOCK_INDIRECT | BLOCK_CALL},      /* BLR, BLRAA */
    {0xffff0000, 0xd65f0000, BLOCK_INDIRECT | BLOCK_RETURN},    /* RET, RETAA */
    {0xffff0000, 0xd69f0000, BLOCK_INDIRECT | BLOCK_EXCEPTION_RETURN},
    {0xfffff0ff, 0xd50330df, BLOCK_BARRIER},
    {0xffe0001f, 0xd4000001, BLOCK_SYSCALL},
    {0, 0, 0},
};

static const struct pattern t16[] = {
    {0xff00, 0xdf00, BLOCK_SYSCALL},
    {0xf000, 0xd000, BLOCK_DIRECT},                  /* B<c> */
    {0xf800, 0xe000, BLOCK_DIRECT},                  /* B */
    {0xf500, 0xb100, BLOCK_DIRECT},                  /* CBZ, CBNZ */
    {0xffff, 0x4770, BLOCK_INDIRECT | BLOCK_RETURN}, /* BX LR */
    {0xff80, 0x4700, BLOCK_INDIRECT},                /* BX */
    {0xff80, 0x4780, BLOCK_INDIRECT | BLOCK_CALL},   /* BLX */
    {0xff00, 0xbd00, BLOCK_INDIRECT | BLOCK_RETURN}, /* POP {PC} */
    {0xfd87, 0x4487, BLOCK_INDIRECT},                /* ADD PC, MOV PC */
    {0, 0, 0},
};

/* With the first halfword in the high bits, as the architecture manual prints them. */
static const struct pattern t32[] = {
    {0xfffffff0, 0xf3bf8f60, BLOCK_BARRIER},
    {0xfb80d000, 0xf3808000, 0},                             /* hints, in the space of B<c> */
    {0xf800c000, 0xf0008000, BLOCK_DIRECT},                  /* B<c>, B */
    {0xf800d000, 0xf000d000, BLOCK_DIRECT | BLOCK_CALL},     /* BL */
    {0xfff0ffe0, 0xe8d0f000, BLOCK_INDIRECT},                /* TBB, TBH */
    {0xffd08000, 0xe8908000, BLOCK_INDIRECT | BLOCK_RETURN}, /* LDM {PC} */
    {0xff70f000, 0xf850f000, BLOCK_INDIRECT},                /* LDR PC */
    {0, 0, 0},
};

static uint16_t match(const struct pattern *pattern, uint32_t word)
{
    while ((word & pattern->mask) != pattern->value)
        pattern++;
    return pattern->flags;
}

uint16_t classify_a64(uint32_t word)
{
    return match(a64, word);
}

uint16_t classify_t32(uint32_t word, unsigned size)
{
    uint16_t flags = size == 2 ? match(t16, word) : match(t32, word << 16 | word >> 16);
    return flags & BLOCK_BRANCH ? flags | BLOCK_CONDITIONAL : flags;
}

static bool is_link(unsigned number)
{
    return number == 1 || number == 5;
}

static uint16_t classify_jalr(unsigned link, unsigned base, uint32_t before)
{
    bool is_loaded = (before & 0x5f) == 0x17 && (before >> 7 & 31) == base;
    return BLOCK_INDIRECT | (is_link(link) ? BLOCK_CALL : 0) |
           (is_link(base) && base != link ? BLOCK_RETURN : 0) | (is_loaded ? BLOCK_LOADED : 0);
}

uint16_t classify_riscv(uint32_t word, uint32_t before, bool is_rv32)
{
    unsigned first = word >> 7 & 31, function = word >> 13 & 7;
    if ((word & 3) == 1 && (function >= 5 || (function == 1 && is_rv32)))
        return BLOCK_DIRECT | (function > 5 ? BLOCK_CONDITIONAL : function == 1 ? BLOCK_CALL : 0);
    if ((word & 0x7f) == 2 && function == 4 && first)
        return classify_jalr(word >> 12 & 1, first, before);
    switch (word & 0x7f) {
    case 0x63:
        return BLOCK_DIRECT | BLOCK_CONDITIONAL;
    case 0x6f:
        return BLOCK_DIRECT | (is_link(first) ? BLOCK_CALL : 0);
    case 0x67:
        return classify_jalr(first, word >> 15 & 31, before);
    default:
        return word == 0x73 ? BLOCK_SYSCALL : 0;
    }
}
