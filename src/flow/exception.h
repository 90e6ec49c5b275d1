/* The numbers of exceptions, which say what they are whatever the protocol, and their names. */
#ifndef CT_FLOW_EXCEPTION_H
#define CT_FLOW_EXCEPTION_H

#include "flow/place.h"

/* Arm's numbers are ETMv4's. Those of the A and R profiles stand alone. */
enum {
    CT_ARM_RESET,
    CT_ARM_DEBUG_HALT,
    CT_ARM_CALL,
    CT_ARM_TRAP,
    CT_ARM_SYSTEM_ERROR,
    CT_ARM_BREAKPOINT = 6,
    CT_ARM_WATCHPOINT,
    CT_ARM_ALIGNMENT = 10,
    CT_ARM_INSTRUCTION_FAULT,
    CT_ARM_DATA_FAULT,
    CT_ARM_IRQ = 14,
    CT_ARM_FIQ,
};

/* The other numbers are added to their family. */
enum ct_exception_family {
    CT_M_PROFILE_EXCEPTION = 1 << 12,
    CT_RISCV_EXCEPTION = 2 << 12, /* by its cause */
    CT_RISCV_INTERRUPT = 3 << 12,
    CT_EXCEPTION_FAMILIES = 15 << 12,
};
enum { CT_UNKNOWN_EXCEPTION = CT_RISCV_EXCEPTION - 1 }; /* the trace does not say */

static inline uint16_t ct_m_profile_interrupt(unsigned irq)
{
    return (uint16_t)(CT_M_PROFILE_EXCEPTION + (irq < 8 ? 16U : 0x200U) + irq);
}

enum ct_exception_kind ct_arm_exception_kind(uint16_t number);

/* A debugger stopped the core. No handler runs. */
bool ct_is_debug_halt(uint16_t number);

/* As the core's manual counts it: an M-profile's exception number, RISC-V's cause, or else ETMv4's type. -1
 * if it has none. */
int ct_exception_own_number(uint16_t number);

/* Such as "SysTick", "IRQ 37" or "data fault". */
struct ct_exception_name {
    char text[32];
};
struct ct_exception_name ct_exception_name(uint16_t number);

#endif
