#include "flow/candidates.h"

enum { MOST_CHANGES = 4 * CT_MOST_CANDIDATES };

struct ct_thread_view ct_bounded_thread(const struct ct_bounds *bounds, int32_t tid, uint64_t moment)
{
    const struct ct_buffer *buffer = bounds->buffer;
    return ct_machine_thread(bounds->machine, tid == buffer->tid ? buffer->pid : -1, tid, moment);
}

static struct ct_cpu_view running_at(const struct ct_bounds *bounds, uint64_t moment)
{
    return bounds->tid == -1 ? ct_machine_running(bounds->machine, bounds->cpu, moment)
                             : (struct ct_cpu_view){.tid = bounds->tid, .until = UINT64_MAX};
}

void ct_bounds_narrow(struct ct_bounds *bounds, uint64_t moment)
{
    struct ct_cpu_view running = running_at(bounds, moment);
    bounds->earliest = CT_MAX(bounds->earliest, running.since);
    bounds->latest = moment;
    for (unsigned i = 0; i < MOST_CHANGES; i++) {
        struct ct_thread_view view = ct_bounded_thread(bounds, running.tid, moment);
        if (view.since <= bounds->earliest)
            return;
        if (view.mapper == running.tid) {
            bounds->earliest = CT_MAX(bounds->earliest, view.space_since);
            return;
        }
        moment = view.since - 1;
    }
}

static bool add(struct ct_whereabouts *candidates, struct ct_candidate added)
{
    for (struct ct_candidate *known = candidates->items; known < candidates->items + candidates->count;
         known++)
        if (known->tid == added.tid && known->space == added.space) {
            known->last = added.last;
            return true;
        }
    if (candidates->count == CT_MOST_CANDIDATES)
        return false;
    candidates->items[candidates->count++] = added;
    candidates->threads_differ |= added.tid != candidates->items->tid;
    return true;
}

void ct_whereabouts_find(struct ct_whereabouts *candidates, const struct ct_bounds *bounds)
{
    candidates->count = 0;
    candidates->overflows = candidates->threads_differ = false;
    uint64_t moment = CT_MIN(bounds->earliest, bounds->latest);
    bool has_records = bounds->tid != -1 || bounds->cpu >= 0;
    for (unsigned changes = 0; has_records && changes < MOST_CHANGES; changes++) {
        struct ct_cpu_view running = running_at(bounds, moment);
        struct ct_thread_view view = ct_bounded_thread(bounds, running.tid, moment);
        if (changes && bounds->began && view.space_since == moment && view.mapper == running.tid)
            return;
        uint64_t last = CT_MIN(CT_MIN(view.until, running.until) - 1, bounds->latest);
        if (!add(candidates,
                 (struct ct_candidate){bounds->in_kernel ? NULL : view.space, moment, last, running.tid}))
            break;
        if (last == bounds->latest)
            return;
        moment = last + 1;
    }
    int32_t tid = running_at(bounds, bounds->latest).tid;
    candidates->items[1] =
        (struct ct_candidate){bounds->in_kernel ? NULL : ct_bounded_thread(bounds, tid, bounds->latest).space,
                              bounds->latest, bounds->latest, tid};
    candidates->count = 2;
    candidates->overflows = true;
    candidates->threads_differ = bounds->tid == -1;
}

void ct_whereabouts_keep(struct ct_whereabouts *candidates, uint64_t kept)
{
    unsigned count = 0;
    candidates->threads_differ = false;
    for (unsigned i = 0; i < candidates->count; i++) {
        if (!(kept >> i & 1))
            continue;
        candidates->items[count++] = candidates->items[i];
        candidates->threads_differ |= candidates->items[i].tid != candidates->items->tid;
    }
    candidates->count = count;
}

struct ct_holders ct_whereabouts_holding(const struct ct_whereabouts *candidates, uint64_t address)
{
    struct ct_holders holders = {.same_thread = true, .same_code = true, .same_mapping = true};
    const struct ct_mapping *known = NULL;
    unsigned count = 0;
    for (const struct ct_candidate *each = candidates->items; each < candidates->items + candidates->count;
         each++) {
        const struct ct_mapping *code =
            each->space ? ct_space_code_within(each->space, address, address + 1) : NULL;
        if (each->space && !code)
            continue;
        if (!count++) {
            holders.first = each;
            known = code;
        }
        holders.last = each;
        holders.same_thread &= each->tid == holders.first->tid;
        holders.same_mapping &= code == known;
        holders.same_code &= code == known || (code && known && ct_same_bytes(code, known));
    }
    /* A mapping that is replaced never comes back as the same one. */
    if (candidates->overflows) {
        holders.same_thread = !candidates->threads_differ;
        holders.same_code = holders.same_mapping && count == candidates->count;
    }
    return holders;
}

bool ct_holders_include(const struct ct_holders *holders, int32_t tid, const struct ct_space *space,
                        uint64_t address)
{
    for (const struct ct_candidate *each = holders->first; each <= holders->last; each++)
        if (each->tid == tid && (!each->space || each->space == space))
            return each == holders->last || !each->space ||
                   (holders->same_mapping && ct_space_code_within(space, address, address + 1));
    return false;
}
