/* What is known of a perf.data: its header, its events and an index of its records. */
#ifndef CT_CAPTURE_PERF_FILE_H
#define CT_CAPTURE_PERF_FILE_H

#include "base/cursor.h"
#include "base/table.h"
#include "capture/capture.h"
#include "capture/store.h"

struct ct_container_state;

enum {
    CT_PERF_MIN_ATTR_SIZE = 64,
    CT_SIMPLEPERF_FEATURE_FIRST = 128,
    CT_SIMPLEPERF_FEATURE_META_INFO = 129,
    CT_SIMPLEPERF_RECORD_FIRST = 32768,
    CT_SIMPLEPERF_RECORD_EVENT_ID = 32774,
};

/* Neighbouring records whose moments never go backwards. Merging the runs sorts a file of any size. */
struct ct_record_series {
    uint64_t start, end; /* locations */
    uint64_t moment;     /* of its first record */
};

typedef CT_VEC(struct ct_record_series) ct_runs;

/* The streams for the payloads of one CPU's samples. */
struct ct_sample_streams {
    int32_t cpu, raw, framed;
};

struct ct_perf_file {
    bool is_pipe;
    bool is_incomplete; /* it ends before its header says, or the header was never finished */
    struct ct_perf_file_header header;
    struct ct_span data;
    uint64_t header_end; /* in a pipe, the location up to which header records were read at first */
    struct ct_span features[CT_PERF_FEATURE_BITS]; /* the location is 0 for one that is absent */
    struct ct_table event_by_id;
    size_t id_count;
    ct_runs runs, side_band_runs;  /* of the present round, in the file's order */
    struct ct_perf_rounds *rounds; /* NULL once the last has been read */
    uint64_t record_count;
    uint64_t metadata_version;
    bool is_snapshot_mode;
    struct ct_table sample_streams;
};

/* A feature section with a NUL after it. One that is absent is empty. */
struct ct_feature {
    uint8_t *bytes; /* free() it */
    struct ct_cursor cursor;
};

bool ct_perf_feature(const struct ct_capture *capture, unsigned number, struct ct_feature *feature,
                     struct ct_error *error);

/* The same for any part of the header. */
bool ct_perf_section(const struct ct_container_state *self, struct ct_span span, struct ct_feature *section,
                     struct ct_error *error);

/* Returns false. PART is as in "list of events". */
bool ct_perf_fail_header(const struct ct_container_state *self, const char *part, struct ct_error *error);

/* Adds what simpleperf knows to the table of build IDs. */
bool ct_read_module_offsets(struct ct_container_state *self, struct ct_error *error);

/* A string as the feature sections hold them; "" if it is malformed. */
const char *ct_take_string(struct ct_cursor *cursor);

/* These return false only on failure. A malformed entry is passed over. */
bool ct_perf_add_event(struct ct_container_state *self, const void *attr, size_t attr_size,
                       struct ct_cursor ids, struct ct_error *error);
bool ct_perf_add_event_id(struct ct_container_state *self, uint64_t id, uint64_t event,
                          struct ct_error *error);
bool ct_perf_rename_event(struct ct_container_state *self, uint64_t id, const char *name,
                          struct ct_error *error);
bool ct_perf_name_events(struct ct_container_state *self, struct ct_error *error);
bool ct_perf_add_build_id(struct ct_container_state *self, uint16_t misc, struct ct_cursor body,
                          struct ct_error *error);

/* Unless CPU is NULL, it gets the one that ID_INDEX gives for a known ID, or -1. */
const struct ct_perf_event *ct_perf_event_by_id(const struct ct_capture *capture, uint64_t id, int32_t *cpu);
void ct_perf_note_id_index(struct ct_container_state *self, struct ct_cursor body);

/* For the records that stand for a header in a pipe. Any other is passed over. */
bool ct_perf_read_header_record(struct ct_container_state *self, const struct ct_record *record,
                                struct ct_error *error);

/* Reads one record at a time from anywhere in the store. */
struct ct_record_reader {
    const struct ct_capture *capture;
    struct ct_window *window; /* the one in use */
    struct ct_record record;
    uint64_t next; /* the location after the record and its payload */
    bool payload_is_cut;
    uint64_t buffer[(UINT16_MAX + 1) / 8 + 1];
    struct ct_window windows[];
};

enum ct_record_outcome { CT_RECORD_READ, CT_RECORD_CUT_SHORT, CT_RECORD_DAMAGED, CT_RECORD_FAILED };

/* free() it. */
struct ct_record_reader *ct_record_reader_create(const struct ct_capture *capture, size_t windows);

/* Reads the record at LOCATION, which follows one with PREVIOUS_MOMENT. A payload is cut at END. A NUL
 * follows the record's bytes. */
enum ct_record_outcome ct_record_read(struct ct_record_reader *reader, uint64_t location, uint64_t end,
                                      uint64_t previous_moment, struct ct_error *error);

/* The same up to the end of DATA, which grows while the record is not whole and more may arrive. */
enum ct_record_outcome ct_record_await(struct ct_record_reader *reader, struct ct_store *store,
                                       struct ct_span *data, uint64_t location, uint64_t previous_moment,
                                       struct ct_error *error);

static inline struct ct_cursor ct_record_body(const struct ct_record *record)
{
    size_t header = sizeof(struct ct_perf_record_header);
    return ct_cursor_over(record->bytes + header, record->size - header);
}

bool ct_is_side_band(uint32_t record_type);

/* Fills in the record's event, time, thread and CPU. */
void ct_record_identify(const struct ct_capture *capture, struct ct_record *record);

/* Where the parts of a sample that inject replaces start and end, as offsets in its record. One that is
 * absent is empty, at the place where it would be. */
struct ct_sample_parts {
    size_t callchain, callchain_end, branches, branches_end, aux;
};

bool ct_record_sample_parts(const struct ct_record *record, struct ct_sample *sample,
                            struct ct_sample_parts *parts);

#endif
