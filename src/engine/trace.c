#include "engine/trace.h"

#include "base/parallel.h"
#include "protocol/frames/survey.h"
#include "protocol/protocols.h"
#include "symbols/source.h"

static bool claims_perf_time(const struct ct_capture *capture)
{
    CT_EACH (unit, capture->layout.units)
        if (!unit->virtual_timestamps && !ct_is_bare_metal(capture))
            return false;
    return true;
}

static bool check_clock(struct ct_trace *trace, struct ct_error *error)
{
    struct ct_capture *capture = trace->capture;
    return !ct_trace_has_times(trace) || !capture->moments_are_times || !capture->layout.buffers.count ||
           ct_calibrate(capture, trace->machine, claims_perf_time(capture), &trace->clock_fit,
                        &trace->notices, error);
}

struct ct_trace *ct_trace_create(const char *path, const void *bytes, size_t size,
                                 const struct ct_open_options *options, struct ct_error *error)
{
    struct ct_trace *trace = calloc(1, sizeof *trace);
    if (!trace) {
        ct_fail_memory(error);
        return NULL;
    }
    if (options)
        trace->options = *options;
    trace->row_spaces = CT_TABLE(const struct ct_space *, const struct ct_space *);
    trace->options.jobs = ct_choose_jobs(trace->options.jobs);
    trace->capture = path ? ct_capture_open(path, &trace->options, &trace->notices, error)
                          : ct_capture_open_memory(bytes, size, &trace->options, &trace->notices, error);
    if (trace->capture && ct_survey_buffer(trace->capture, trace->options.raw, &trace->notices, error))
        trace->machine = ct_machine_create(trace->capture, &trace->options, &trace->notices, error);
    if (trace->capture && trace->machine && check_clock(trace, error))
        return trace;
    ct_trace_destroy(trace);
    return NULL;
}

void ct_trace_destroy(struct ct_trace *trace)
{
    if (!trace)
        return;
    if (trace->machine)
        ct_machine_destroy(trace->machine);
    if (trace->capture)
        ct_capture_close(trace->capture);
    ct_notices_clear(&trace->notices);
    ct_names_clear(&trace->row_texts);
    ct_table_clear(&trace->row_spaces);
    free(trace->missing.items);
    free(trace);
}

/* Those that all units have. */
static struct ct_unit_features common_features(const struct ct_trace *trace)
{
    bool has_units = trace->capture->layout.units.count;
    struct ct_unit_features common = {has_units, has_units};
    CT_EACH (unit, trace->capture->layout.units) {
        struct ct_unit_features features = ct_unit_features(unit);
        common.timestamps &= features.timestamps;
        common.cycle_counts &= features.cycle_counts;
    }
    return common;
}

bool ct_trace_has_timestamps(const struct ct_trace *trace)
{
    return common_features(trace).timestamps;
}

const char *ct_trace_why_timeless(const struct ct_trace *trace)
{
    if (!ct_trace_has_timestamps(trace) && trace->capture->container == CT_CONTAINER_RAW)
        return "`raw.registers` does not say that the trace has any";
    if (!ct_trace_has_timestamps(trace))
        return ct_is_bare_metal(trace->capture) ? "the trace has none; turn them on in the trace unit"
                                                : "the trace has none; record with -e cs_etm/timestamp=1/";
    if (trace->clock_fit != CT_CLOCK_FITS && !claims_perf_time(trace->capture))
        return "the trace's are not known to count perf's clock; if they do, add T to `itrace`";
    return NULL;
}

bool ct_trace_has_cycle_counts(const struct ct_trace *trace)
{
    return common_features(trace).cycle_counts;
}

bool ct_trace_accept_losses(struct ct_trace *trace, struct ct_error *error)
{
    if (!ct_machine_check_binaries(trace->machine, error))
        return false;
    if (trace->notices.out_of_memory)
        return ct_fail_memory(error);
    for (size_t i = 0; i < ct_machine_binary_count(trace->machine); i++)
        ct_source_report_lack(ct_machine_binary(trace->machine, i), &trace->notices);
    return !trace->options.strict || !trace->notices.first_loss ||
           ct_fail(error, CT_ERROR_FORMAT, "the result is incomplete, which `strict` does not allow: %s",
                   trace->notices.first_loss);
}
