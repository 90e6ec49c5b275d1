/* Independent tasks on several threads. */
#ifndef CT_BASE_PARALLEL_H
#define CT_BASE_PARALLEL_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum { CT_MOST_HELPERS = 15 };

/* False if the system refuses. The stack is as large with any C library, which demangling needs. */
bool ct_start_thread(pthread_t *thread, void *(*run)(void *context), void *context);

/* How many threads to use, where 0 asks for one on each CPU. */
unsigned ct_choose_jobs(unsigned wanted);

/* Threads that do numbered tasks in order, while the caller does something else. The tasks must be optional,
 * such as filling a cache, because there may be no thread to do them. Zero what is private. */
struct ct_helpers {
    void (*run)(void *context, size_t task);
    void *context;
    size_t task_count;

    atomic_size_t next; /* private, as is the rest */
    size_t count;
    pthread_t threads[CT_MOST_HELPERS];
};

/* JOBS counts the caller. */
void ct_helpers_start(struct ct_helpers *helpers, unsigned jobs);

/* Waits for the tasks that have begun, and drops the others. */
void ct_helpers_stop(struct ct_helpers *helpers);

/* Does all the tasks, on the caller's thread too. */
void ct_run_tasks(void (*run)(void *context, size_t task), void *context, size_t task_count, unsigned jobs);

#endif
