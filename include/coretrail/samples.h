/* A capture's samples, recorded and synthesized from trace, in the order that perf script prints them. */
#ifndef CORETRAIL_SAMPLES_H
#define CORETRAIL_SAMPLES_H

#include <coretrail/filter.h>
#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What kind of branch a sample is. The values are those of perf's dlfilter interface. */
enum ct_branch_flags {
    CT_FLAG_BRANCH = 1 << 0,
    CT_FLAG_CALL = 1 << 1,
    CT_FLAG_RETURN = 1 << 2,
    CT_FLAG_CONDITIONAL = 1 << 3,
    CT_FLAG_SYSCALLRET = 1 << 4,
    CT_FLAG_ASYNC = 1 << 5,
    CT_FLAG_INTERRUPT = 1 << 6,
    CT_FLAG_TX_ABORT = 1 << 7,
    CT_FLAG_TRACE_BEGIN = 1 << 8,
    CT_FLAG_TRACE_END = 1 << 9,
    CT_FLAG_NOT_TAKEN = 1 << 16,
};

enum ct_sample_kind { CT_SAMPLE_RECORDED, CT_SAMPLE_INSTRUCTION, CT_SAMPLE_BRANCH };

/* An entry of a branch stack. Its flags are those of Linux's struct perf_branch_entry. */
struct ct_stack_entry {
    uint64_t from, to, flags;
};

/* A process's mappings at some time. It lives as long as its trace. */
struct ct_space;

struct ct_trace_sample {
    enum ct_sample_kind kind;
    int32_t pid, tid, cpu; /* -1 if unknown */
    const char *event;
    const char *comm; /* NULL if unknown */
    const struct ct_space *space;
    uint64_t time; /* in nanoseconds; 0 if it has none */
    uint64_t period;
    uint64_t ip;
    uint64_t addr;                         /* a branch's target */
    uint32_t flags;                        /* ct_branch_flags */
    const struct ct_stack_entry *branches; /* newest first */
    size_t branch_count;
    const uint64_t *callchain; /* newest first, without perf's context markers */
    size_t callchain_count;
};

/* Zero means the default throughout. */
struct ct_sample_options {
    const char *itrace; /* as for script --itrace */
    bool no_itrace;
    struct ct_filter_options filter;
    uint64_t reserved[8];
};

/* Called on the caller's thread. The samples and their stacks are valid during the call. False cancels. */
typedef bool ct_sample_visitor(void *context, const struct ct_trace_sample *samples, size_t count);

CT_API bool ct_trace_samples(struct ct_trace *trace, const struct ct_sample_options *options,
                             ct_sample_visitor *visit, void *context, struct ct_error *error);

/* Its strings are printable, and live as long as the trace. */
struct ct_code_address {
    const char *binary; /* the recorded path */
    uint64_t address;   /* as in the ELF file; a file offset if that was not found */
    const char *symbol; /* NULL if unknown */
    uint64_t symbol_offset;
    uint64_t reserved[8];
};

/* What a run-time ADDRESS is. False if nothing was mapped there. */
CT_API bool ct_space_resolve(const struct ct_space *space, uint64_t address, struct ct_code_address *result);

#ifdef __cplusplus
}
#endif

#endif
