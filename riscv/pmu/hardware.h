/* Every access that the driver makes to a hart. With CT_PMU_MODEL these are functions, which the tests' model
 * of the registers supplies. */
#ifndef CT_PMU_HARDWARE_H
#define CT_PMU_HARDWARE_H

#include <stdbool.h>
#include <stdint.h>

/* Numbers, because older assemblers lack the names. */
enum ct_csr {
    CT_CSR_SIE = 0x104,
    CT_CSR_SCOUNTINHIBIT = 0x120,
    CT_CSR_SIP = 0x144,
    CT_CSR_SCTRCTL = 0x14e,
    CT_CSR_SCTRSTATUS = 0x14f,
    CT_CSR_SISELECT = 0x150,
    CT_CSR_SIREG = 0x151,
    CT_CSR_SIREG2 = 0x152,
    CT_CSR_SIREG3 = 0x153,
    CT_CSR_SCTRDEPTH = 0x15f,
    CT_CSR_CYCLE = 0xc00,
    CT_CSR_INSTRET = 0xc02,
    CT_CSR_HPMCOUNTER3 = 0xc03,
    CT_CSR_SCOUNTOVF = 0xda0,
};

enum { CT_OVERFLOW_INTERRUPT = 13 };

struct ct_sbi_result {
    long error;
    unsigned long value;
};

/* Reads the counter whose CSR is CT_CSR_CYCLE + INDEX. */
uint64_t ct_counter_read(unsigned index);

#ifdef CT_PMU_MODEL

unsigned long ct_csr_read(enum ct_csr csr);
void ct_csr_write(enum ct_csr csr, unsigned long value);
void ct_csr_set(enum ct_csr csr, unsigned long bits);
void ct_csr_clear(enum ct_csr csr, unsigned long bits);
bool ct_csr_exists(enum ct_csr csr);
void ct_sctrclr(void);
struct ct_sbi_result ct_sbi_call(unsigned long extension, unsigned long function, unsigned long first,
                                 unsigned long second, unsigned long third, unsigned long fourth,
                                 uint64_t fifth);

#else

#define ct_csr_read(csr)                                                                                     \
    __extension__({                                                                                          \
        unsigned long value_;                                                                                \
        __asm__ volatile("csrr %0, %1" : "=r"(value_) : "i"(csr));                                           \
        value_;                                                                                              \
    })
#define ct_csr_write(csr, value) __asm__ volatile("csrw %0, %1" ::"i"(csr), "r"((unsigned long)(value)))
#define ct_csr_set(csr, bits) __asm__ volatile("csrs %0, %1" ::"i"(csr), "r"((unsigned long)(bits)))
#define ct_csr_clear(csr, bits) __asm__ volatile("csrc %0, %1" ::"i"(csr), "r"((unsigned long)(bits)))
#define ct_sctrclr() __asm__ volatile(".4byte 0x10400073")

/* Reads the register with the trap vector pointing past the read. Interrupts must be off. A trap overwrites
 * sepc, scause and stval. */
#define ct_csr_exists(csr)                                                                                   \
    __extension__({                                                                                          \
        unsigned long found_, vector_, status_;                                                              \
        __asm__ volatile("csrr %2, sstatus; lla %1, 1f; csrrw %1, stvec, %1; li %0, 0\n"                     \
                         "csrr %0, %3; li %0, 1\n"                                                           \
                         ".balign 4; 1: csrw stvec, %1; csrw sstatus, %2"                                    \
                         : "=&r"(found_), "=&r"(vector_), "=&r"(status_)                                     \
                         : "i"(csr));                                                                        \
        found_ != 0;                                                                                         \
    })

/* On RV32 the fifth argument takes two registers. */
static inline struct ct_sbi_result ct_sbi_call(unsigned long extension, unsigned long function,
                                               unsigned long first, unsigned long second, unsigned long third,
                                               unsigned long fourth, uint64_t fifth)
{
    register unsigned long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register unsigned long a3 __asm__("a3") = fourth, a4 __asm__("a4") = (unsigned long)fifth;
    register unsigned long a5 __asm__("a5") = (unsigned long)(fifth >> 32);
    register unsigned long a6 __asm__("a6") = function, a7 __asm__("a7") = extension;
    __asm__ volatile("ecall"
                     : "+r"(a0), "+r"(a1)
                     : "r"(a2), "r"(a3), "r"(a4), "r"(a5), "r"(a6), "r"(a7)
                     : "memory");
    return (struct ct_sbi_result){(long)a0, a1};
}

#endif
#endif
