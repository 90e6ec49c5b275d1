/* A tree of stacks by name alone: those that read the same are one. */
#ifndef CT_ANALYSIS_CALLS_FLAMES_H
#define CT_ANALYSIS_CALLS_FLAMES_H

#include "analysis/calls/call_tree.h"

struct ct_flame {
    const char *name;
    const struct ct_frame *frame; /* one of those with that name; NULL for the root and for a comm */
    uint64_t self, total;         /* the total is never 0 */
    uint64_t calls;
    uint32_t depth; /* 0 for the root */
    uint32_t size;  /* of its subtree, itself included */
};

/* The weight of a binary's own code. */
struct ct_binary_share {
    const char *binary; /* interned */
    uint64_t weight;
};

/* A zeroed one is empty. */
struct ct_flames {
    CT_VEC(struct ct_flame) list; /* in preorder, once they are laid out; empty if nothing has weight */
    uint32_t depth;               /* the greatest */
    struct ct_table shares;       /* from a tree; heaviest first, and so no longer searchable */
    struct ct_table growing;
};

/* The number of the flame called NAME, which is interned, below PARENT. The root is 0. CT_NONE when memory
 * runs out, and below CT_NONE. */
uint32_t ct_flames_child(struct ct_flames *flames, uint32_t parent, const char *name,
                         const struct ct_frame *frame);
void ct_flames_weigh(struct ct_flames *flames, uint32_t flame, uint64_t weight, uint64_t calls);

/* Fills the list, with siblings by name or heaviest first. False when memory runs out. */
bool ct_flames_lay_out(struct ct_flames *flames, bool heaviest_first);

/* The tree's stacks of EVENT, each below its comm, less what filters exclude. They point into the tree.
 * Unless FINEST is 0, a flame that is lighter than that fraction of the whole stands for its callees too. */
bool ct_flames_from_tree(struct ct_flames *flames, const struct ct_call_tree *tree,
                         const struct ct_perf_event *event, unsigned finest, struct ct_error *error);

void ct_flames_clear(struct ct_flames *flames);

#endif
