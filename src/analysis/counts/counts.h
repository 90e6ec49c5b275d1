/* How often each run of instructions and each taken branch executed, per binary and at the binary's own ELF
 * virtual addresses. Counts from any source add up, in any order, to the same result. */
#ifndef CT_ANALYSIS_COUNTS_COUNTS_H
#define CT_ANALYSIS_COUNTS_COUNTS_H

#include "analysis/counts/contexts.h"
#include "analysis/counts/tally.h"

/* The end of an edge that lies in another binary, or in none. */
#define CT_OUTSIDE UINT64_MAX

/* Where some of a binary's code lies in its file. */
struct ct_code_span {
    uint64_t start, end, file_offset;
};

typedef CT_VEC(struct ct_code_span) ct_code_spans;

struct ct_binary_counts {
    struct ct_build_id build_id; /* the key; the path serves if there is none */
    const char *path;            /* as recorded; of several, the first in byte order */
    struct ct_binary *binary;    /* lives as long as its trace; NULL if only counts files had it */
    uint64_t instructions;       /* 0 where instruction lengths are unknown */
    struct ct_count_list runs, edges;
    ct_code_spans code;         /* in order; empty if unknown, as in counts files of version 1 */
    struct ct_table first_runs; /* of addresses, in the order they first ran; only for an order by startup */
    struct ct_context_tree contexts; /* the same instructions and calls again, if the counts have contexts */
};

/* What went into the counts. Weights do not apply to these. */
union ct_counts_totals {
    struct {
        uint64_t trace_bytes, undecoded_bytes, gaps;
        uint64_t stacks;        /* hardware branch stacks */
        uint64_t rejected_runs; /* between two of their entries, that the code cannot have executed */
        uint64_t unplaced_runs; /* in no binary that could be read */
    };
    uint64_t all[6];
};

/* A zeroed one is empty. */
struct ct_counts {
    CT_VEC(struct ct_binary_counts *) binaries; /* by path and build ID, after ct_counts_settle */
    struct ct_names missing;                    /* the paths of binaries that ran but could not be read */
    union ct_counts_totals totals;
    struct ct_count_list shards; /* see shards.h; weights do not apply */
    bool has_contexts;
    struct ct_names paths; /* private */
    struct ct_table by_key;
};

void ct_counts_clear(struct ct_counts *counts);

/* The entry for a binary, added if it was absent. NULL when memory runs out. */
struct ct_binary_counts *ct_counts_entry(struct ct_counts *counts, const char *path,
                                         const struct ct_build_id *build_id);

/* Fills in ENTRY's `code` from its `binary`, unless it is known. False when memory runs out. */
bool ct_counts_find_code(struct ct_binary_counts *entry);

/* Adds WEIGHT times PART, which is settled, and is only fit to be cleared afterwards. WEIGHT is not 0. */
bool ct_counts_absorb(struct ct_counts *counts, struct ct_counts *part, uint64_t weight,
                      struct ct_error *error);

/* Adds WEIGHT times everything that TRACE shows: its CoreSight trace, or else its hardware branch stacks. */
bool ct_counts_add_trace(struct ct_counts *counts, struct ct_trace *trace,
                         const struct ct_tally_options *options, uint64_t weight, struct ct_error *error);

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

/* The index of the first instruction at or after ADDRESS, or else their number. */
size_t ct_instruction_search(const ct_instruction_counts *instructions, uint64_t address);

/* How often the instruction at ADDRESS ran. */
uint64_t ct_instruction_count_at(const ct_instruction_counts *instructions, uint64_t address);

/* Whether any instruction from START up to END ran. */
bool ct_any_instruction_ran(const ct_instruction_counts *instructions, uint64_t start, uint64_t end);

#endif
