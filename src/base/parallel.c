#include "base/parallel.h"

#include "base/vec.h"

#include <sched.h>

enum { MAX_JOBS = 256 };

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
    while (helpers->count < wanted &&
           pthread_create(&helpers->threads[helpers->count], NULL, help, helpers) == 0)
        helpers->count++;
}

void ct_helpers_stop(struct ct_helpers *helpers)
{
    helpers->next = helpers->task_count;
    while (helpers->count)
        pthread_join(helpers->threads[--helpers->count], NULL);
}
