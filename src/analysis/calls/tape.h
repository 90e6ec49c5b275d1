/* All that one process ran in user mode, or all that firmware ran, kept in memory so that a debugger can move
 * through it both ways. */
#ifndef CT_ANALYSIS_CALLS_TAPE_H
#define CT_ANALYSIS_CALLS_TAPE_H

#include "analysis/stacks/within.h"

/* Steps of one thread, with the stack that they start from. */
struct ct_take {
    const struct ct_call *stack;
    const union ct_take_word *words;
    uint64_t first, end; /* its instructions, counted along the whole tape */
    uint32_t thread;     /* an index */
    uint32_t arrival;    /* the flags of the branch that led to it */
};

/* Some code, where the process had it. */
struct ct_loaded_code {
    const struct ct_region *region;
    uint64_t bias;
};

/* What to add to the binary's own addresses. */
static inline uint64_t ct_load_bias(const struct ct_loaded_code *code)
{
    return code->bias - ct_mapping_address(&code->region->mapping, code->region->mapping.start);
}

struct ct_tape_thread {
    uint32_t number;  /* the follower's */
    int32_t tid;      /* below 1 where the trace names none */
    const char *comm; /* or NULL */
};

struct ct_tape {
    int32_t pid;
    enum ct_isa isa; /* as in a ct_mode */
    bool is_m_profile;
    uint64_t instructions;
    CT_VEC(struct ct_take) takes;  /* in order of time */
    struct ct_table code, threads; /* of the two structs above, in order of first use */

    struct ct_trace *trace;
    struct ct_filter *filter;
    struct ct_session *session;
    struct ct_follower follower;
    struct ct_within within;
    struct ct_stack stack;
    const struct ct_binary *program; /* or NULL */
    uint64_t program_bias;
    uint64_t words; /* of all takes */
    const struct ct_take *unpacked;
    CT_VEC(struct ct_step) steps;           /* of that take; there is room for any */
    bool has_other_process, has_other_kind; /* of code; both were left out */
};

/* Takes the first process that the filter leaves, from its last exec on. Clear it afterwards, even on
 * failure. */
bool ct_tape_fill(struct ct_tape *tape, struct ct_trace *trace, const struct ct_filter_options *filter,
                  struct ct_error *error);
void ct_tape_clear(struct ct_tape *tape);

/* The mapping that holds one of the process's addresses. False if no code there ran. */
bool ct_tape_mapping(const struct ct_tape *tape, uint64_t address, struct ct_mapping *mapping);

/* A point is the moment before one of the tape's instructions, and has its number. */
#define CT_NO_POINT UINT64_MAX

const struct ct_take *ct_tape_take(const struct ct_tape *tape, uint64_t point);

/* A thread's first point at or after POINT, and its last before it. CT_NO_POINT if it has none. */
uint64_t ct_tape_next(const struct ct_tape *tape, uint32_t thread, uint64_t point);
uint64_t ct_tape_previous(const struct ct_tape *tape, uint32_t thread, uint64_t point);

/* The instruction at POINT, as a branch with no target. Its flags are 0 unless it is one. */
struct ct_branch ct_tape_instruction(struct ct_tape *tape, uint64_t point);

/* Valid until the next call. */
struct ct_stack ct_tape_stack(struct ct_tape *tape, uint64_t point);

#define CT_ANY_THREAD UINT32_MAX

struct ct_tape_search {
    uint64_t first, end; /* points */
    bool backwards;
    uint32_t thread;
    const uint64_t *addresses;
    size_t count;
    const uint64_t *starts; /* by thread, the point that it goes on or back from; or NULL */
};

/* The first point, or the last, that is at one of the addresses. */
uint64_t ct_tape_find(struct ct_tape *tape, struct ct_tape_search search);

#endif
