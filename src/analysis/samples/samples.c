/* Decides which samples a capture can give, and describes their events. */
#include "analysis/samples/samples.h"

#include "analysis/samples/plan.h"

enum { HARDWARE_INSTRUCTIONS = 1, HARDWARE_BRANCHES = 4, FIRST_SYNTHESIZED_ID = 1000000000 };

struct synthesized_event {
    struct ct_perf_event event;
    uint64_t id;
    char name[CT_GENERIC_NAME_SIZE];
};

struct ct_samples {
    struct ct_trace *trace;
    struct ct_itrace itrace;
    struct synthesized_event branches, instructions;
    struct ct_sample_plan plan;
};

/* It takes after the trace event. A snapshot has none. */
static const struct ct_perf_event *describe(const struct ct_samples *samples,
                                            struct synthesized_event *synthesized, uint64_t config,
                                            uint64_t period, uint64_t more_types)
{
    const struct ct_capture *capture = samples->trace->capture;
    struct ct_perf_attr model = {.sample_type = CT_PERF_SAMPLE_CPU};
    uint64_t last_id = 0;
    CT_EACH (event, capture->events) {
        if (event->is_trace)
            model = event->attr;
        for (size_t i = 0; i < event->id_count; i++)
            last_id = CT_MAX(last_id, event->ids[i]);
    }
    bool has_times =
        ct_session_is_timed(samples->plan.session) ||
        (!samples->itrace.timeless && ct_trace_has_timestamps(samples->trace) && capture->moments_are_times);
    synthesized->id = last_id + FIRST_SYNTHESIZED_ID + (config == HARDWARE_INSTRUCTIONS);
    synthesized->event = (struct ct_perf_event){
        .attr = {.type = CT_PERF_TYPE_HARDWARE,
                 .size = sizeof model,
                 .config = config,
                 .sample_period = period,
                 .sample_type = (model.sample_type & (CT_PERF_SAMPLE_IDENTIFIER | CT_PERF_SAMPLE_ID |
                                                      CT_PERF_SAMPLE_STREAM_ID | CT_PERF_SAMPLE_CPU)) |
                                CT_PERF_SAMPLE_IP | CT_PERF_SAMPLE_TID | CT_PERF_SAMPLE_PERIOD |
                                (has_times ? CT_PERF_SAMPLE_TIME : 0) | more_types,
                 .read_format = model.read_format,
                 .flags = model.flags & (CT_PERF_ATTR_EXCLUDE_USER | CT_PERF_ATTR_EXCLUDE_KERNEL |
                                         CT_PERF_ATTR_EXCLUDE_HV | CT_PERF_ATTR_EXCLUDE_HOST |
                                         CT_PERF_ATTR_EXCLUDE_GUEST | CT_PERF_ATTR_SAMPLE_ID_ALL)},
        .name = synthesized->name,
        .ids = &synthesized->id,
        .id_count = 1,
    };
    ct_perf_event_name(&synthesized->event, synthesized->name);
    return &synthesized->event;
}

static bool check_aux_samples(const struct ct_capture *capture, struct ct_error *error)
{
    uint64_t needed = CT_PERF_SAMPLE_IP | CT_PERF_SAMPLE_TID | CT_PERF_SAMPLE_CPU;
    CT_EACH (event, capture->events)
        if (event->attr.sample_type & CT_PERF_SAMPLE_AUX && (event->attr.sample_type & needed) != needed)
            return ct_fail(
                error, CT_ERROR_UNSUPPORTED,
                "the AUX samples of %s lack an IP, a thread or a CPU; record with --sample-cpu, or "
                "give `no_itrace`",
                event->name);
    return true;
}

