/* Where code ran, and the exceptions that take execution elsewhere. */
#ifndef CT_FLOW_PLACE_H
#define CT_FLOW_PLACE_H

#include <stdbool.h>
#include <stdint.h>

struct ct_space;

/* An exception's kind, the same for every protocol and profile. */
enum ct_exception_kind {
    CT_EXCEPTION_RESET,
    CT_EXCEPTION_CALL,      /* SVC, HVC or SMC: the opcode before the return address says which */
    CT_EXCEPTION_INTERRUPT, /* IRQ, FIQ, and as in perf system errors and debug events */
    CT_EXCEPTION_FAULT,     /* faults and traps */
    CT_EXCEPTION_TRANSACTION_FAILURE,
};

/* Where code ran. */
struct ct_place {
    const struct ct_space *space;        /* what its code was read from: the kernel's, or the thread's */
    const struct ct_space *thread_space; /* the thread's, which finds user and kernel addresses */
    const char *comm;                    /* interned; NULL if unknown */
    int32_t cpu, pid, tid;               /* -1 if unknown */
    uint8_t cpumode;                     /* as in a record's misc field */
    uint8_t trace_id;
    bool is_bare_metal;
};

/* Of two places in one trace unit's trace. */
static inline bool ct_same_place(const struct ct_place *a, const struct ct_place *b)
{
    return a->space == b->space && a->thread_space == b->thread_space && a->pid == b->pid &&
           a->tid == b->tid && a->comm == b->comm && a->cpumode == b->cpumode;
}

#endif
