/* One binary's runs and edges by calling context: the chain of its own call sites that led to them. A chain
 * starts anew wherever the binary is entered from another. */
#ifndef CT_ANALYSIS_COUNTS_CONTEXTS_H
#define CT_ANALYSIS_COUNTS_CONTEXTS_H

#include "analysis/counts/count_list.h"
#include "base/table.h"

enum { CT_ROOT_CONTEXT = 0, CT_DEEPEST_CONTEXT = 256 };
#define CT_NO_CONTEXT UINT32_MAX

struct ct_context_counts {
    struct ct_context_key {
        uint64_t site;   /* the address of a call or a tail call, which ran in the parent */
        uint32_t parent; /* it comes before its children */
        uint32_t depth;  /* 0 for the root, which has no site */
    } key;
    struct ct_count_list runs;
    struct ct_count_list edges; /* its calls and tail calls */
};

/* A zeroed one is empty. Once it has any context, the first is the root. */
struct ct_context_tree {
    struct ct_table table;
};

static inline struct ct_context_counts *ct_context_at(const struct ct_context_tree *tree, size_t index)
{
    return (struct ct_context_counts *)tree->table.entries + index;
}

/* Those that return a bool return false when memory runs out, and the others CT_NO_CONTEXT. */

bool ct_context_add_root(struct ct_context_tree *tree);

/* The context of what SITE calls in PARENT. A site that is on the chain already leads back to where it first
 * led, so recursion makes no new contexts. Past CT_DEEPEST_CONTEXT the chain starts anew. */
uint32_t ct_context_enter(struct ct_context_tree *tree, uint32_t parent, uint64_t site);

/* The same without adding one: CT_NO_CONTEXT if it is absent. */
uint32_t ct_context_find(const struct ct_context_tree *tree, uint32_t parent, uint64_t site);

/* Adds WEIGHT times PART, which is settled, and is only fit to be cleared afterwards. */
bool ct_context_tree_absorb(struct ct_context_tree *tree, struct ct_context_tree *part, uint64_t weight);

/* Settles every list, drops the contexts below which nothing ran, and orders the rest by depth, parent and
 * site. */
bool ct_context_tree_settle(struct ct_context_tree *tree);

void ct_context_tree_clear(struct ct_context_tree *tree);

#endif
