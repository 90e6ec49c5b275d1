#include "analysis/stacks/threads.h"

struct thread_key {
    int32_t tid, cpu;
};

struct thread_entry {
    struct thread_key key;
    struct ct_followed_thread *thread;
    bool was_described; /* by the machine */
};

void ct_threads_init(struct ct_followed_threads *threads, const struct ct_machine *machine)
{
    *threads =
        (struct ct_followed_threads){CT_TABLE(struct thread_key, struct thread_entry), .machine = machine};
}

static void free_thread(struct ct_followed_thread *thread)
{
    free(thread->history.start);
    free(thread);
}

void ct_threads_clear(struct ct_followed_threads *threads)
{
    for (size_t i = 0; i < threads->table.count; i++)
        free_thread(((struct thread_entry *)ct_table_at(&threads->table, i))->thread);
    ct_table_clear(&threads->table);
}

/* Every CPU's idle thread has ID 0, and an unknown thread is known only by its CPU. */
static struct thread_key key_of(int32_t tid, int32_t cpu)
{
    return (struct thread_key){tid, tid > 0 ? -1 : cpu};
}

struct ct_followed_thread *ct_threads_find(struct ct_followed_threads *threads, int32_t tid, int32_t cpu)
{
    struct thread_key key = key_of(tid, cpu);
    struct thread_entry *entry = ct_table_find(&threads->table, &key);
    if (!entry)
        return NULL;
    struct ct_followed_thread *thread = entry->thread;
    if (thread->generation != threads->generation) {
        thread->generation = threads->generation;
        thread->suspended_address = 0;
        ct_forget_branches(thread);
        ct_forget_stack(thread);
    }
    return thread;
}

static bool is_gone(const struct ct_followed_threads *threads, const struct thread_entry *entry)
{
    return entry->was_described && !entry->thread->lanes &&
           ct_machine_thread(threads->machine, -1, entry->key.tid, UINT64_MAX).pid < 0;
}

/* Frees the threads that the machine has forgotten, as it does in a pipe once they have exited. */
static bool tidy_threads(struct ct_followed_threads *threads)
{
    struct ct_table kept = CT_TABLE(struct thread_key, struct thread_entry);
    bool done = true;
    for (size_t i = 0; i < threads->table.count; i++) {
        struct thread_entry *entry = ct_table_at(&threads->table, i), *copy = NULL;
        if (!is_gone(threads, entry) && (copy = ct_table_add(&kept, &entry->key, NULL))) {
            *copy = *entry;
            continue;
        }
        done &= is_gone(threads, entry);
        free_thread(entry->thread);
    }
    ct_table_clear(&threads->table);
    threads->table = kept;
    threads->count_when_tidied = (uint32_t)kept.count;
    return done;
}

struct ct_followed_thread *ct_threads_add(struct ct_followed_threads *threads, const struct ct_place *place)
{
    enum { LEAST_THREADS = 256 };
    if (threads->table.count >= 2 * threads->count_when_tidied + LEAST_THREADS && !tidy_threads(threads))
        return NULL;
    struct thread_key key = key_of(place->tid, place->cpu);
    struct ct_followed_thread *thread = malloc(sizeof *thread);
    struct thread_entry *entry = thread ? ct_table_add(&threads->table, &key, NULL) : NULL;
    if (!entry) {
        free(thread);
        return NULL;
    }
    *thread = (struct ct_followed_thread){.number = threads->met++, .generation = threads->generation};
    entry->was_described = place->comm && place->tid > 0;
    return entry->thread = thread;
}
