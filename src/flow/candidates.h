/* Trace is timed less exactly than records are, or not at all. A candidate is a thread and an address space
 * that some of it may have run in. */
#ifndef CT_FLOW_CANDIDATES_H
#define CT_FLOW_CANDIDATES_H

#include "machine/machine.h"

struct ct_candidate {
    const struct ct_space *space; /* NULL for kernel code, which is the same in all */
    uint64_t first, last;         /* moments at which it holds; others may come between them */
    int32_t tid;
};

enum { CT_MOST_CANDIDATES = 64 };

/* In order of `first`. */
struct ct_whereabouts {
    unsigned count;
    bool overflows;      /* there are only the first and the last */
    bool threads_differ; /* or may do so */
    struct ct_candidate items[CT_MOST_CANDIDATES];
};

/* What is known of some trace that ran on one CPU without a pause or an exception. */
struct ct_bounds {
    const struct ct_machine *machine;
    const struct ct_buffer *buffer;
    int32_t cpu, tid; /* with a thread of -1, the CPU's records are asked */
    uint64_t earliest, latest;
    bool in_kernel;
    bool began; /* by `earliest` */
};

struct ct_thread_view ct_bounded_thread(const struct ct_bounds *bounds, int32_t tid, uint64_t moment);

/* It was running at MOMENT, so no switch and no system call of its thread lies between its start and then. */
void ct_bounds_narrow(struct ct_bounds *bounds, uint64_t moment);

void ct_whereabouts_find(struct ct_whereabouts *candidates, const struct ct_bounds *bounds);

/* Keeps those whose bits are set in KEPT. */
void ct_whereabouts_keep(struct ct_whereabouts *candidates, uint64_t kept);

/* The candidates that have code at some address. */
struct ct_holders {
    const struct ct_candidate *first, *last; /* NULL if there are none */
    bool same_thread, same_code;
    bool same_mapping; /* so that the code is the same all around it */
};

struct ct_holders ct_whereabouts_holding(const struct ct_whereabouts *candidates, uint64_t address);

/* Whether this thread and space serve at ADDRESS as well as any of them. */
bool ct_holders_include(const struct ct_holders *holders, int32_t tid, const struct ct_space *space,
                        uint64_t address);

#endif
