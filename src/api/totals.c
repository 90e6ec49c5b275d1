#include "engine/session.h"

static bool ignore_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    (void)context, (void)slice, (void)error;
    return true;
}

bool ct_trace_totals(struct ct_trace *trace, struct ct_totals *totals, struct ct_error *error)
{
    bool done =
        ct_each_slice(trace, &(struct ct_session_options){.timeless = true}, ignore_slice, NULL, error);
    *totals = trace->totals;
    return done && ct_trace_accept_losses(trace, error);
}

static bool is_counted(const struct ct_trace *trace, const struct ct_loss *loss)
{
    CT_EACH (binary, trace->missing)
        if ((*binary)->path == loss->binary)
            return true;
    return false;
}

bool ct_trace_loss(const struct ct_trace *trace, size_t index, struct ct_loss *loss)
{
    const struct ct_totals *totals = &trace->totals;
    for (enum ct_gap_cause cause = 0; cause < CT_GAP_CAUSES; cause++) {
        *loss = (struct ct_loss){CT_LOSS_GAPS, cause, .count = totals->gaps_by_cause[cause]};
        if (loss->count && !index--)
            return true;
    }
    /* An AUX sample always starts in the middle of something. */
    *loss = (struct ct_loss){CT_LOSS_UNDECODED_BYTES, .count = totals->undecoded_bytes};
    if (loss->count && !trace->capture->has_aux_samples && !index--)
        return true;
    CT_EACH (binary, trace->missing) {
        *loss = (struct ct_loss){CT_LOSS_MISSING_BINARY, .count = 1, .binary = (*binary)->path};
        if (!index--)
            return true;
    }
    CT_EACH (noticed, trace->notices.losses) {
        *loss = *noticed;
        if (!is_counted(trace, loss) && !index--)
            return true;
    }
    return false;
}

struct range_list {
    bool (*visit)(void *context, const struct ct_executed_range *ranges, size_t count);
    void *context;
    CT_VEC(struct ct_executed_range) unfinished; /* by lane: a range that continues, or none */
    size_t count;
    struct ct_executed_range batch[1024];
};

static bool flush_ranges(struct range_list *list, struct ct_error *error)
{
    size_t count = list->count;
    list->count = 0;
    return !count || list->visit(list->context, list->batch, count) ||
           ct_fail(error, CT_ERROR_CANCELLED, "cancelled");
}

static bool finish_range(struct range_list *list, struct ct_executed_range *range, struct ct_error *error)
{
    if (range->instructions)
        list->batch[list->count++] = *range;
    range->instructions = 0;
    return list->count < CT_LENGTH(list->batch) || flush_ranges(list, error);
}

/* Where the trace tells of each instruction, each is a range. */
static bool list_instructions(struct range_list *list, const struct ct_step *step,
                              const struct ct_path_range *range, uint8_t trace_id, struct ct_error *error)
{
    for (unsigned i = 0; i < range->instructions; i++) {
        uint32_t offset;
        unsigned size = ct_find_instruction(step->path->region, range, i, &offset);
        struct ct_executed_range one = {
            .start = step->bias + offset,
            .end = step->bias + offset + size,
            .instructions = 1,
            .trace_id = trace_id,
            .executed = i + 1 < range->instructions || !(range->flags & CT_IS_SKIPPED),
        };
        if (!finish_range(list, &one, error))
            return false;
    }
    return true;
}

static bool list_ranges(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    struct range_list *list = context;
    if (!CT_REACH(list->unfinished, slice->lane))
        return ct_fail_memory(error);
    struct ct_executed_range *whole = &list->unfinished.items[slice->lane];
    if (slice->kind != CT_SLICE_STEPS)
        return finish_range(list, whole, error);
    for (size_t i = 0; i < slice->steps.count; i++) {
        const struct ct_step *step = ct_first_step(&slice->steps) + i;
        for (const struct ct_path_range *range = step->path->ranges; range <= ct_last_range(step->path);
             range++) {
            if (step->path->region->mode.rules & CT_ATOM_PER_INSTRUCTION) {
                if (!list_instructions(list, step, range, slice->place.trace_id, error))
                    return false;
                continue;
            }
            *whole = (struct ct_executed_range){
                .start = whole->instructions ? whole->start : step->bias + range->start,
                .end = step->bias + ct_path_range_end(range),
                .instructions = whole->instructions + range->instructions,
                .trace_id = slice->place.trace_id,
                .executed = !(range->flags & CT_IS_SKIPPED),
            };
            if (!range->continues && !finish_range(list, whole, error))
                return false;
        }
    }
    return true;
}

bool ct_trace_ranges(struct ct_trace *trace,
                     bool (*visit)(void *context, const struct ct_executed_range *ranges, size_t count),
                     void *context, struct ct_error *error)
{
    struct range_list list = {.visit = visit, .context = context};
    bool done =
        ct_each_slice(trace, &(struct ct_session_options){.timeless = true}, list_ranges, &list, error);
    free(list.unfinished.items);
    return done && flush_ranges(&list, error) && ct_trace_accept_losses(trace, error);
}

const char *ct_gap_cause_name(enum ct_gap_cause cause)
{
    return ct_name_of_cause(cause);
}
