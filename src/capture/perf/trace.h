/* From the records that describe CoreSight trace in a perf.data to its ct_trace_layout. */
#ifndef CT_CAPTURE_PERF_TRACE_H
#define CT_CAPTURE_PERF_TRACE_H

#include "capture/container.h"

enum {
    CT_AUX_TRUNCATED = 1 << 0,
    CT_AUX_OVERWRITE = 1 << 1,
    CT_AUX_PARTIAL = 1 << 2,
    CT_AUX_COLLISION = 1 << 3,
    CT_AUX_RAW = 1 << 8,
};

/* A stretch of one ring buffer: what an AUX record says was traced, or what an AUXTRACE record saved. */
struct ct_aux_stretch {
    uint64_t start, size; /* in the ring, whose offsets do not wrap */
    uint64_t location;    /* of the saved bytes, or of the end of the AUX record */
    uint64_t moment, time;
    int32_t cpu, pid, tid;
    int32_t owner; /* the CPU or thread whose ring it is */
    uint32_t flags;
    bool is_saved;
};

/* What an AUX_OUTPUT_HW_ID record says about one CPU. */
struct ct_cpu_link {
    int32_t cpu;
    int32_t unit;
    uint8_t trace_id; /* 0 if there was no such record */
    bool has_sink;    /* without one, IDs are unique across the machine */
    uint32_t sink;
    int32_t streams[2]; /* by ct_framing, plus one */
};

struct ct_perf_trace {
    struct ct_container_state *container;
    CT_VEC(struct ct_aux_stretch) stretches; /* in the file's order */
    struct ct_table links;
    bool has_trace_ids;    /* some AUX_OUTPUT_HW_ID record was seen */
    bool may_lack_records; /* AUX records may have been lost */
};

#define CT_PERF_TRACE(state)                                                                                 \
    ((struct ct_perf_trace){.container = (state), .links = CT_TABLE(int32_t, struct ct_cpu_link)})

/* Each takes one record of the type that it is named for. */
bool ct_note_auxtrace_info(struct ct_perf_trace *trace, const struct ct_record *record,
                           struct ct_error *error);
bool ct_note_hw_id(struct ct_perf_trace *trace, const struct ct_record *record, struct ct_error *error);
bool ct_note_aux_or_auxtrace(struct ct_perf_trace *trace, const struct ct_record *record,
                             struct ct_error *error);

/* Call these in turn after the last record. */
bool ct_link_units(struct ct_perf_trace *trace, struct ct_error *error);
bool ct_cut_buffers(struct ct_perf_trace *trace, struct ct_error *error);
bool ct_prepare_sample_streams(struct ct_perf_trace *trace, struct ct_error *error);

/* The stream for trace that CPU's buffer got, or -1 if no unit can have made it. FIRST is where its first
 * bytes are, and may be empty. */
bool ct_stream_of_cpu(struct ct_perf_trace *trace, int32_t cpu, enum ct_framing framing, struct ct_span first,
                      int32_t *stream, struct ct_error *error);

#endif
