/* Counting and sampling events on one hart, in S-mode. The caller owns all memory. Call each function on the
 * hart that it concerns, with interrupts off. */
#ifndef CT_PMU_PMU_H
#define CT_PMU_PMU_H

#include "pmu/ctr.h"

/* QEMU loses the overflow that follows a longer one. */
#define CT_PMU_PERIOD_MAX ((UINT64_C(1) << 62) - 1)
/* With less, the way out of the handler could use up the period, and the interrupted code would never run. */
enum { CT_PMU_KERNEL_PERIOD_MIN = 1000 };

struct ct_pmu_backend;
extern const struct ct_pmu_backend ct_pmu_sbi;       /* the firmware programs the counters */
extern const struct ct_pmu_backend ct_pmu_delegated; /* it only assigns them; Ssccfg does the rest, faster */
extern const struct ct_pmu_backend ct_pmu_legacy;    /* cycle and instret, for counting only */

struct ct_pmu_platform {
    const struct ct_pmu_backend *backend;
    unsigned depth; /* of the branch records: 16, 32, 64, 128, 256, or 0 for the hart's largest */
    /* Holds all code that runs in U-mode and none that runs in S-mode. If it is empty, events on one hart
     * must agree on the modes of their branches. */
    struct ct_address_range user_code;
    bool duplicate_events; /* two counters can count the same event; in QEMU the second stays silent */
};

/* The fields mean what they do in perf_event_attr. */
struct ct_pmu_config {
    enum ct_perf_event_type type;
    uint64_t config;
    uint64_t period; /* 0 to count without sampling */
    bool exclude_user, exclude_kernel;
    uint64_t branch_filter; /* CT_PERF_SAMPLE_BRANCH_ bits; if it names no mode, those that are counted */
};

struct ct_pmu_task {
    int32_t pid, tid;
    struct ct_ctr_stack stack; /* needed only for call-stack events */
};

/* Valid during the callback. */
struct ct_pmu_sample {
    const struct ct_pmu_config *config;
    const struct ct_pmu_task *task; /* null if the hart runs none */
    uintptr_t ip;                   /* 0 if the interrupt skidded into a mode that the event excludes */
    bool user;
    uint64_t period;                        /* the count since the last sample, skid included */
    const struct ct_branch_entry *branches; /* newest first */
    size_t branch_count;
};

/* Runs in the overflow handler. Of this header's functions it may call ct_pmu_stop and ct_pmu_read. */
typedef void ct_pmu_callback(void *context, const struct ct_pmu_sample *sample);

/* A back end's assignment to an event. */
struct ct_pmu_counter {
    unsigned index;    /* its CSR, counted from `cycle` */
    unsigned long bit; /* its name in the back end's sets; 0 for a fixed counter, which always runs */
    uint64_t mask;     /* of the bits that it has */
};

/* The caller sets the first three fields and zeroes the rest. */
struct ct_pmu_event {
    const struct ct_pmu_config *config;
    ct_pmu_callback *callback;
    void *context;

    struct ct_pmu_hart *hart; /* while it is added */
    struct ct_pmu_event *next;
    bool running;
    struct ct_pmu_counter counter;
    uint64_t last_value; /* of the counter */
    uint64_t count;
    uint64_t count_at_sample;
    struct ct_ctr_filter filter;
};

struct ct_pmu_hart {
    struct ct_pmu_platform platform;
    struct ct_pmu_task *task;
    struct ct_pmu_event *events;
    unsigned long counters, running_counters; /* sets of ct_pmu_counter.bit */
    bool has_overflow_interrupt;
    struct ct_ctr ctr;
    struct ct_branch_entry branches[CT_CTR_DEPTH_MAX];
};

/* Probes the hart, borrowing stvec for a moment, and enables the overflow interrupt in sie. */
enum ct_pmu_status ct_pmu_init(struct ct_pmu_hart *hart, const struct ct_pmu_platform *platform);

/* Takes a counter, and records branches until ct_pmu_del. The event starts out stopped. One that was added
 * before, to any hart, keeps its count and its place in the period. */
enum ct_pmu_status ct_pmu_add(struct ct_pmu_hart *hart, struct ct_pmu_event *event);
void ct_pmu_del(struct ct_pmu_event *event);
enum ct_pmu_status ct_pmu_start(struct ct_pmu_event *event);
void ct_pmu_stop(struct ct_pmu_event *event);
uint64_t ct_pmu_read(struct ct_pmu_event *event);

/* Call it before NEXT, which may be null, runs, and before another hart can take the task that ran so far. */
void ct_pmu_switch(struct ct_pmu_hart *hart, struct ct_pmu_task *next);

/* Handles interrupt 13, taken at PC. While S-mode branches are recorded it leaves recording frozen, so as to
 * stay out of the records, and returns the bits to clear in sctrstatus just before sret. Otherwise 0. */
__attribute__((warn_unused_result)) unsigned long ct_pmu_overflow(struct ct_pmu_hart *hart, uintptr_t pc,
                                                                  bool user);

/* The event's branch filter with its modes filled in. */
uint64_t ct_pmu_branch_filter(const struct ct_pmu_config *config);

#endif
