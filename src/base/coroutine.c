#include "base/coroutine.h"

#include "base/parallel.h"

/* Only a signal makes it fail. */
static void wait_for(sem_t *turn)
{
    while (sem_wait(turn) != 0)
        continue;
}

static void *run(void *context)
{
    struct ct_coroutine *coroutine = context;
    coroutine->run(coroutine->context);
    coroutine->is_paused = false;
    sem_post(&coroutine->paused);
    return NULL;
}

bool ct_coroutine_resume(struct ct_coroutine *coroutine)
{
    if (coroutine->is_paused) {
        sem_post(&coroutine->resumed);
    } else {
        sem_init(&coroutine->resumed, 0, 0);
        sem_init(&coroutine->paused, 0, 0);
        if (!ct_start_thread(&coroutine->thread, run, coroutine))
            return false;
    }
    wait_for(&coroutine->paused);
    if (!coroutine->is_paused)
        pthread_join(coroutine->thread, NULL);
    return true;
}

void ct_coroutine_pause(struct ct_coroutine *coroutine)
{
    coroutine->is_paused = true;
    sem_post(&coroutine->paused);
    wait_for(&coroutine->resumed);
}
