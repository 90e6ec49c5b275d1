#include "flow/exception.h"

#include "base/vec.h"

#include <stdio.h>
#include <string.h>

enum { M = CT_M_PROFILE_EXCEPTION, M_DEBUG_HALT = M + 24 };
enum { RISCV = CT_RISCV_EXCEPTION, RISCV_IRQ = CT_RISCV_INTERRUPT };

static const struct known_exception {
    uint16_t number;
    uint8_t kind;
    char name[25];
} known[] = {
    {CT_ARM_RESET, CT_EXCEPTION_RESET, "reset"},
    {CT_ARM_DEBUG_HALT, CT_EXCEPTION_INTERRUPT, "debug halt"},
    {CT_ARM_CALL, CT_EXCEPTION_CALL, "system call"},
    {CT_ARM_TRAP, CT_EXCEPTION_FAULT, "trap"},
    {CT_ARM_SYSTEM_ERROR, CT_EXCEPTION_INTERRUPT, "system error"},
    {CT_ARM_BREAKPOINT, CT_EXCEPTION_INTERRUPT, "breakpoint"},
    {CT_ARM_WATCHPOINT, CT_EXCEPTION_INTERRUPT, "watchpoint"},
    {CT_ARM_ALIGNMENT, CT_EXCEPTION_FAULT, "alignment fault"},
    {CT_ARM_INSTRUCTION_FAULT, CT_EXCEPTION_FAULT, "instruction fault"},
    {CT_ARM_DATA_FAULT, CT_EXCEPTION_FAULT, "data fault"},
    {CT_ARM_IRQ, CT_EXCEPTION_INTERRUPT, "IRQ"},
    {CT_ARM_FIQ, CT_EXCEPTION_INTERRUPT, "FIQ"},
    {M + 1, CT_EXCEPTION_RESET, "Reset"},
    {M + 2, CT_EXCEPTION_INTERRUPT, "NMI"},
    {M + 3, CT_EXCEPTION_FAULT, "HardFault"},
    {M + 4, CT_EXCEPTION_FAULT, "MemManage"},
    {M + 5, CT_EXCEPTION_FAULT, "BusFault"},
    {M + 6, CT_EXCEPTION_FAULT, "UsageFault"},
    {M + 7, CT_EXCEPTION_FAULT, "SecureFault"},
    {M + 11, CT_EXCEPTION_CALL, "SVCall"},
    {M + 12, CT_EXCEPTION_FAULT, "DebugMonitor"},
    {M + 14, CT_EXCEPTION_INTERRUPT, "PendSV"},
    {M + 15, CT_EXCEPTION_INTERRUPT, "SysTick"},
    {M_DEBUG_HALT, CT_EXCEPTION_INTERRUPT, "debug halt"},
    {M + 25, CT_EXCEPTION_FAULT, "lazy FP push"},
    {M + 26, CT_EXCEPTION_FAULT, "lockup"},
    {CT_UNKNOWN_EXCEPTION, CT_EXCEPTION_INTERRUPT, "exception"},
    {RISCV + 0, CT_EXCEPTION_FAULT, "misaligned instruction"},
    {RISCV + 1, CT_EXCEPTION_FAULT, "instruction access fault"},
    {RISCV + 2, CT_EXCEPTION_FAULT, "illegal instruction"},
    {RISCV + 3, CT_EXCEPTION_FAULT, "breakpoint"},
    {RISCV + 4, CT_EXCEPTION_FAULT, "misaligned load"},
    {RISCV + 5, CT_EXCEPTION_FAULT, "load access fault"},
    {RISCV + 6, CT_EXCEPTION_FAULT, "misaligned store"},
    {RISCV + 7, CT_EXCEPTION_FAULT, "store access fault"},
    {RISCV + 8, CT_EXCEPTION_CALL, "user ecall"},
    {RISCV + 9, CT_EXCEPTION_CALL, "supervisor ecall"},
    {RISCV + 11, CT_EXCEPTION_CALL, "machine ecall"},
    {RISCV + 12, CT_EXCEPTION_FAULT, "instruction page fault"},
    {RISCV + 13, CT_EXCEPTION_FAULT, "load page fault"},
    {RISCV + 15, CT_EXCEPTION_FAULT, "store page fault"},
};

static const struct known_exception *find(uint16_t number)
{
    for (size_t i = 0; i < CT_LENGTH(known); i++)
        if (known[i].number == number)
            return &known[i];
    return NULL;
}

/* Of an interrupt that has a number in place of a name, or -1. */
static int interrupt_line(uint16_t number)
{
    int own = number & ~CT_EXCEPTION_FAMILIES, family = number & CT_EXCEPTION_FAMILIES;
    if (family == M && own >= 16)
        return own - (own < 0x200 ? 16 : 0x200);
    return family == RISCV_IRQ ? own : -1;
}

enum ct_exception_kind ct_arm_exception_kind(uint16_t number)
{
    const struct known_exception *exception = find(number);
    if (exception)
        return exception->kind;
    return interrupt_line(number) < 0 ? CT_EXCEPTION_FAULT : CT_EXCEPTION_INTERRUPT;
}

bool ct_is_debug_halt(uint16_t number)
{
    return number == CT_ARM_DEBUG_HALT || number == M_DEBUG_HALT;
}

int ct_exception_own_number(uint16_t number)
{
    int own = number & ~CT_EXCEPTION_FAMILIES;
    if ((number & CT_EXCEPTION_FAMILIES) != M || number < M_DEBUG_HALT)
        return own;
    return own < 0x200 || number == CT_UNKNOWN_EXCEPTION ? -1 : 16 + interrupt_line(number);
}

struct ct_exception_name ct_exception_name(uint16_t number)
{
    const struct known_exception *exception = find(number);
    struct ct_exception_name name = {""};
    if (exception)
        memcpy(name.text, exception->name, sizeof exception->name);
    else if (interrupt_line(number) >= 0)
        snprintf(name.text, sizeof name.text, "IRQ %d", interrupt_line(number));
    else
        snprintf(name.text, sizeof name.text, "exception %d", number & ~CT_EXCEPTION_FAMILIES);
    return name;
}
