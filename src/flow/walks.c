/* Answers the graph's questions by walking its blocks. */
#include "flow/graph.h"

#include "base/vec.h"

#include <string.h>

static void scan_block(const struct ct_graph *graph, uint32_t number, struct ct_scan *scan)
{
    ct_scan(&graph->blocks[number].at, UINT64_MAX, CT_SCAN_MAX_INSTRUCTIONS, scan);
}

/* The block at ADDRESS in the same code as block NUMBER: after a branch, or else in the same run. */
static uint32_t move_on(struct ct_graph *graph, uint32_t number, uint64_t address, uint8_t isa, bool branched)
{
    const struct ct_block *block = &graph->blocks[number];
    struct ct_location at = {block->at.space, address, isa, block->at.rules};
    return ct_graph_continue(graph, &at, branched ? address : ct_block_run_start(block));
}

static void disagree(const struct ct_graph *graph, struct ct_link *link)
{
    link->outcome |= graph->options.lenient ? CT_SUSPECT : CT_MISMATCH;
}

static uint8_t branch_outcome(uint8_t flags)
{
    if (!(flags & CT_IS_TAKEN) || !(flags & CT_IS_INDIRECT))
        return CT_GOES_ON;
    return CT_NEEDS_TARGET | (flags & CT_IS_EXCEPTION_RETURN ? CT_LEAVES_EXCEPTION : 0);
}

/* Runs the block that LINK has got to, as SCAN has it, and its waypoint if it has one. */
static void run_block(struct ct_graph *graph, struct ct_link *link, struct ct_scan *scan, bool executed,
                      bool continues)
{
    uint32_t number = link->to;
    bool at_waypoint = scan->end == CT_AT_WAYPOINT,
         is_sound = at_waypoint && (executed || scan->may_be_skipped);
    if (scan->end == CT_AT_NO_CODE)
        link->outcome |= CT_NO_CODE;
    else if (scan->end == CT_AT_UNDEFINED)
        link->outcome |= CT_MISMATCH;
    else if (at_waypoint && !is_sound)
        disagree(graph, link);
    if (!scan->range.instructions)
        return;
    struct ct_range *range = &scan->range;
    if (at_waypoint)
        range->flags |= executed ? (range->flags & CT_IS_BRANCH) * CT_IS_TAKEN : CT_IS_SKIPPED;
    range->continues = continues || scan->end == CT_AT_LIMIT;
    link->outcome |= branch_outcome(range->flags);
    if (link->outcome & CT_NEEDS_TARGET)
        link->to = 0;
    else if (range->flags & CT_IS_TAKEN)
        link->to = move_on(graph, number, scan->target, scan->target_isa, true);
    else
        link->to = move_on(graph, number, ct_range_end(range), range->isa, false);
    uint32_t added = ct_graph_add_range(graph, range, number, link->to);
    ct_graph_extend(graph, added);
    if (is_sound && !continues)
        graph->blocks[number].ways[executed] = (struct ct_way){added, link->to};
}

static bool can_go_on(const struct ct_graph *graph, const struct ct_link *link)
{
    return link->to && !(link->outcome & ~CT_SUSPECT) &&
           graph->steps[graph->step_count].range_count < CT_MAX_STEP_RANGES;
}

/* Stops short of a block that the atom does not fit, so that the good ones before it are kept. */
static bool fits(const struct ct_graph *graph, const struct ct_scan *scan, bool executed)
{
    return scan->end != CT_AT_UNDEFINED &&
           (scan->end != CT_AT_WAYPOINT || executed || scan->may_be_skipped || graph->options.lenient);
}

/* False if it stops early. */
static bool follow_packet(struct ct_graph *graph, uint32_t atoms, struct ct_link *link)
{
    for (; atoms > 1; atoms >>= 1) {
        if (!can_go_on(graph, link))
            return false;
        struct ct_way way = graph->blocks[link->to].ways[atoms & 1];
        if (way.range) {
            ct_graph_extend(graph, way.range);
            link->outcome |= way.next ? CT_GOES_ON : branch_outcome(graph->ranges[way.range].flags);
            link->to = way.next;
            link->atoms_used++;
            continue;
        }
        struct ct_scan scan;
        scan_block(graph, link->to, &scan);
        if (link->atoms_used && !fits(graph, &scan, atoms & 1))
            return false;
        run_block(graph, link, &scan, atoms & 1, false);
        if (scan.end == CT_AT_LIMIT)
            return false;
        link->atoms_used++;
    }
    return true;
}

