/* Counts and call trees as objects. What each gives lasts until it is freed. */
#ifndef CORETRAIL_RESULTS_H
#define CORETRAIL_RESULTS_H

#include <coretrail/selection.h>
#include <coretrail/source.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Addresses here are as in the ELF file. */
struct ct_counted_instruction {
    uint64_t address, count;
    uint64_t taken; /* how many of those times it branched */
};

/* A taken branch. An end that lies outside the binary, or that the trace does not show, is UINT64_MAX. */
struct ct_counted_edge {
    uint64_t source, target, count;
};

struct ct_counted_binary {
    const char *path;                                  /* as recorded; it lives as long as the trace */
    const char *build_id;                              /* in hexadecimal; empty if it has none */
    const struct ct_counted_instruction *instructions; /* those that ran, in order of address */
    size_t instruction_count;
    const struct ct_counted_edge *edges; /* in order of source and target */
    size_t edge_count;
};

struct ct_code_counts;

/* From trace, or else from hardware branch stacks. FILTER may be NULL. */
CT_API struct ct_code_counts *ct_trace_counts(struct ct_trace *trace, const struct ct_filter_options *filter,
                                              struct ct_error *error);
CT_API void ct_code_counts_free(struct ct_code_counts *counts);

/* In order of path; NULL past the last. */
CT_API const struct ct_counted_binary *ct_code_counts_binary(const struct ct_code_counts *counts,
                                                             size_t index);

/* As ct_space_source, for one of that binary's own addresses, while the trace is open. */
CT_API bool ct_code_counts_source(const struct ct_code_counts *counts, size_t index, uint64_t address,
                                  unsigned depth, struct ct_source_frame *frame);

/* A function as its parent called or inlined it. Its strings are printable. */
struct ct_tree_node {
    size_t parent;      /* a lower index; SIZE_MAX for a root, which stands for a thread and an event */
    const char *name;   /* a root's is its thread's */
    const char *binary; /* NULL for a root */
    const char *unit;   /* of the weights: "instructions", say, or an event's name */
    int32_t pid, tid;
    uint64_t self, total; /* weights without and with its descendants */
    uint64_t calls;       /* 0 in a tree of samples */
    bool is_inlined;
};

struct ct_tree;

/* SELECTION may be NULL. */
CT_API struct ct_tree *ct_trace_call_tree(struct ct_trace *trace, const struct ct_selection *selection,
                                          struct ct_error *error);
CT_API void ct_tree_free(struct ct_tree *tree);

/* NULL past the last. */
CT_API const struct ct_tree_node *ct_tree_node_at(const struct ct_tree *tree, size_t index);

#ifdef __cplusplus
}
#endif

#endif
