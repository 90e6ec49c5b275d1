#include "base/parallel.h"

#include "base/vec.h"

#include <sched.h>

enum { MAX_JOBS = 256 };

bool ct_start_thread(pthread_t *thread, void *(*run)(void *context), void *context)
{
    enum { STACK_SIZE = 8 << 20 };
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(thread, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

unsigned ct_choose_jobs(unsigned wanted)
{
    cpu_set_t cpus;
    if (!wanted)
        wanted = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : MAX_JOBS;
    return CT_MIN(wanted, MAX_JOBS);
}

static void *help(void *context)
{
    struct ct_helpers *helpers = context;
    for (size_t task; (task = helpers->next++) < helpers->task_count;)
        helpers->run(helpers->context, task);
    return NULL;
}

void ct_helpers_start(struct ct_helpers *helpers, unsigned jobs)
{
    size_t wanted = CT_MIN(ct_choose_jobs(jobs) - 1, CT_MIN(helpers->task_count, CT_MOST_HELPERS));
    while (helpers->count < wanted && ct_start_thread(&helpers->threads[helpers->count], help, helpers))
        helpers->count++;
}

void ct_run_tasks(void (*run)(void *context, size_t task), void *context, size_t task_count, unsigned jobs)
{
    struct ct_helpers helpers = {.run = run, .context = context, .task_count = task_count};
    ct_helpers_start(&helpers, (unsigned)CT_MIN(ct_choose_jobs(jobs), CT_MAX(task_count, 1)));
    help(&helpers);
    ct_helpers_stop(&helpers);
}

void ct_helpers_stop(struct ct_helpers *helpers)
{
    helpers->next = helpers->task_count;
    while (helpers->count)
        pthread_join(helpers->threads[--helpers->count], NULL);
}
