/* Samples for a user of the library. */
#include "analysis/samples/samples.h"
#include "analysis/source/filter.h"
#include "symbols/symbols.h"

#include <string.h>

enum { BATCH = 256 };

struct batcher {
    struct ct_trace *trace;
    struct ct_filter *filter;
    ct_sample_visitor *visit;
    void *context;
    const struct ct_perf_event *branch_event;
    struct ct_thread_view thread; /* of the latest sample */
    int32_t pid, tid, cpu;
    bool thread_passes;
    CT_VEC(struct ct_stack_entry) branches;
    CT_VEC(uint64_t) callchain;
    size_t count;
    struct ct_trace_sample samples[BATCH];
};

static bool flush(struct batcher *self, struct ct_error *error)
{
    size_t count = self->count;
    self->count = 0;
    return count == 0 || self->visit(self->context, self->samples, count) ||
           ct_fail(error, CT_ERROR_CANCELLED, "cancelled");
}

/* The next round may change what is known of a thread, and free its address space. */
static bool end_round(void *context, struct ct_error *error)
{
    struct batcher *self = context;
    self->thread.until = 0;
    return flush(self, error);
}

/* False if its thread or CPU is filtered out. */
static bool describe(struct batcher *self, const struct ct_sample *sample, struct ct_trace_sample *result)
{
    if (sample->pid != self->pid || sample->tid != self->tid || sample->cpu != self->cpu ||
        sample->moment < self->thread.since || sample->moment >= self->thread.until) {
        self->pid = sample->pid;
        self->tid = sample->tid;
        self->cpu = sample->cpu;
        self->thread =
            ct_machine_thread_on(self->trace->machine, sample->cpu, sample->pid, sample->tid, sample->moment);
        self->thread_passes = ct_filter_thread(self->filter, &self->thread);
    }
    *result = (struct ct_trace_sample){
        .kind = sample->record ? CT_SAMPLE_RECORDED : CT_SAMPLE_INSTRUCTION,
        .pid = sample->pid,
        .tid = sample->tid,
        .cpu = sample->cpu,
        .event = sample->event->name,
        .comm = self->thread.comm,
        .space = sample->space,
        .time = sample->time,
        .period = sample->period,
        .ip = sample->ip,
        .addr = sample->addr,
        .flags = sample->flags,
    };
    return !self->filter || (self->thread_passes && ct_filter_cpu(self->filter, sample->cpu));
}

static bool copy_stacks(struct batcher *self, const struct ct_sample *sample, struct ct_trace_sample *result)
{
    if (!CT_RESERVE(self->branches, sample->branch_count) ||
        !CT_RESERVE(self->callchain, sample->callchain_count))
        return false;
    for (size_t i = 0; i < sample->branch_count; i++)
        memcpy(&self->branches.items[i], &sample->branches[i], sizeof *self->branches.items);
    for (size_t i = 0; i < sample->callchain_count; i++)
        if (sample->callchain[i] < CT_PERF_CONTEXT_MAX)
            self->callchain.items[result->callchain_count++] = sample->callchain[i];
    result->branches = self->branches.items;
    result->branch_count = sample->branch_count;
    result->callchain = self->callchain.items;
    return true;
}

static bool take_sample(void *context, const struct ct_sample *sample, struct ct_error *error)
{
    struct batcher *self = context;
    struct ct_trace_sample *result = &self->samples[self->count];
    if (!describe(self, sample, result) || !ct_filter_time(self->filter, sample->time) ||
        !ct_filter_code(self->filter, sample->space, sample->ip))
        return true;
    bool has_stacks = sample->branch_count || sample->callchain_count;
    if (has_stacks && !copy_stacks(self, sample, result))
        return ct_fail_memory(error);
    /* There is room for one sample's stacks, so such a sample ends its batch. */
    return (++self->count < BATCH && !has_stacks) || flush(self, error);
}

static bool take_batch(void *context, const struct ct_branch_sample *branches, size_t count,
                       struct ct_error *error)
{
    struct batcher *self = context;
    struct ct_trace_sample model;
    const struct ct_sample *common = NULL;
    bool passes = false;
    for (const struct ct_branch_sample *branch = branches; branch < branches + count; branch++) {
        if (!common || branch->common != common) {
            passes = describe(self, common = branch->common, &model);
            model.kind = common->event == self->branch_event ? CT_SAMPLE_BRANCH : CT_SAMPLE_INSTRUCTION;
        }
        if (!passes)
            continue;
        if (self->filter && !(ct_filter_time(self->filter, branch->time) &&
                              ct_filter_code(self->filter, common->space, branch->ip)))
            continue;
        struct ct_trace_sample *result = &self->samples[self->count++];
        *result = model;
        result->time = branch->time;
        result->ip = branch->ip;
        result->addr = branch->addr;
        result->flags = branch->flags;
        if (self->count == BATCH && !flush(self, error))
            return false;
    }
    return true;
}

bool ct_trace_samples(struct ct_trace *trace, const struct ct_sample_options *options,
                      ct_sample_visitor *visit, void *context, struct ct_error *error)
{
    static const struct ct_sample_options defaults;
    options = options ? options : &defaults;
    struct ct_itrace itrace;
    if (!options->no_itrace &&
        !ct_itrace_parse(options->itrace, CT_ITRACE_SCRIPT, trace->capture, &itrace, error))
        return false;
    struct batcher *self = calloc(1, sizeof *self);
    if (!self)
        return ct_fail_memory(error);
    self->trace = trace;
    self->visit = visit;
    self->context = context;
    struct ct_sample_sink sink = {.context = self,
                                  .is_serial = true,
                                  .flush = end_round,
                                  .sample = take_sample,
                                  .branches = take_batch,
                                  .instructions = take_batch};
    struct ct_samples *samples = NULL;
    bool done = ct_filter_open(trace, &options->filter, &self->filter, error) &&
                (samples = ct_samples_open(trace, options->no_itrace ? NULL : &itrace, error));
    sink.within = self->filter;
    if (done)
        self->branch_event = ct_samples_branch_event(samples);
    done = done && ct_samples_run(samples, &sink, error) && flush(self, error) &&
           ct_trace_accept_losses(trace, error);
    if (samples)
        ct_samples_close(samples);
    ct_filter_close(self->filter);
    free(self->branches.items);
    free(self->callchain.items);
    free(self);
    return done;
}

bool ct_space_resolve(const struct ct_space *space, uint64_t address, struct ct_code_address *result)
{
    *result = (struct ct_code_address){0};
    const struct ct_mapping *mapping = ct_space_find(space, address);
    if (!mapping)
        return false;
    const struct ct_symbol *symbol = ct_mapping_symbol(mapping, address, &result->symbol_offset);
    result->binary = mapping->binary->path;
    result->address = ct_mapping_address(mapping, address);
    result->symbol = symbol ? ct_symbol_name(mapping->binary, symbol) : NULL;
    return true;
}
