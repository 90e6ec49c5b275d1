/* The code that has been seen to run, as blocks, and the steps through them that the trace has asked for. It
 * is built lazily by one thread. Steps, paths and ranges never move, so other threads may read those handed
 * to them.
 */
#ifndef CT_FLOW_GRAPH_H
#define CT_FLOW_GRAPH_H

#include "flow/scan.h"

#include <stdatomic.h>
#include <stddef.h>

/* Blocks, ranges and tokens are numbered from 1. */
struct ct_block {
    struct ct_location at;
    /* In a graph that keeps runs, how far back the target of the latest taken branch is, which makes each way
     * into a block a block of its own. Otherwise 0. */
    uint32_t run_length;
    uint32_t older; /* with the same hash */
    /* For an N and an E atom, once it is known to fit: its range, or else 0, and the block after that. */
    struct ct_way {
        uint32_t range, next;
    } ways[2];
};

static inline uint64_t ct_block_run_start(const struct ct_block *block)
{
    return block->at.address - block->run_length;
}

/* What counting runs and edges needs to know of a range: the block that it is in, and the next, or 0. */
struct ct_range_ends {
    uint32_t from, to;
};

enum ct_outcome {
    CT_GOES_ON = 0,
    CT_NEEDS_TARGET = 1 << 0,     /* it ends in a taken indirect branch */
    CT_LEAVES_EXCEPTION = 1 << 1, /* which is an exception return */
    CT_NO_CODE = 1 << 2,          /* at the block that it leads to */
    CT_MISMATCH = 1 << 3,         /* the code cannot have done this; there is no step */
    CT_SUSPECT = 1 << 4,          /* the same, in a lenient graph, which walks on */
};

/* The remembered answer to one question about a block. `from` is 0 in a free slot. */
struct ct_link {
    uint32_t from, question;
    uint64_t argument;
    uint32_t to;    /* the block that execution gets to, or 0 */
    uint32_t token; /* 0 if nothing ran */
    uint32_t instructions;
    uint16_t taken;
    uint8_t atoms_used; /* an indirect branch or a fault stops it early */
    uint8_t outcome;
};

/* Lower questions are atoms, as packets hold them. */
enum ct_question {
    CT_ASK_UNTIL = 1 << 25,   /* straight on to the address in the argument */
    CT_ASK_THROUGH,           /* the same past untaken branches, and then the branch there is taken */
    CT_ASK_TARGET,            /* `from` is a token, whose indirect branch went to the argument */
    CT_ASK_COUNTED = 2 << 25, /* plus how many instructions run before the argument's address is next */
    CT_ASK_RANGE = 3 << 25,   /* the argument is the second half of a ct_range that is known to have run */
    CT_ASK_FREELY = 4 << 25,  /* from here on, for ct_graph_add() */
};

struct ct_graph_options {
    bool lenient, keeps_runs;
};

struct ct_graph {
    struct ct_link *links, *links_end; /* none lies past the second */
    size_t link_count;
    size_t link_mask;
    uint32_t *newest_blocks; /* by hash; the bits above the number are a filter for all its older ones too */
    struct ct_block *blocks;
    struct ct_step *steps;
    uint32_t *paths;
    struct ct_range *ranges;
    struct ct_range_ends *ends; /* by range, if it keeps runs */
    uint32_t *targets;          /* and by token, the block that it leads to */
    uint32_t block_count, step_count, path_length, range_count;
    struct ct_graph_options options;
    bool full;   /* ask it nothing new after the present packet: make another */
    bool failed; /* memory ran out, and answers since have been mismatches */
    atomic_uint references;
};

struct ct_graph *ct_graph_create(struct ct_graph_options options);
void ct_graph_release(struct ct_graph *graph);

/* For the thread that builds it: releases it, and at once frees what readers do not need. */
void ct_graph_abandon(struct ct_graph *graph);

static inline struct ct_graph *ct_graph_retain(struct ct_graph *graph)
{
    atomic_fetch_add(&graph->references, 1);
    return graph;
}

/* The block that starts a run AT. */
uint32_t ct_graph_enter(struct ct_graph *graph, const struct ct_location *at);

/* The slot where a link most likely is. FROM is what a decoder learns last, so it is only added: the table
 * goes on past the last hash for as far as it can reach. */
static inline struct ct_link *ct_link_home(struct ct_link *links, size_t mask, uint32_t from,
                                           uint32_t question, uint64_t argument)
{
    uint64_t hash = (argument + (uint64_t)question * 9) * 0x9e3779b97f4a7c15ULL;
    struct ct_link *row = &links[hash >> 44 & mask];
    __asm__("" : "+r"(row)); /* or compilers add FROM first */
    return row + from;
}

static inline bool ct_link_is(const struct ct_link *link, uint32_t from, uint32_t question, uint64_t argument)
{
    return link->from == from && link->question == question && link->argument == argument;
}

/* Links are valid until the graph is next asked something. NULL if there is none yet. */
const struct ct_link *ct_graph_find(struct ct_graph *graph, uint32_t from, uint32_t question,
                                    uint64_t argument);
const struct ct_link *ct_graph_add(struct ct_graph *graph, const struct ct_link *link);

/* Works out the answer. For CT_ASK_TARGET, ct_graph_jump() does. */
const struct ct_link *ct_graph_answer(struct ct_graph *graph, uint32_t from, uint32_t question,
                                      uint64_t argument);

static inline const struct ct_link *ct_graph_ask(struct ct_graph *graph, uint32_t from, uint32_t question,
                                                 uint64_t argument)
{
    const struct ct_link *link = ct_link_home(graph->links, graph->link_mask, from, question, argument);
    return ct_link_is(link, from, question, argument) ? link
                                                      : ct_graph_answer(graph, from, question, argument);
}

/* Where TOKEN's indirect branch went. The link's token is the same step, but knows its target. */
const struct ct_link *ct_graph_jump(struct ct_graph *graph, uint32_t token, const struct ct_location *target);

/* Follows the atoms of up to eight packets from LINK's `from`, and fills in its answer without remembering
 * it. If they end in a taken indirect branch, that goes to TARGET unless it is NULL. False if it stops early.
 */
bool ct_graph_follow(struct ct_graph *graph, const uint32_t *packets, size_t packet_count,
                     const struct ct_location *target, struct ct_link *link);

/* For walks: numbers a range of the block FROM, which leads to the block TO. */
uint32_t ct_graph_add_range(struct ct_graph *graph, const struct ct_range *range, uint32_t from, uint32_t to);

/* Appends a range to the step under construction, which is the one past the last. */
static inline void ct_graph_extend(struct ct_graph *graph, uint32_t number)
{
    struct ct_step *step = &graph->steps[graph->step_count];
    const struct ct_range *range = &graph->ranges[number];
    unsigned taken = range->flags / CT_IS_TAKEN & 1;
    graph->paths[graph->path_length + step->range_count++] = number;
    step->instructions += range->instructions;
    step->taken = (uint16_t)(step->taken + taken);
    step->calls_and_indirects =
        (uint16_t)(step->calls_and_indirects + (taken & !!(range->flags & (CT_IS_CALL | CT_IS_INDIRECT))));
}

/* Ends that step, as LINK's. */
void ct_graph_finish(struct ct_graph *graph, struct ct_link *link);

/* The block AT, in a run that began at RUN_START. */
uint32_t ct_graph_continue(struct ct_graph *graph, const struct ct_location *at, uint64_t run_start);

enum { CT_MAX_STEPS = 3 << 16, CT_MAX_RANGES = 3 << 17, CT_MAX_STEP_RANGES = 1 << 15 };

#endif
