#include "analysis/stacks/visit_plans.h"

/* Offsets that the last visit's site is known to cover. */
struct cover {
    uint32_t start, end;
};

static bool move_to(struct ct_planner *planner, const struct ct_region *region, uint32_t offset,
                    struct cover *cover)
{
    const struct ct_site_span *span = ct_site_span_at(planner->sites, planner->walker, region, offset);
    if (!span || !CT_RESERVE(planner->visits, 1))
        return false;
    struct ct_site *site = span->site;
    const struct ct_planned_visit *end = planner->visits.items + planner->visits.count;
    *cover = (struct cover){offset, span->end};
    if (!planner->visits.count || end[-1].branch ||
        !(end[-1].site == site ||
          (end[-1].is_vague && site->is_vague && ct_same_function(end[-1].site, site))))
        planner->visits.items[planner->visits.count++] =
            (struct ct_planned_visit){site, .is_entry = span->is_entry, .is_vague = site->is_vague};
    return true;
}

static bool add_range(struct ct_planner *planner, const struct ct_region *region,
                      const struct ct_path_range *range, struct cover *cover)
{
    uint64_t base = region->mapping.start, address = base + range->start;
    for (uint32_t left = range->instructions, count; left > 0; left -= count) {
        uint32_t offset = (uint32_t)(address - base);
        if ((offset < cover->start || offset >= cover->end) && !move_to(planner, region, offset, cover))
            return false;
        count = left;
        if (ct_path_range_last(range) >= cover->end) {
            uint64_t inside = ct_step_instructions(&region->mapping, range->isa, &address, base + cover->end);
            count = (uint32_t)CT_MIN(CT_MAX(inside, 1), left);
        }
        planner->visits.items[planner->visits.count - 1].instructions += count;
    }
    return true;
}

const struct ct_planned_visit *ct_make_plan(struct ct_planner *planner, const struct ct_path *path)
{
    struct cover cover = {0};
    planner->visits.count = 0;
    for (uint16_t i = 0; i < path->range_count; i++) {
        uint8_t flags = path->ranges[i].flags;
        if (!add_range(planner, path->region, &path->ranges[i], &cover))
            return NULL;
        if (flags & CT_IS_TAKEN && flags & (CT_IS_CALL | CT_IS_INDIRECT)) {
            planner->visits.items[planner->visits.count - 1].branch = (uint16_t)(i + 1);
            cover.end = 0;
        }
    }
    size_t size = planner->visits.count * sizeof *planner->visits.items;
    struct ct_planned_visit *plan = size ? ct_walker_take(planner->walker, size) : NULL;
    if (!plan)
        return NULL;
    memcpy(plan, planner->visits.items, size);
    plan[planner->visits.count - 1].is_last = true;
    atomic_store_explicit(&((struct ct_path *)path)->note, plan, memory_order_release);
    return plan;
}
