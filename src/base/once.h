/* Work that the first thread to need it does while the others wait. A zeroed one has not been done.
 *
 *     if (ct_once_begin(&once)) { ...; ct_once_end(&once); }
 */
#ifndef CT_BASE_ONCE_H
#define CT_BASE_ONCE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct ct_once {
    atomic_bool done;
    pthread_mutex_t lock;
};

static inline bool ct_once_is_done(const struct ct_once *once)
{
    return atomic_load_explicit(&once->done, memory_order_acquire);
}

static inline bool ct_once_begin(struct ct_once *once)
{
    if (ct_once_is_done(once))
        return false;
    pthread_mutex_lock(&once->lock);
    if (!atomic_load_explicit(&once->done, memory_order_relaxed))
        return true;
    pthread_mutex_unlock(&once->lock);
    return false;
}

static inline void ct_once_end(struct ct_once *once)
{
    atomic_store_explicit(&once->done, true, memory_order_release);
    pthread_mutex_unlock(&once->lock);
}

#endif
