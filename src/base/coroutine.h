/* A function that can pause in the middle. It has a thread for its stack, but runs only while its caller
 * waits, so the two share everything without locks. */
#ifndef CT_BASE_COROUTINE_H
#define CT_BASE_COROUTINE_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* Set the first two in a zeroed one. */
struct ct_coroutine {
    void (*run)(void *context);
    void *context;
    bool is_paused; /* it has begun and not ended */
    pthread_t thread;
    sem_t resumed, paused;
};

/* Runs it from where it paused, or else from its start, until it pauses or ends. False if the system refuses
 * a thread. */
bool ct_coroutine_resume(struct ct_coroutine *coroutine);

/* For the function itself. */
void ct_coroutine_pause(struct ct_coroutine *coroutine);

#endif