bool ct_graph_follow(struct ct_graph *graph, const uint32_t *packets, size_t packet_count,
                     const struct ct_location *target, struct ct_link *link)
{
    link->to = link->from;
    size_t done = 0;
    while (done < packet_count && follow_packet(graph, packets[done], link))
        done++;
    if (target && done == packet_count && link->outcome & CT_NEEDS_TARGET)
        link->to = ct_graph_enter(graph, target);
    ct_graph_finish(graph, link);
    return done == packet_count;
}

static void walk_through(struct ct_graph *graph, struct ct_link *link)
{
    for (bool arrived = false; !arrived;) {
        if (!can_go_on(graph, link)) {
            link->outcome |= CT_MISMATCH;
            return;
        }
        struct ct_scan scan;
        scan_block(graph, link->to, &scan);
        arrived = ct_range_end(&scan.range) > link->argument;
        if (arrived && (scan.end != CT_AT_WAYPOINT || ct_range_last(&scan.range) != link->argument))
            link->outcome |= CT_MISMATCH;
        run_block(graph, link, &scan, arrived, !arrived);
    }
}

/* Adds a range that no other step will share. It is in the same run as LINK's block. */
static void extend_once(struct ct_graph *graph, const struct ct_link *link, const struct ct_range *range)
{
    ct_graph_extend(graph, ct_graph_add_range(graph, range, link->from, 0));
}

static void walk_until(struct ct_graph *graph, struct ct_link *link)
{
    struct ct_location at = graph->blocks[link->from].at;
    while (at.address < link->argument && can_go_on(graph, link)) {
        struct ct_scan scan;
        ct_scan(&at, link->argument - at.address, CT_SCAN_MAX_INSTRUCTIONS, &scan);
        at.address = ct_range_end(&scan.range);
        scan.range.continues = at.address < link->argument && scan.end != CT_AT_NO_CODE;
        if (scan.end == CT_AT_WAYPOINT)
            disagree(graph, link); /* it would have had an atom */
        if (scan.end == CT_AT_NO_CODE)
            link->outcome |= CT_NO_CODE;
        if (scan.end == CT_AT_UNDEFINED)
            link->outcome |= CT_MISMATCH;
        if (scan.range.instructions)
            extend_once(graph, link, &scan.range);
    }
    if (at.address != link->argument && !(link->outcome & CT_NO_CODE))
        link->outcome |= CT_MISMATCH;
    link->to = ct_graph_enter(graph, &at);
}

/* Only a straight line, or one that ends at a branch, leaves no doubt about the path. */
static void walk_counted(struct ct_graph *graph, struct ct_link *link)
{
    struct ct_location at = graph->blocks[link->from].at;
    unsigned count = link->question - CT_ASK_COUNTED;
    at.rules &= CT_UNDEFINED_RUNS;
    struct ct_scan scan;
    ct_scan(&at, UINT64_MAX, CT_MIN(count, CT_SCAN_MAX_INSTRUCTIONS), &scan);
    struct ct_range range = scan.range;
    bool straight = ct_range_end(&range) == link->argument;
    if (range.instructions != count || (!straight && !(range.flags & CT_IS_BRANCH))) {
        link->outcome = CT_MISMATCH;
        return;
    }
    if (!straight || (range.flags & (CT_IS_BRANCH | CT_IS_CONDITIONAL)) == CT_IS_BRANCH)
        range.flags |= CT_IS_TAKEN;
    extend_once(graph, link, &range);
    link->to = 0;
}

static void take_range(struct ct_graph *graph, struct ct_link *link)
{
    struct ct_range range = {.start = graph->blocks[link->from].at.address};
    _Static_assert(sizeof range == sizeof range.start + sizeof link->argument, "the argument is the rest");
    memcpy((char *)&range + sizeof range.start, &link->argument, sizeof link->argument);
    extend_once(graph, link, &range);
    link->outcome = range.flags & CT_IS_TAKEN ? CT_NEEDS_TARGET : CT_GOES_ON;
    link->to = link->outcome ? 0 : move_on(graph, link->from, ct_range_end(&range), range.isa, false);
}

const struct ct_link *ct_graph_answer(struct ct_graph *graph, uint32_t from, uint32_t question,
                                      uint64_t argument)
{
    const struct ct_link *known = ct_graph_find(graph, from, question, argument);
    if (known)
        return known;
    struct ct_link link = {from, question, argument, .to = from};
    if (question < CT_ASK_UNTIL) {
        ct_graph_follow(graph, &question, 1, NULL, &link);
        return ct_graph_add(graph, &link);
    }
    if (question == CT_ASK_UNTIL)
        walk_until(graph, &link);
    else if (question == CT_ASK_THROUGH)
        walk_through(graph, &link);
    else if (question == CT_ASK_RANGE)
        take_range(graph, &link);
    else
        walk_counted(graph, &link);
    ct_graph_finish(graph, &link);
    return ct_graph_add(graph, &link);
}
