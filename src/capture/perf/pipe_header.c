/* The records that stand for a header in a pipe. */
#include "capture/container.h"

enum { EVENT_UPDATE_NAME = 2 };

bool ct_perf_read_header_record(struct ct_container_state *self, const struct ct_record *record,
                                struct ct_error *error)
{
    struct ct_cursor body = ct_record_body(record);
    if (record->type == CT_PERF_RECORD_HEADER_ATTR) {
        struct ct_cursor start = body;
        size_t attr_size = ct_take_u64(&start) >> 32;
        const uint8_t *attr = ct_take(&body, attr_size);
        return attr && attr_size >= CT_PERF_MIN_ATTR_SIZE
                   ? ct_perf_add_event(self, attr, attr_size, body, error)
                   : ct_perf_fail_header(self, "list of events", error);
    }
    if (record->type == CT_PERF_RECORD_HEADER_FEATURE) {
        uint64_t number = ct_take_u64(&body);
        size_t size = ct_cursor_left(&body);
        if (number < CT_PERF_FEATURE_BITS && size > 0)
            self->perf.features[number] = (struct ct_span){record->payload_location - size, size};
    }
    if (record->type == CT_PERF_RECORD_HEADER_TRACING_DATA)
        self->perf.features[CT_PERF_FEATURE_TRACING_DATA] =
            (struct ct_span){record->payload_location, record->payload_size};
    if (record->type == CT_PERF_RECORD_EVENT_UPDATE && ct_take_u64(&body) == EVENT_UPDATE_NAME) {
        uint64_t id = ct_take_u64(&body);
        return ct_perf_rename_event(self, id, (const char *)body.at, error);
    }
    return true;
}
