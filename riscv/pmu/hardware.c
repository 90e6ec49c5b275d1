#include "pmu/hardware.h"

#if __riscv_xlen == 32
enum { HIGH_HALF = 0x80 };

/* The low half may carry between the reads. */
#define RETURN_COUNTER(csr)                                                                                  \
    for (;;) {                                                                                               \
        uint64_t high = ct_csr_read((csr) + HIGH_HALF), low = ct_csr_read(csr);                              \
        if (high == ct_csr_read((csr) + HIGH_HALF))                                                          \
            return high << 32 | low;                                                                         \
    }
#else
#define RETURN_COUNTER(csr) return ct_csr_read(csr);
#endif

/* A register's number is part of the instruction, so each counter needs its own. */
#define ONE(index)                                                                                           \
    case index:                                                                                              \
        RETURN_COUNTER(CT_CSR_CYCLE + (index))
#define FOUR(first) ONE(first) ONE((first) + 1) ONE((first) + 2) ONE((first) + 3)
#define SIXTEEN(first) FOUR(first) FOUR((first) + 4) FOUR((first) + 8) FOUR((first) + 12)

uint64_t ct_counter_read(unsigned index)
{
    switch (index) {
        SIXTEEN(0)
        SIXTEEN(16)
    default:
        return 0;
    }
}
