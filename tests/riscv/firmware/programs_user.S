/* Three copies of a program that makes every kind of transfer, in an order that does not repeat. Each has code
 * of its own, so an address names the task that ran it. */
#include "demo/frame.h"

.macro program name, seed
    .globl \name
    .type \name, @function
\name:
    jal ra, 1f                  /* on the call stack from start to end */
    li a0, 0
    li a7, CALL_EXIT
    ecall

1:  mv s1, ra
    li s2, 500                  /* laps */
    li s3, \seed
    li s4, 1103515245
.Llap\@:
    mul s3, s3, s4
    addi s3, s3, 1235
    srli a0, s3, 20
    andi a1, a0, 8
    beqz a1, 1f
    addi s5, s5, 1
1:  andi a0, a0, 7
    jal ra, .Lrecurse\@
    lla t1, .Lleaf\@
    jalr ra, t1
    lla t1, 1f
    jr t1
    unimp
1:  j 1f
    unimp
1:  jal t2, 1f                  /* jumps that link through another register */
    unimp
1:  lla t1, 1f
    jalr t2, t1
    unimp
1:  jal t0, 2f                  /* a call, a coroutine swap and a return */
    ret
2:  jalr ra, t0
    andi t1, s2, 31
    bnez t1, 1f
    li a7, CALL_YIELD
    ecall
1:  addi s2, s2, -1
    bnez s2, .Llap\@
    mv ra, s1
    ret

.Lrecurse\@:
    beqz a0, .Lleaf\@
    addi sp, sp, -16
    sd ra, 0(sp)
    addi a0, a0, -1
    jal ra, .Lrecurse\@
    ld ra, 0(sp)
    addi sp, sp, 16
.Lleaf\@:
    ret
    .size \name, . - \name
.endm

    .text
    program first, 1
    program second, 22
    program third, 333
