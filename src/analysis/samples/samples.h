/* A capture as perf's tools see it: records, recorded samples and samples synthesized from trace, in order.
 */
#ifndef CT_ANALYSIS_SAMPLES_SAMPLES_H
#define CT_ANALYSIS_SAMPLES_SAMPLES_H

#include "analysis/samples/itrace.h"
#include "analysis/samples/sink.h"
#include "engine/trace.h"

struct ct_samples;

/* ITRACE is NULL for --no-itrace. Refuses options that the capture cannot satisfy. */
struct ct_samples *ct_samples_open(struct ct_trace *trace, const struct ct_itrace *itrace,
                                   struct ct_error *error);

/* The events that synthesized samples will point to, as perf would describe them; NULL if there will be none.
 */
const struct ct_perf_event *ct_samples_instruction_event(const struct ct_samples *samples);
const struct ct_perf_event *ct_samples_branch_event(const struct ct_samples *samples);

/* Once only. */
bool ct_samples_run(struct ct_samples *samples, const struct ct_sample_sink *sink, struct ct_error *error);
void ct_samples_close(struct ct_samples *samples);

#endif
