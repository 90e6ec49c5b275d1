/* A small preemptive kernel in S-mode: U-mode tasks take turns on the harts, from one queue. It has no
 * paging, and runs with interrupts off. */
#ifndef DEMO_KERNEL_H
#define DEMO_KERNEL_H

#include "demo/frame.h"
#include "pmu/pmu.h"

enum { TASK_STACK_WORDS = 2048 };

struct task {
    struct frame frame; /* first, for kernel_trap */
    struct hart *hart;
    struct task *next; /* in the queue */
    struct ct_pmu_task pmu;
    struct ct_ctr_record calls[CT_CTR_DEPTH_MAX];
    _Alignas(16) uintptr_t stack[TASK_STACK_WORDS];
};

struct hart {
    unsigned id;
    uint64_t time_slice; /* in nanoseconds; 0 for no timer */
    void (*on_tick)(struct hart *hart);
    struct ct_pmu_hart pmu;
};

/* Queues a task. ENTRY must end with the exit call. */
void kernel_spawn(struct task *task, int32_t id, void (*entry)(void));

/* Runs tasks on this hart until the queue is empty. */
void kernel_schedule(struct hart *hart);

/* Calls WORK on each of the harts below COUNT, and returns when all are done. */
void kernel_on_each_hart(unsigned long own_id, unsigned count, void (*work)(unsigned id));

uint64_t kernel_nanoseconds(void);

void kernel_lock(int *lock);
void kernel_unlock(int *lock);

#endif
