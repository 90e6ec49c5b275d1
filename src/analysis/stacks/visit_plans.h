/* The visits that each step of a block graph stands for, worked out when it first runs. */
#ifndef CT_ANALYSIS_STACKS_VISIT_PLANS_H
#define CT_ANALYSIS_STACKS_VISIT_PLANS_H

#include "analysis/stacks/visits.h"

struct ct_planned_visit {
    struct ct_visit visit; /* less its pops and pushes */
    uint32_t flags;        /* ct_branch_flags of its branch; 0 if it cannot change the stack */
    uint8_t source_size;
    uint64_t source, target; /* the target of a step's last branch is 0, for the next step tells */
};

struct ct_plan {
    uint64_t start;      /* the address of the step */
    uint32_t first, end; /* in `visits`; the end is 0 until it is made */
};

struct ct_graph_plans {
    struct ct_graph *graph;
    struct ct_plan *by_token;
    CT_VEC(struct ct_planned_visit) visits;
};

/* A zeroed one is empty. */
struct ct_plans {
    CT_VEC(struct ct_graph_plans) graphs;
};

void ct_plans_clear(struct ct_plans *plans);

/* Valid until the next call. NULL when memory runs out. */
struct ct_graph_plans *ct_plans_for(struct ct_plans *plans, struct ct_graph *graph);

/* Makes the plan of one of the slice's tokens. False when memory runs out. */
bool ct_make_plan(struct ct_graph_plans *plans, struct ct_frames *frames, const struct ct_slice *slice,
                  uint32_t token);

#endif
