/* Calls main and exits with its result, for a program with no C library. */
    .global _start
    .type _start, %function
_start:
    bl main
#ifdef __aarch64__
    mov x8, #93
#else
    movs r7, #1
#endif
    svc #0
    .size _start, . - _start
