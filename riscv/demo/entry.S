/* Boot, and the way in and out of U-mode. While a task runs, sscratch points to its struct frame. */
#include "demo/frame.h"

/* Applies ACCESS to each register's word at a0, for all but a0 itself. */
.macro each_register access
    .irp n, 1,2,3,4,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \access x\n, 8 * \n(a0)
    .endr
.endm

.macro each_saved_register access
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11
    \access s\n, 8 * \n(sp)
    .endr
    \access ra, 96(sp)
.endm

.macro function name
    .balign 4
    .globl \name
    .type \name, @function
\name:
.endm

    .section .text.boot, "ax"
/* a0 is the hart's ID. */
function boot
    lla a1, kernel_main
/* a1 is the function to run. */
function boot_secondary
    li t0, HARTS_MAX
    bgeu a0, t0, 1f
    addi t0, a0, 1
    slli t0, t0, KERNEL_STACK_SHIFT
    lla sp, kernel_stacks
    add sp, sp, t0
    lla t0, kernel_fault
    csrw stvec, t0
    jalr a1
1:  wfi
    j 1b
    .size boot, boot_secondary - boot
    .size boot_secondary, . - boot_secondary

    .text
/* Runs the frame in a0, and returns when kernel_trap has no other to run. */
function enter_user
    addi sp, sp, -112
    each_saved_register sd
    li a1, 0
    j resume
    .size enter_user, . - enter_user

function trap
    csrrw a0, sscratch, a0
    each_register sd
    lla t0, kernel_fault
    csrw stvec, t0
    csrr t0, sscratch
    sd t0, 8 * 10(a0)
    csrr t0, sepc
    sd t0, FRAME_PC(a0)
    ld sp, FRAME_KERNEL_SP(a0)
    call kernel_trap
    bnez a0, resume
    each_saved_register ld
    addi sp, sp, 112
    ret

/* a0 is the frame, a1 what ct_pmu_overflow returned. No branch follows the thaw, so that of the whole overflow
 * handler only the sret can be recorded. */
resume:
    sd sp, FRAME_KERNEL_SP(a0)
    csrw sscratch, a0
    lla t0, trap
    csrw stvec, t0
    ld t0, FRAME_PC(a0)
    csrw sepc, t0
    li t0, SSTATUS_SPP
    csrc sstatus, t0
    beqz a1, 1f
    csrc 0x14f, a1
1:  each_register ld
    ld a0, 8 * 10(a0)
    sret
    .size trap, . - trap

    .bss
    .balign 16
kernel_stacks:
    .zero HARTS_MAX << KERNEL_STACK_SHIFT
