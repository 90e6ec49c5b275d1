#include "analysis/samples/attach.h"

/* Trace goes on through the interrupt that takes a sample, and those branches are trimmed. */
unsigned ct_attach_kept_branches(const struct ct_itrace *itrace, const struct ct_capture *capture)
{
    enum { USER_SLACK = 1, KERNEL_SLACK = 1024 };
    CT_EACH (event, capture->events)
        if (event->is_trace && !(event->attr.flags & CT_PERF_ATTR_EXCLUDE_KERNEL))
            return itrace->last_branch_size + KERNEL_SLACK;
    return itrace->last_branch_size + USER_SLACK;
}

/* Whether BRANCH can be the last one before the sample. NEWER is the branch after it, or NULL. */
static bool leads_to(const struct ct_sample *sample, const struct ct_branch_entry *branch,
                     const struct ct_branch_entry *newer)
{
    if (!ct_is_kernel_address(sample->space, branch->to))
        return true;
    return ct_is_kernel_address(sample->space, sample->ip) &&
           (!ct_is_kernel_address(sample->space, branch->from) ||
            (sample->ip >= branch->to && (!newer || sample->ip <= newer->from)));
}

static void attach_branches(const struct ct_itrace *itrace, struct ct_history *history, size_t kept,
                            struct ct_sample *sample)
{
    size_t count = ct_history_count(history, kept), first = 0;
    while (first < count &&
           !leads_to(sample, &history->newest[first], first ? &history->newest[first - 1] : NULL))
        first++;
    sample->branch_count = CT_MIN(count - first, itrace->last_branch_size);
    sample->branches = sample->branch_count ? history->newest + first : NULL;
    history->newest = history->end;
}

/* A stack stays true while its thread is traced. One whose trace has stopped is good for one sample. */
static void attach_chain(const struct ct_itrace *itrace, struct ct_followed_thread *thread,
                         struct ct_sample *sample, uint64_t *chain)
{
    const struct ct_call *call = thread->stack;
    while (call && ct_return_address(&call->branch) != sample->ip &&
           ct_is_kernel_address(sample->space, ct_return_address(&call->branch)))
        call = call->caller;
    sample->callchain = chain;
    sample->callchain_count =
        ct_stack_chain((struct ct_stack){.base = call}, sample, false, chain, itrace->callchain_size + 1);
    if (thread->stopped)
        thread->stack = NULL;
}

void ct_attach_history(const struct ct_itrace *itrace, struct ct_follower *follower, struct ct_sample *sample,
                       uint64_t chain[CT_ITRACE_MAX_SIZE + 1])
{
    struct ct_followed_thread *thread = ct_threads_find(&follower->threads, sample->tid, sample->cpu);
    bool wants_branches = itrace->add_last_branch && !sample->branch_count;
    if (wants_branches) {
        sample->has_branch_stack = true;
        sample->hardware_index = UINT64_MAX;
    }
    if (thread && wants_branches)
        attach_branches(itrace, &thread->history, follower->options.kept_branches, sample);
    if (thread && itrace->add_callchain && !sample->callchain_count)
        attach_chain(itrace, thread, sample, chain);
}
