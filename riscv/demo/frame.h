/* What entry.S and the kernel agree on. */
#ifndef DEMO_FRAME_H
#define DEMO_FRAME_H

#define HARTS_MAX 4
#define KERNEL_STACK_SHIFT 14
#define SSTATUS_SPP 0x100

/* Offsets in struct frame. Register N is word N, and x0 needs none. */
#define FRAME_PC 0
#define FRAME_KERNEL_SP 256

/* System calls, numbered as on Linux so that a task also runs under qemu-user. */
#define CALL_EXIT 93
#define CALL_YIELD 124

#ifndef __ASSEMBLER__
#include <stdint.h>

struct frame {
    uintptr_t pc, ra, sp, x3_to_x16[14], a7, x18_to_x31[14];
    uintptr_t kernel_sp;
};

struct resumption {
    struct frame *frame; /* null to return from enter_user */
    unsigned long thaw;  /* bits to clear in sctrstatus */
};

void boot_secondary(void);
void enter_user(struct frame *frame);

/* Called from entry.S. */
void kernel_main(unsigned long hart_id);
struct resumption kernel_trap(struct frame *frame);
_Noreturn void kernel_fault(void);
#endif

#endif