static bool check_attaching(const struct ct_samples *samples, struct ct_error *error)
{
    const struct ct_trace *trace = samples->trace;
    if (trace->capture->has_aux_samples)
        return check_aux_samples(trace->capture, error);
    const char *reason = NULL;
    if (samples->itrace.timeless)
        reason = "Z turns them off; leave it out";
    else if (!ct_session_is_timed(samples->plan.session))
        reason = ct_trace_why_timeless(trace);
    else if (!trace->capture->moments_are_times)
        reason = "the samples have none; record with perf record -T";
    return !reason || ct_fail(error, CT_ERROR_UNSUPPORTED, "`itrace`=%c needs timestamps, but %s",
                              samples->itrace.add_last_branch ? 'L' : 'G', reason);
}

/* perf accepts these letters and makes nothing of them. */
static void remark_on_idle_letters(const struct ct_itrace *itrace, struct ct_trace *trace)
{
    if ((itrace->last_branch || itrace->callchain) && !itrace->instructions)
        ct_notice(&trace->notices, CT_NOTICE_REMARK,
                  "`itrace`'s l and g add to instruction samples, so they need i, as in i1000il");
    if ((itrace->add_last_branch || itrace->add_callchain) && !trace->capture->has_samples)
        ct_notice(&trace->notices, CT_NOTICE_REMARK,
                  "`itrace`'s L and G add to recorded samples, and there are none; try i1000il or i1000ig");
}

static bool prepare_trace(struct ct_samples *samples, struct ct_error *error)
{
    const struct ct_itrace *itrace = &samples->itrace;
    const struct ct_capture *capture = samples->trace->capture;
    bool attaches = itrace->add_last_branch || itrace->add_callchain;
    if (capture->layout.units.count)
        remark_on_idle_letters(itrace, samples->trace);
    struct ct_session_options options = {
        .timeless = itrace->timeless, .time_from_trace = itrace->time_from_trace, .in_small_slices = true};
    struct ct_sampling *sampling = &samples->plan.sampling;
    samples->plan.trace = samples->trace;
    sampling->itrace = itrace;
    if (!(samples->plan.session = ct_session_open(samples->trace, &options, error)))
        return false;
    samples->plan.decodes = capture->layout.units.count &&
                            (attaches || itrace->instructions || itrace->branches || itrace->errors);
    if (!samples->plan.decodes)
        return true;
    if (attaches && !check_attaching(samples, error))
        return false;
    if (itrace->branches)
        sampling->branch_event =
            describe(samples, &samples->branches, HARDWARE_BRANCHES, 1, CT_PERF_SAMPLE_ADDR);
    if (itrace->instructions)
        sampling->instruction_event =
            describe(samples, &samples->instructions, HARDWARE_INSTRUCTIONS, itrace->period,
                     (itrace->callchain ? CT_PERF_SAMPLE_CALLCHAIN : 0) |
                         (itrace->last_branch ? CT_PERF_SAMPLE_BRANCH_STACK : 0));
    return true;
}

struct ct_samples *ct_samples_open(struct ct_trace *trace, const struct ct_itrace *itrace,
                                   struct ct_error *error)
{
    struct ct_samples *samples = calloc(1, sizeof *samples);
    if (!samples) {
        ct_fail_memory(error);
        return NULL;
    }
    samples->trace = trace;
    if (itrace)
        samples->itrace = *itrace;
    if (prepare_trace(samples, error))
        return samples;
    ct_samples_close(samples);
    return NULL;
}

const struct ct_perf_event *ct_samples_instruction_event(const struct ct_samples *samples)
{
    return samples->plan.sampling.instruction_event;
}

const struct ct_perf_event *ct_samples_branch_event(const struct ct_samples *samples)
{
    return samples->plan.sampling.branch_event;
}

void ct_samples_close(struct ct_samples *samples)
{
    ct_sample_plan_clear(&samples->plan);
    free(samples);
}

bool ct_samples_run(struct ct_samples *samples, const struct ct_sample_sink *sink, struct ct_error *error)
{
    bool done = ct_sample_plan_run(&samples->plan, sink, error);
    ct_sample_plan_clear(&samples->plan);
    return done;
}
