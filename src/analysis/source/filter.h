/* The filters that script, report and export share. A NULL filter accepts everything. */
#ifndef CT_ANALYSIS_SOURCE_FILTER_H
#define CT_ANALYSIS_SOURCE_FILTER_H

#include "engine/seek.h"
#include "engine/trace.h"

#include <coretrail/filter.h>

struct ct_filter;

/* Sets FILTER to NULL if OPTIONS filter nothing. */
bool ct_filter_open(struct ct_trace *trace, const struct ct_filter_options *options,
                    struct ct_filter **filter, struct ct_error *error);

/* Adds a notice to the trace for each option that was tried and never matched. */
void ct_filter_close(struct ct_filter *filter);
void ct_filter_close_quietly(struct ct_filter *filter);

/* Which questions can have the answer no, so that a caller may take a faster way. */
enum ct_filter_part {
    CT_FILTER_TIME = 1,
    CT_FILTER_CPU = 2,
    CT_FILTER_THREAD = 4,
    CT_FILTER_CODE = 8,
    CT_FILTER_ADDRESSES = 16, /* with CODE: the answer depends on where the code was mapped */
    CT_FILTER_WITHIN = 32,
};
unsigned ct_filter_parts(const struct ct_filter *filter);

/* Both ends of a span are inside it. As in perf, a time of 0 and a CPU of -1 are unknown, and pass. */
bool ct_filter_time(const struct ct_filter *filter, uint64_t time);
bool ct_filter_cpu(const struct ct_filter *filter, int32_t cpu);

/* The first time after TIME at which the answer may change, or UINT64_MAX. */
uint64_t ct_filter_next_time(const struct ct_filter *filter, uint64_t time);

/* What it takes to decode the times that pass. A job that NEEDS_STACKS, whole, needs all that came before. */
struct ct_need ct_filter_need(const struct ct_filter *filter, bool needs_stacks);

/* By pid, tid and comm. */
bool ct_filter_thread(const struct ct_filter *filter, const struct ct_thread_view *thread);

/* By dso and symbol, for a run-time ADDRESS. It looks both up, so keep the answer if the address repeats. */
bool ct_filter_code(const struct ct_filter *filter, const struct ct_space *space, uint64_t address);

/* The same for results that add up all processes. MAPPING is any one's, or NULL. */
bool ct_filter_mapped(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address);

/* The same for something that has a NAME and is in no binary, such as an interrupt. */
bool ct_filter_name(const struct ct_filter *filter, const char *name);

static inline bool ct_filter_has_calls(const struct ct_filter *filter)
{
    return ct_filter_parts(filter) & CT_FILTER_WITHIN;
}

/* Where the filter has such functions: whether ADDRESS is in one whose calls it takes. */
bool ct_filter_call(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address);

/* For a recorded sample, of which only the call chain tells what calls it is in. */
bool ct_filter_chain(const struct ct_filter *filter, const struct ct_sample *sample);

/* The name in a list that has exactly one, or NULL. A bare name that has matched may be of several. */
enum ct_filter_list { CT_FILTER_COMMS, CT_FILTER_DSOS, CT_FILTER_SYMBOLS, CT_FILTER_CALLS, CT_FILTER_LISTS };
const char *ct_filter_only_name(const struct ct_filter *filter, enum ct_filter_list list);

#endif
