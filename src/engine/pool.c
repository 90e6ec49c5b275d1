#include "engine/pool.h"

#include "base/parallel.h"

#include <pthread.h>
#include <stdlib.h>

struct thread {
    pthread_t handle;
    struct ct_pool *pool;
};

struct ct_pool {
    pthread_mutex_t lock;
    pthread_cond_t offered, done;
    struct ct_task queues[2]; /* the heads of rings, by urgency */
    const struct ct_task *awaited;
    unsigned jobs, started, idle;
    bool closing;
    struct thread threads[];
};

struct ct_pool *ct_pool_create(unsigned jobs)
{
    struct ct_pool *pool = malloc(sizeof *pool + jobs * sizeof *pool->threads);
    if (pool)
        *pool = (struct ct_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .offered = PTHREAD_COND_INITIALIZER,
                                 .done = PTHREAD_COND_INITIALIZER,
                                 .queues = {{.earlier = &pool->queues[0], .later = &pool->queues[0]},
                                            {.earlier = &pool->queues[1], .later = &pool->queues[1]}},
                                 .jobs = jobs,
                                 .started = 1};
    return pool;
}

/* With the lock held, as is the next. */
static void run(struct ct_pool *pool, struct ct_task *task, unsigned thread)
{
    task->earlier->later = task->later;
    task->later->earlier = task->earlier;
    task->state = CT_TASK_RUNNING;
    pthread_mutex_unlock(&pool->lock);
    task->run(task, thread);
    pthread_mutex_lock(&pool->lock);
    task->state = CT_TASK_DONE;
    if (task == pool->awaited)
        pthread_cond_signal(&pool->done);
}

/* False if there is none. */
static bool run_next(struct ct_pool *pool, unsigned thread)
{
    struct ct_task *queue = &pool->queues[pool->queues[true].later != &pool->queues[true]];
    bool has_task = queue->later != queue;
    if (has_task)
        run(pool, queue->later, thread);
    return has_task;
}

static void *work(void *argument)
{
    struct thread *thread = argument;
    struct ct_pool *pool = thread->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (run_next(pool, (unsigned)(thread - pool->threads)))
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
    if (ct_start_thread(&thread->handle, work, thread))
        pool->started++;
    else
        pool->jobs = pool->started;
}

void ct_pool_offer(struct ct_pool *pool, struct ct_task *task, bool is_urgent)
{
    struct ct_task *queue = &pool->queues[is_urgent];
    pthread_mutex_lock(&pool->lock);
    task->earlier = queue->earlier;
    task->later = queue;
    task->state = CT_TASK_OFFERED;
    task->earlier->later = queue->earlier = task;
    /* The caller takes a first task itself, so that a small job starts no thread. */
    bool all_busy = !pool->idle, is_first = pool->started == 1 && !is_urgent && queue->later == task;
    pthread_mutex_unlock(&pool->lock);
    if (!all_busy)
        pthread_cond_signal(&pool->offered);
    else if (pool->started < pool->jobs && !is_first)
        start_thread(pool);
}

void ct_pool_finish(struct ct_pool *pool, struct ct_task *task)
{
    /* Many threads would all wait for new tasks while the caller was busy with one. */
    enum { MANY = 16 };
    bool helps = pool->started < MANY;
    if (task->state == CT_TASK_DONE)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->awaited = task;
    if (helps && task->state == CT_TASK_OFFERED)
        run(pool, task, 0);
    while (task->state != CT_TASK_DONE)
        if (!helps || !run_next(pool, 0))
            pthread_cond_wait(&pool->done, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

unsigned ct_pool_threads(const struct ct_pool *pool)
{
    return pool->started;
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
