/* Weights by call stack: what reports, flame graphs and pprof profiles are made from. */
#ifndef CT_ANALYSIS_CALLS_CALL_TREE_H
#define CT_ANALYSIS_CALLS_CALL_TREE_H

#include "analysis/source/frames.h"
#include "engine/session.h"

#include <coretrail/selection.h>

enum {
    CT_DEFAULT_MAX_STACK = 1024,
    CT_RECENT_CHILD_BITS = 15,
};

/* Whose stacks a root holds. */
struct ct_stack_owner {
    const struct ct_perf_event *event; /* NULL for exact counts */
    const char *comm;                  /* interned in the frames; NULL if not asked for */
    int32_t pid, tid, cpu;             /* -1 if unknown or not asked for */
    uint32_t excluded; /* by the filter, though it still counts towards absolute percentages */
};

/* A function called by its parent, or inlined in it. A parent comes before its children. */
struct ct_call_node {
    uint32_t parent; /* CT_NONE for a root */
    uint32_t frame;  /* a root's is the index of its task */
    uint64_t weight; /* these three are its own, without its children's */
    uint64_t count;  /* of instructions or of samples */
    uint64_t calls;
};

struct ct_branch_key {
    uint32_t root, from, to; /* a node and two frames */
    uint16_t cycles;
    uint16_t prediction; /* CT_PERF_ENTRY_MISPREDICTED, CT_PERF_ENTRY_PREDICTED or neither */
};

struct ct_branch_count {
    struct ct_branch_key key;
    uint64_t count;
};

enum ct_tree_shape {
    CT_TREE_FLAT,     /* no callers */
    CT_TREE_STACKS,   /* callers, then callees */
    CT_TREE_HISTORY,  /* a sample's address, then the branches that led to it, newest first, then its callers
                       */
    CT_TREE_BRANCHES, /* only roots, and `branches` */
};

struct ct_call_tree_options {
    enum ct_tree_shape shape;
    struct ct_frame_detail detail;
    bool by_comm, by_thread, by_cpu;
    bool has_twins; /* a node of exact stacks may have several children of one frame, which is faster */
    bool in_order;  /* nodes must have the same numbers for any number of threads, which takes sorting */
};

struct ct_recent_child {
    uint32_t parent, frame; /* the innermost of an inline chain */
    uint32_t node;          /* never 0, which is a root */
};

struct ct_call_tree {
    struct ct_call_tree_options options;
    enum ct_weight weight;
    unsigned max_stack;
    bool cuts_stacks; /* at that depth, as was asked. Otherwise exact stacks only leave out repeats there. */
    struct ct_filter *filter;
    struct ct_samples *samples; /* NULL for exact counts */
    struct ct_frames *frames;
    struct ct_table tasks, nodes, branches;
    /* Those that have a root: the capture's in its order, then synthesized ones. Exact counts have one, NULL.
     */
    CT_VEC(const struct ct_perf_event *) events;
    bool has_callers; /* of trace, or of some sample */
    uint64_t lost_samples;
    struct ct_recent_child recent[1 << CT_RECENT_CHILD_BITS];
};

/* An empty tree, with the filter and the samples that SELECTION asks for. Set its options, then fill it. */
struct ct_call_tree *ct_call_tree_open(struct ct_trace *trace, const struct ct_selection *selection,
                                       struct ct_error *error);
bool ct_call_tree_fill(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error);
void ct_call_tree_close(struct ct_call_tree *tree);

static inline struct ct_call_node *ct_call_node(const struct ct_call_tree *tree, uint32_t index)
{
    return (struct ct_call_node *)tree->nodes.entries + index;
}

static inline const struct ct_stack_owner *ct_root_task(const struct ct_call_tree *tree, uint32_t root)
{
    return ct_table_at(&tree->tasks, ct_call_node(tree, root)->frame);
}

/* What the weights of EVENT, which is NULL for exact counts, are of: "instructions", "cycles:u". */
const char *ct_call_tree_unit(const struct ct_call_tree *tree, const struct ct_perf_event *event);

static inline double ct_percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* The rest is for the code that fills a tree. A node is CT_NONE when memory runs out. */

bool ct_call_tree_add_walk(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error);
bool ct_call_tree_add_tally(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error);
bool ct_call_tree_add_samples(struct ct_call_tree *tree, struct ct_trace *trace, struct ct_error *error);

/* THREAD may be NULL if neither the options nor the filter care. */
uint32_t ct_call_tree_root(struct ct_call_tree *tree, const struct ct_perf_event *event,
                           const struct ct_thread_view *thread, int32_t cpu);

/* The root of exact counts that one lane is adding to. */
struct ct_owner {
    struct ct_place place;
    uint32_t root;
};

/* Sets *ROOT to that of the session's latest slice, or to CT_NONE if the filter does not take its CPU or its
 * time, at a change of which it is cut. OWNERS are by lane. */
typedef CT_VEC(struct ct_owner) ct_owners;
bool ct_call_tree_own(struct ct_call_tree *tree, ct_owners *owners, struct ct_session *session,
                      const struct ct_slice *slice, uint32_t *root, struct ct_error *error);

uint32_t ct_call_tree_add_child(struct ct_call_tree *tree, uint32_t parent, uint32_t frame);

/* The node of FRAME, through the frames that it is inlined in, below PARENT. */
static inline uint32_t ct_call_tree_child(struct ct_call_tree *tree, uint32_t parent, uint32_t frame)
{
    uint64_t hash = ((uint64_t)parent << 32 | frame) * 0x9e3779b97f4a7c15ULL;
    struct ct_recent_child *recent = &tree->recent[hash >> (64 - CT_RECENT_CHILD_BITS)];
    if (recent->parent != parent || recent->frame != frame || !recent->node)
        *recent = (struct ct_recent_child){parent, frame, ct_call_tree_add_child(tree, parent, frame)};
    return recent->node;
}

/* False when memory runs out, or has run out for one of KEY's frames. */
bool ct_call_tree_add_branch(struct ct_call_tree *tree, struct ct_branch_key key, uint64_t count);

#endif
