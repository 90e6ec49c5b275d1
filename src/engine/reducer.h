/* Analysis on the threads. The caller lists items, each with the state that it starts from. A list is
 * consumed by one thread, into that thread's own results or into bytes, and then merged by the caller, in the
 * order in which the lists were submitted. */
#ifndef CT_ENGINE_REDUCER_H
#define CT_ENGINE_REDUCER_H

#include "base/writer.h"
#include "engine/feed.h"
#include "engine/slice.h"

/* It is emptied for each use, and keeps its memory. */
struct ct_work {
    struct ct_task task;
    struct ct_reduction *reduction;
    struct ct_work *next;
    CT_VEC(struct ct_load *) loads; /* that it holds */
    bool failed;
    struct ct_error error;

    /* From the caller. */
    ct_words items, data;
    size_t cost;  /* roughly in nanoseconds */
    size_t round; /* of the capture. What is cached by address space holds for one. */
    /* From the thread. */
    struct ct_writer *out; /* in memory, if the reducer `writes` */
    ct_words notes;
};

/* A callback that returns false has filled in the error. */
struct ct_reducer {
    void *context;
    bool writes;
    bool is_serial; /* the caller's thread consumes everything, as it is submitted */
    /* A thread's own results, made when it first consumes. NULL when memory runs out. */
    void *(*create)(void *context, struct ct_walker *walker);
    bool (*consume)(void *local, struct ct_work *work, struct ct_error *error);
    bool (*merge)(void *context, struct ct_work *work, struct ct_error *error); /* or NULL */
    bool (*finish)(void *local, struct ct_error *error); /* or NULL; those of all threads run at once */
    void (*destroy)(void *local);
};

struct ct_reduction {
    struct ct_reducer reducer;
    struct ct_feeds *feeds;
    void **locals;                /* by thread; NULL for one that has consumed nothing */
    struct ct_work *open;         /* being listed; never NULL */
    struct ct_work *first, *last; /* submitted, and not yet merged */
    size_t submitted, round;
    struct ct_work *spare;
    CT_VEC(struct ct_work *) all;
};

/* For the session. Close it even if opening fails, and only once no thread runs. */
bool ct_reduction_open(struct ct_reduction *reduction, const struct ct_reducer *reducer,
                       struct ct_feeds *feeds);
void ct_reduction_close(struct ct_reduction *reduction);

/* Adds SIZE bytes to some words, and returns them. NULL when memory runs out. */
static inline void *ct_words_add(ct_words *words, size_t size)
{
    size_t count = (size + sizeof *words->items - 1) / sizeof *words->items;
    if (!CT_RESERVE(*words, count))
        return NULL;
    words->count += count;
    return words->items + words->count - count;
}

/* Adds an item of SIZE bytes to the open work, and returns it to be filled in. It refers to LOAD unless that
 * is NULL. NULL when memory runs out. */
void *ct_reduction_add(struct ct_reduction *reduction, size_t size, struct ct_load *load, size_t cost);

/* Enough to be worth a thread's waking, and little enough for its output to stay in the cache. */
enum { CT_WORK_COST = 150000 };

/* Submits the open work. It may wait for earlier work, so that memory is bounded. If CARRY is not NULL, it
 * first gets to copy items from that work to the next, which is open by then. */
typedef bool ct_carrier(void *context, const struct ct_work *work);
bool ct_reduction_submit(struct ct_reduction *reduction, ct_carrier *carry, struct ct_error *error);

/* Submits it if it has grown large enough. */
static inline bool ct_reduction_keep_up(struct ct_reduction *reduction, struct ct_error *error)
{
    return reduction->open->cost < CT_WORK_COST || ct_reduction_submit(reduction, NULL, error);
}

/* Merges all that has been submitted. */
bool ct_reduction_drain(struct ct_reduction *reduction, struct ct_error *error);

/* After that: finishes each thread's results, which are then the caller's to read. */
bool ct_reduction_finish(struct ct_reduction *reduction, struct ct_error *error);

#endif
