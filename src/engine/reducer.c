#include "engine/reducer.h"

static void consume(struct ct_task *task, unsigned thread)
{
    struct ct_work *work = (struct ct_work *)task;
    struct ct_reduction *reduction = work->reduction;
    const struct ct_reducer *reducer = &reduction->reducer;
    struct ct_walker *walker = &reduction->feeds->decoding.workers[thread].walker;
    void **local = &reduction->locals[thread];
    if (!*local)
        *local = reducer->create(reducer->context, walker);
    if (reducer->writes && !work->out)
        work->out = ct_writer_open_memory();
    bool is_ready = *local && (work->out || !reducer->writes);
    work->failed = is_ready && !reducer->consume(*local, work, &work->error);
    if (!work->failed && (!is_ready || walker->failed || (work->out && work->out->failed)))
        work->failed = !ct_fail_memory(&work->error);
}

static struct ct_work *take_work(struct ct_reduction *reduction)
{
    struct ct_work *work = reduction->spare;
    if (work)
        reduction->spare = work->next;
    else if (CT_RESERVE(reduction->all, 1) && (work = calloc(1, sizeof *work)))
        reduction->all.items[reduction->all.count++] = work;
    else
        return NULL;
    work->task.run = consume;
    work->reduction = reduction;
    work->next = NULL;
    work->items.count = work->data.count = work->notes.count = work->cost = 0;
    if (work->out)
        ct_writer_empty(work->out);
    return work;
}

bool ct_reduction_open(struct ct_reduction *reduction, const struct ct_reducer *reducer,
                       struct ct_feeds *feeds)
{
    *reduction = (struct ct_reduction){*reducer, feeds, .locals = calloc(feeds->jobs, sizeof(void *))};
    return reduction->locals && (reduction->open = take_work(reduction));
}

void ct_reduction_close(struct ct_reduction *reduction)
{
    for (unsigned i = 0; reduction->locals && i < reduction->feeds->jobs; i++)
        if (reduction->locals[i])
            reduction->reducer.destroy(reduction->locals[i]);
    CT_EACH (each, reduction->all) {
        struct ct_work *work = *each;
        ct_writer_free_memory(work->out);
        free(work->loads.items);
        free(work->items.items);
        free(work->data.items);
        free(work->notes.items);
        free(work);
    }
    free(reduction->all.items);
    free(reduction->locals);
}

void *ct_reduction_add(struct ct_reduction *reduction, size_t size, struct ct_load *load, size_t cost)
{
    /* A load is large, so what refers to many small stretches of many must not wait long. */
    enum { HOLDING_COST = CT_WORK_COST / 64 };
    struct ct_work *work = reduction->open;
    bool holds = !load;
    for (size_t i = work->loads.count; i > 0 && !holds; i--)
        holds = work->loads.items[i - 1] == load;
    if (!holds && !CT_PUSH(work->loads, load))
        return NULL;
    if (!holds)
        load->holders++;
    work->cost += cost + (holds ? 0 : HOLDING_COST);
    return ct_words_add(&work->items, size);
}

static bool merge_first(struct ct_reduction *reduction, struct ct_error *error)
{
    const struct ct_reducer *reducer = &reduction->reducer;
    struct ct_work *work = reduction->first;
    ct_pool_finish(reduction->feeds->pool, &work->task);
    if (work->failed)
        *error = work->error;
    if (work->failed || (reducer->merge && !reducer->merge(reducer->context, work, error)))
        return false;
    while (work->loads.count)
        ct_load_release(reduction->feeds, work->loads.items[--work->loads.count]);
    reduction->first = work->next;
    reduction->submitted--;
    work->next = reduction->spare;
    reduction->spare = work;
    return true;
}

bool ct_reduction_submit(struct ct_reduction *reduction, ct_carrier *carry, struct ct_error *error)
{
    struct ct_work *work = reduction->open;
    unsigned jobs = reduction->reducer.is_serial ? 1 : reduction->feeds->jobs;
    struct ct_work *next = work->items.count ? take_work(reduction) : work;
    if (!next)
        return ct_fail_memory(error);
    if (next == work)
        return true;
    reduction->open = next;
    if (carry && !carry(reduction->reducer.context, work))
        return ct_fail_memory(error);
    *(reduction->first ? &reduction->last->next : &reduction->first) = work;
    reduction->last = work;
    reduction->submitted++;
    work->round = reduction->round;
    if (jobs > 1)
        ct_pool_offer(reduction->feeds->pool, &work->task, true);
    else
        consume(&work->task, 0);
    while (reduction->first &&
           (reduction->first->task.state == CT_TASK_DONE || reduction->submitted > jobs + 4))
        if (!merge_first(reduction, error))
            return false;
    return true;
}

bool ct_reduction_drain(struct ct_reduction *reduction, struct ct_error *error)
{
    while (reduction->first)
        if (!merge_first(reduction, error))
            return false;
    return true;
}

struct finishing {
    struct ct_task task;
    const struct ct_reducer *reducer;
    void *local;
    bool failed;
    struct ct_error error;
};

static void finish(struct ct_task *task, unsigned thread)
{
    (void)thread;
    struct finishing *finishing = (struct finishing *)task;
    finishing->failed = !finishing->reducer->finish(finishing->local, &finishing->error);
}

bool ct_reduction_finish(struct ct_reduction *reduction, struct ct_error *error)
{
    struct ct_feeds *feeds = reduction->feeds;
    if (!reduction->reducer.finish)
        return true;
    struct finishing *all = calloc(feeds->jobs, sizeof *all);
    if (!all)
        return ct_fail_memory(error);
    /* A thread that has only decoded may still help. Without memory it does not. */
    for (unsigned i = 0; i < ct_pool_threads(feeds->pool); i++)
        if (!reduction->locals[i])
            reduction->locals[i] =
                reduction->reducer.create(reduction->reducer.context, &feeds->decoding.workers[i].walker);
    for (unsigned i = 0; i < feeds->jobs; i++) {
        all[i].task.run = finish;
        all[i].reducer = &reduction->reducer;
        if ((all[i].local = reduction->locals[i]))
            ct_pool_offer(feeds->pool, &all[i].task, false);
    }
    bool done = true;
    for (unsigned i = 0; i < feeds->jobs; i++) {
        ct_pool_finish(feeds->pool, &all[i].task);
        if (all[i].failed)
            *error = all[i].error;
        done &= !all[i].failed;
    }
    free(all);
    return done;
}
