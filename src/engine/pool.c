#include "engine/pool.h"

#include <pthread.h>
#include <stdlib.h>

struct thread {
    pthread_t handle;
    struct ct_pool *pool;
};

struct ct_pool {
    pthread_mutex_t lock;
    pthread_cond_t offered, done;
    struct ct_task queue; /* the head of a ring */
    ct_task_runner *run;
    void *context;
    unsigned jobs, started, idle;
    bool closing;
    struct thread threads[];
};

struct ct_pool *ct_pool_create(unsigned jobs, ct_task_runner *run, void *context)
{
    struct ct_pool *pool = malloc(sizeof *pool + jobs * sizeof *pool->threads);
    if (pool)
        *pool = (struct ct_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .offered = PTHREAD_COND_INITIALIZER,
                                 .done = PTHREAD_COND_INITIALIZER,
                                 .queue = {&pool->queue, &pool->queue, CT_TASK_KEPT},
                                 .run = run,
                                 .context = context,
                                 .jobs = jobs,
                                 .started = 1};
    return pool;
}

static void take(struct ct_task *task)
{
    task->earlier->later = task->later;
    task->later->earlier = task->earlier;
    task->state = CT_TASK_RUNNING;
}

/* With the lock held. False if the queue is empty. */
static bool run_oldest(struct ct_pool *pool, unsigned thread)
{
    struct ct_task *task = pool->queue.later;
    if (task == &pool->queue)
        return false;
    take(task);
    pthread_mutex_unlock(&pool->lock);
    pool->run(pool->context, task, thread);
    pthread_mutex_lock(&pool->lock);
    task->state = CT_TASK_DONE;
    pthread_cond_signal(&pool->done);
    return true;
}

static void *work(void *argument)
{
    struct thread *thread = argument;
    struct ct_pool *pool = thread->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (run_oldest(pool, (unsigned)(thread - pool->threads)))
            continue;
        pool->idle++;
        pthread_cond_wait(&pool->offered, &pool->lock);
        pool->idle--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* A thread that cannot be had only makes the work slower. */
static void start_thread(struct ct_pool *pool)
{
    struct thread *thread = &pool->threads[pool->started];
    thread->pool = pool;
    if (pthread_create(&thread->handle, NULL, work, thread) == 0)
        pool->started++;
    else
        pool->jobs = pool->started;
}

void ct_pool_offer(struct ct_pool *pool, struct ct_task *task)
{
    pthread_mutex_lock(&pool->lock);
    *task = (struct ct_task){pool->queue.earlier, &pool->queue, CT_TASK_OFFERED};
    task->earlier->later = pool->queue.earlier = task;
    bool all_busy = !pool->idle;
    pthread_mutex_unlock(&pool->lock);
    if (!all_busy)
        pthread_cond_signal(&pool->offered);
    else if (pool->started < pool->jobs)
        start_thread(pool);
}

void ct_pool_collect(struct ct_pool *pool, struct ct_task *task)
{
    pthread_mutex_lock(&pool->lock);
    while (task->state == CT_TASK_RUNNING)
        if (!run_oldest(pool, 0))
            pthread_cond_wait(&pool->done, &pool->lock);
    if (task->state == CT_TASK_OFFERED)
        take(task);
    task->state = CT_TASK_KEPT;
    pthread_mutex_unlock(&pool->lock);
}

void ct_pool_destroy(struct ct_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->offered);
    for (unsigned i = 1; i < pool->started; i++)
        pthread_join(pool->threads[i].handle, NULL);
    free(pool);
}
