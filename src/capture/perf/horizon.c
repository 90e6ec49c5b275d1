#include "capture/perf/horizon.h"

/* A CPU, or a thread if the records do not name CPUs. */
struct tracer {
    struct tracer_key {
        int32_t cpu, tid;
    } key;
    uint64_t since; /* when its open buffer began */
    uint64_t left;  /* when its task was switched out, or 0 */
    bool is_open;
};

/* The sink is emptied after the switch, and if it is shared, only when the last CPU that uses it stops. */
static bool is_open(const struct ct_horizon *horizon, const struct tracer *tracer)
{
    return tracer->is_open && !(tracer->left && horizon->latest_buffer >= tracer->left);
}

bool ct_horizon_note(struct ct_horizon *horizon, const struct ct_record *record)
{
    horizon->is_per_task |= record->type == CT_PERF_RECORD_SWITCH;
    bool leaves = (record->type == CT_PERF_RECORD_SWITCH && record->misc & CT_PERF_MISC_SWITCH_OUT) ||
                  (record->type == CT_PERF_RECORD_EXIT && horizon->is_per_task);
    bool ends_buffer = record->type == CT_PERF_RECORD_AUX;
    bool starts =
        record->type == CT_PERF_RECORD_ITRACE_START || (record->type == CT_PERF_RECORD_SWITCH && !leaves);
    if (!leaves && !ends_buffer && !starts)
        return true;
    if (!horizon->tracers.entry_size)
        horizon->tracers = CT_TABLE(struct tracer_key, struct tracer);
    struct tracer *tracer = ct_table_add(
        &horizon->tracers, &(struct tracer_key){record->cpu, record->cpu < 0 ? record->tid : 0}, NULL);
    if (!tracer)
        return false;
    if (leaves) {
        tracer->left = record->moment;
    } else if (ends_buffer) {
        horizon->starts_unseen |= !tracer->is_open || tracer->since >= record->moment;
        horizon->latest_buffer = CT_MAX(horizon->latest_buffer, record->moment);
        tracer->since = record->moment;
        tracer->is_open = true;
    } else {
        tracer->since = is_open(horizon, tracer) ? tracer->since : record->moment;
        tracer->left = 0;
        tracer->is_open = true;
    }
    return true;
}

uint64_t ct_horizon_find(const struct ct_horizon *horizon, const struct ct_trace_layout *layout, uint64_t cut)
{
    if (horizon->starts_unseen && !layout->per_thread && horizon->tracers.count < layout->units.count)
        return 0;
    for (size_t i = 0; i < horizon->tracers.count; i++) {
        const struct tracer *tracer = ct_table_at(&horizon->tracers, i);
        if (is_open(horizon, tracer))
            cut = CT_MIN(cut, tracer->since);
    }
    return cut;
}
