/* Which trace units write into each CPU's buffer, and under which trace IDs. */
#ifndef CT_CAPTURE_PERF_STREAMS_H
#define CT_CAPTURE_PERF_STREAMS_H

#include "capture/container.h"

struct ct_perf_streams {
    struct ct_container_state *container;
    struct ct_table links;        /* what is known of each CPU */
    size_t described_units;       /* those of the metadata; any after them are strays */
    int32_t strays[CT_TRACE_IDS]; /* the unit for an ID whose CPU is unknown, or 0 */
    bool has_trace_ids;           /* some AUX_OUTPUT_HW_ID record was seen */
    bool shares_sinks;            /* some buffer was seen to hold several IDs */
    bool has_changed;             /* since the streams last got their IDs */
};

/* Free it with ct_table_clear() on `links`. */
void ct_streams_start(struct ct_perf_streams *streams, struct ct_container_state *container);

/* Call it when the metadata has been read. */
bool ct_streams_link_units(struct ct_perf_streams *streams, struct ct_error *error);

/* Takes an AUX_OUTPUT_HW_ID or ITRACE_START record. */
bool ct_streams_note(struct ct_perf_streams *streams, const struct ct_record *record, struct ct_error *error);

/* The stream for trace that CPU's buffer got, or -1 if no unit can have made it. */
bool ct_stream_of_cpu(struct ct_perf_streams *streams, int32_t cpu, enum ct_framing framing, int32_t *stream,
                      struct ct_error *error);

/* Gives the framed streams their units, for the buffers of a round. Only the first round may add units. */
bool ct_streams_assign_ids(struct ct_perf_streams *streams, bool is_first_round, struct ct_error *error);

#endif
