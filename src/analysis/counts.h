/* How often each run of instructions and each taken branch executed, per binary and at the binary's own ELF
 * virtual addresses. Counts from any source add up, in any order, to the same result. */
#ifndef CT_ANALYSIS_COUNTS_H
#define CT_ANALYSIS_COUNTS_H

#include "session/tally.h"

/* The end of an edge that lies in another binary, or in none. */
#define CT_OUTSIDE UINT64_MAX

/* A run, from its first instruction to its last, or an edge, from a taken branch to its target. */
struct ct_count {
    uint64_t from, to;
    uint64_t count; /* never 0; sums stop at UINT64_MAX */
    uint8_t isa;    /* of a run */
    uint8_t flags;  /* an edge's ct_instruction_flags; CT_IS_SKIPPED if a run ends at an untaken branch */
};

/* Sorted by every field but the count. Two items may differ in `isa` or `flags` alone. */
struct ct_count_list {
    struct ct_count *items;
    size_t count, capacity;
    size_t settled; /* how many leading items are sorted: all of them, after ct_counts_settle */
};

struct ct_binary_counts {
    struct ct_build_id build_id; /* the key; the path serves if there is none */
    const char *path;            /* as recorded; of several, the first in byte order */
    struct ct_binary *binary;    /* lives as long as its trace; NULL if only counts files had it */
    uint64_t first_segment;      /* the virtual address of the first PT_LOAD */
    uint64_t instructions;       /* 0 where instruction lengths are unknown */
    struct ct_count_list runs, edges;
};

/* What went into the counts. Weights do not apply to these. */
struct ct_counts_totals {
    uint64_t trace_bytes, undecoded_bytes, gaps;
    uint64_t stacks;        /* hardware branch stacks */
    uint64_t rejected_runs; /* between two of their entries, that the code cannot have executed */
    uint64_t unplaced_runs; /* in no binary that could be read */
};

/* A zeroed one is empty. */
struct ct_counts {
    CT_VEC(struct ct_binary_counts *) binaries; /* by path and build ID, after ct_counts_settle */
    struct ct_names missing;                    /* the paths of binaries that ran but could not be read */
    struct ct_counts_totals totals;
    struct ct_names keys, paths; /* private */
    CT_VEC(struct ct_binary_counts *) by_key;
};

void ct_counts_clear(struct ct_counts *counts);

/* Adds WEIGHT times everything that TRACE shows: its CoreSight trace, or else its hardware branch stacks. */
bool ct_counts_add_trace(struct ct_counts *counts, struct ct_trace *trace,
                         const struct ct_tally_options *shard, uint64_t weight, struct ct_error *error);

/* For a caller with its own source of runs and edges at run-time addresses, such as a filtered walk. PRODUCE
 * passes them to the sink that it is given. */
typedef bool ct_count_producer(void *context, const struct ct_tally_sink *sink, struct ct_error *error);
bool ct_counts_add_from(struct ct_counts *counts, ct_count_producer *produce, void *context, uint64_t weight,
                        struct ct_error *error);

/* Sorts and combines what was added. Call it before reading the counts. */
bool ct_counts_settle(struct ct_counts *counts, struct ct_error *error);

struct ct_instruction_count {
    uint64_t address;
    uint64_t count;
    uint64_t taken; /* how many of those times it branched */
    uint8_t size, isa;
    uint8_t flags; /* ct_instruction_flags */
};

typedef CT_VEC(struct ct_instruction_count) ct_instruction_counts;

/* Appends each instruction that ran, in address order. COUNTS has its `binary`. Where instruction lengths are
 * unknown (CT_ISA_OTHER), each byte stands as an instruction. */
bool ct_counts_expand(const struct ct_binary_counts *counts, ct_instruction_counts *instructions,
                      struct ct_error *error);

/* The index of the first item in a settled list whose `from` is at least ADDRESS; `count` if there is none.
 */
size_t ct_count_list_search(const struct ct_count_list *list, uint64_t address);

static inline uint64_t ct_saturating_add(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t ct_saturating_multiply(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

#endif
