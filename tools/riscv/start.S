/* Calls main and exits with its result, for a RISC-V program with no start files. */
    .global _start, trap_handler
    .type _start, %function
_start:
    .option push
    .option norelax
    lla gp, __global_pointer$
    .option pop
    call main
    li a7, 93
    ecall
    .size _start, . - _start

/* The emulator never runs this. The encoders take it to run at each trap. */
    .option norvc
    .type trap_handler, %function
trap_handler:
    nop
    mret
    .size trap_handler, . - trap_handler
