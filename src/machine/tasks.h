/* Threads, processes and CPUs over time. Changes are made in order of moment. What is first known of a thread
 * or process also holds before that moment, because trace is timed less exactly than records are. */
#ifndef CT_MACHINE_TASKS_H
#define CT_MACHINE_TASKS_H

#include "machine/space.h"

/* A thread as it was at some moment. Every answer holds for moments in [since, until). */
struct ct_thread_view {
    int32_t pid, tid;
    const char *comm;             /* printable and interned; NULL if unknown, where perf prints ":TID" */
    const struct ct_space *space; /* never NULL */
    uint64_t since, until;
    uint64_t space_since; /* when the space began, */
    int32_t mapper;       /* and by which thread's exec or mapping; -1 for none */
};

/* Who the switch and ITRACE_START records put on a CPU, for moments in [since, until). */
struct ct_cpu_view {
    int32_t tid;          /* -1 if there are none */
    bool ends_in_restart; /* the next thread starts the trace anew */
    uint64_t since, until;
};

struct ct_tasks {
    struct ct_spaces *spaces;
    const struct ct_space *kernel;
    struct ct_table threads, processes, cpus;
    struct ct_names comms;
    uint64_t afterlife; /* for how many moments a thread may run on in the kernel after its EXIT record */
    size_t span_count;
    bool has_switches;
};

/* Those that return bool return false when memory runs out. */
bool ct_tasks_init(struct ct_tasks *tasks, struct ct_spaces *spaces, const struct ct_space *kernel,
                   bool moments_are_times);
void ct_tasks_clear(struct ct_tasks *tasks);

/* Visits every space of every process, until VISIT returns false. */
bool ct_tasks_each_space(const struct ct_tasks *tasks,
                         bool (*visit)(void *context, const struct ct_space *space), void *context);

/* The same for every thread, under each of its names. */
bool ct_tasks_each_thread(const struct ct_tasks *tasks,
                          bool (*visit)(void *context, const struct ct_thread_view *thread), void *context);

/* Notes that TID belongs to PID. */
bool ct_tasks_meet(struct ct_tasks *tasks, uint64_t moment, int32_t pid, int32_t tid);
bool ct_tasks_rename(struct ct_tasks *tasks, uint64_t moment, const struct ct_side_band *comm);
bool ct_tasks_fork(struct ct_tasks *tasks, uint64_t moment, const struct ct_side_band *fork,
                   bool inherits_mappings);
bool ct_tasks_map(struct ct_tasks *tasks, uint64_t moment, const struct ct_side_band *record,
                  const struct ct_mapping *mapping, bool executable);
bool ct_tasks_run(struct ct_tasks *tasks, uint64_t moment, int32_t cpu, int32_t tid, bool starts_trace);

bool ct_tasks_exit(struct ct_tasks *tasks, uint64_t moment, int32_t pid, int32_t tid);

/* Drops what holds only before HORIZON, and moves the spaces that are left to `spaces`, which the caller has
 * emptied. After a failure, the tasks can only be cleared. */
bool ct_tasks_forget(struct ct_tasks *tasks, uint64_t horizon);

struct ct_thread_view ct_tasks_thread(const struct ct_tasks *tasks, int32_t pid, int32_t tid,
                                      uint64_t moment);
struct ct_cpu_view ct_tasks_running(const struct ct_tasks *tasks, int32_t cpu, uint64_t moment);
uint64_t ct_tasks_trace_start(const struct ct_tasks *tasks, int32_t cpu, uint64_t since, uint64_t until);

#endif
