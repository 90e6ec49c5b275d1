#include "analysis/counts/stack_event.h"

#include <stdio.h>

enum { NAME_SIZE = 256 };

bool ct_stacks_are_filtered(const struct ct_perf_attr *attr)
{
    uint64_t some_kinds = CT_PERF_SAMPLE_BRANCH_ANY_CALL | CT_PERF_SAMPLE_BRANCH_ANY_RETURN |
                          CT_PERF_SAMPLE_BRANCH_IND_CALL | CT_PERF_SAMPLE_BRANCH_ABORT_TX |
                          CT_PERF_SAMPLE_BRANCH_COND | CT_PERF_SAMPLE_BRANCH_IND_JUMP |
                          CT_PERF_SAMPLE_BRANCH_CALL;
    uint64_t type = attr->branch_sample_type;
    return (type & CT_PERF_SAMPLE_BRANCH_CALL_STACK) ||
           ((type & some_kinds) && !(type & CT_PERF_SAMPLE_BRANCH_ANY));
}

/* "branches" of "branches:u" and of "cpu_core/branches/u". */
static const char *stem_of(const char *name, char stem[NAME_SIZE])
{
    const char *first = strchr(name, '/'), *last = strrchr(name, '/');
    bool has_unit = first && last > first + 1;
    snprintf(stem, NAME_SIZE, "%.*s", (int)(has_unit ? (size_t)(last - first - 1) : strcspn(name, ":")),
             has_unit ? first + 1 : name);
    return stem;
}

/* Samples of taken branches are the most even, and those of misses the least. */
static int fitness(const struct ct_perf_event *event)
{
    if (ct_stacks_are_filtered(&event->attr))
        return 0;
    if (strcasestr(event->name, "mis"))
        return 1;
    if (strcasestr(event->name, "taken"))
        return 4;
    return strcasestr(event->name, "branch") || strcasestr(event->name, "br_") ? 3 : 2;
}

static bool has_stacks(const struct ct_perf_event *event)
{
    return event->attr.sample_type & CT_PERF_SAMPLE_BRANCH_STACK;
}

/* Keeps those of the chosen events that have a stack in some sample. */
static bool keep_sampled(const struct ct_capture *capture, bool *chosen, struct ct_error *error)
{
    struct ct_records *records = ct_records_open(capture, CT_RECORDS_IN_FILE_ORDER, error);
    if (!records)
        return false;
    size_t unseen = 0;
    for (size_t i = 0; i < capture->events.count; i++) {
        unseen += chosen[i];
        chosen[i] = false;
    }
    error->status = CT_OK;
    struct ct_sample sample;
    for (const struct ct_record *record; unseen && (record = ct_records_next(records, error));) {
        if (ct_record_sample(record, &sample) && sample.branch_count) {
            unseen -= !chosen[sample.event - capture->events.items];
            chosen[sample.event - capture->events.items] = true;
        }
    }
    ct_records_close(records);
    return error->status == CT_OK;
}

bool ct_choose_stack_event(const struct ct_capture *capture, const char *name, bool *chosen,
                           struct ct_notices *notices, struct ct_error *error)
{
    const struct ct_perf_event *events = capture->events.items, *best = NULL;
    size_t count = capture->events.count, candidates = 0;
    for (size_t i = 0; i < count; i++)
        candidates += chosen[i] = has_stacks(&events[i]);
    if (candidates > 1 && !keep_sampled(capture, chosen, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (chosen[i] && (!best || fitness(&events[i]) > fitness(best)))
            best = &events[i];
    if (!best)
        return true;
    char stems[2][NAME_SIZE], others[512] = "";
    const char *wanted = name ? name : stem_of(best->name, stems[0]);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        bool matches =
            strcmp(wanted, events[i].name) == 0 || strcmp(wanted, stem_of(events[i].name, stems[1])) == 0;
        if (chosen[i] && !matches)
            snprintf(others + strlen(others), sizeof others - strlen(others), "%s%s", *others ? ", " : "",
                     events[i].name);
        found |= chosen[i] = chosen[i] && matches;
    }
    if (!found)
        return ct_fail(error, CT_ERROR_USAGE, "%s has no branch stacks of %s, but of %s", capture->path,
                       wanted, others);
    if (!name && *others)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the branch stacks of %s were counted, and not those of %s; `stack_event` chooses", wanted,
                  others);
    return true;
}
