/* Threads that run tasks. The caller is one of them, whenever it has to wait for a task. */
#ifndef CT_ENGINE_POOL_H
#define CT_ENGINE_POOL_H

#include <stdbool.h>

struct ct_task {
    /* THREAD is 0 for the caller's, and less than the pool's jobs. */
    void (*run)(struct ct_task *task, unsigned thread);
    struct ct_task *earlier, *later;
    _Atomic enum { CT_TASK_DONE, CT_TASK_OFFERED, CT_TASK_RUNNING } state;
};

/* JOBS counts the caller. Threads start as tasks are offered. NULL when memory runs out. */
struct ct_pool *ct_pool_create(unsigned jobs);

/* How many threads it has needed so far. They have the lowest numbers. */
unsigned ct_pool_threads(const struct ct_pool *pool);

/* Waits for the tasks that are running, and drops the others. */
void ct_pool_destroy(struct ct_pool *pool);

/* Urgent tasks are taken before the others. */
void ct_pool_offer(struct ct_pool *pool, struct ct_task *task, bool is_urgent);

/* Waits for TASK. Unless there are many threads, the caller runs it, or others meanwhile. */
void ct_pool_finish(struct ct_pool *pool, struct ct_task *task);

#endif
