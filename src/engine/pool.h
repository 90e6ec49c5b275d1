/* Threads that run tasks ahead of the caller, who takes back any task that it needs before one has begun it.
 */
#ifndef CT_ENGINE_POOL_H
#define CT_ENGINE_POOL_H

#include <stdbool.h>

/* A zeroed one has not been offered. */
struct ct_task {
    struct ct_task *earlier, *later;
    enum { CT_TASK_KEPT, CT_TASK_OFFERED, CT_TASK_RUNNING, CT_TASK_DONE } state;
};

/* THREAD is 0 for the caller's, and less than the pool's jobs. */
typedef void ct_task_runner(void *context, struct ct_task *task, unsigned thread);

/* JOBS counts the caller. Threads start as tasks are offered. NULL when memory runs out. */
struct ct_pool *ct_pool_create(unsigned jobs, ct_task_runner *run, void *context);

/* Waits for the tasks that are running, and drops the others. */
void ct_pool_destroy(struct ct_pool *pool);

void ct_pool_offer(struct ct_pool *pool, struct ct_task *task);

/* Takes TASK back if no thread has begun it. Otherwise waits for it, running others meanwhile. */
void ct_pool_collect(struct ct_pool *pool, struct ct_task *task);

#endif
