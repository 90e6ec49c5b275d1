/* The visits that a path stands for, worked out when it first runs and then shared by all threads. */
#ifndef CT_ANALYSIS_STACKS_VISIT_PLANS_H
#define CT_ANALYSIS_STACKS_VISIT_PLANS_H

#include "analysis/stacks/sites.h"

struct ct_planned_visit {
    struct ct_site *site;
    uint32_t instructions;
    uint16_t branch; /* one more than the range whose branch ends it, if that may change the stack; or 0 */
    bool is_entry : 1, is_vague : 1, is_last : 1;
};

/* What one thread plans with. */
struct ct_planner {
    struct ct_sites *sites;
    struct ct_walker *walker;
    CT_VEC(struct ct_planned_visit) visits;
};

/* NULL when memory runs out. */
const struct ct_planned_visit *ct_make_plan(struct ct_planner *planner, const struct ct_path *path);

static inline const struct ct_planned_visit *ct_plan_of(struct ct_planner *planner,
                                                        const struct ct_path *path)
{
    const struct ct_planned_visit *plan = atomic_load_explicit(&path->note, memory_order_acquire);
    return plan ? plan : ct_make_plan(planner, path);
}

#endif
