/* What stands behind a ct_capture, and what the readers of all containers share. */
#ifndef CT_CAPTURE_CONTAINER_H
#define CT_CAPTURE_CONTAINER_H

#include "capture/capture.h"
#include "capture/perf/file.h"

/* A file that the capture was read from. */
struct ct_member {
    const char *name; /* within the capture's folder */
    struct ct_span span;
};

struct ct_container_state {
    struct ct_capture capture;
    struct ct_notices *notices;
    struct ct_store store;
    struct ct_names names;
    const char *folder; /* or NULL if the capture is one file */
    CT_VEC(struct ct_member) members;
    ct_spans extents;    /* of each buffer that is not in one piece, one after another */
    size_t held_buffers; /* those of later rounds, which follow the layout's in its array */
    uint64_t buffers_released;
    struct ct_perf_file perf;
};

static inline const struct ct_container_state *ct_container_of(const struct ct_capture *capture)
{
    return (const struct ct_container_state *)capture;
}

/* Text that lives as long as the capture; NULL when memory runs out. */
CT_PRINTF(2, 3) const char *ct_container_text(struct ct_container_state *self, const char *format, ...);

/* The path of NAME in the capture's folder. An absolute NAME stays as it is. NULL when memory runs out. */
const char *ct_container_path(struct ct_container_state *self, const char *name);

bool ct_container_open_member(struct ct_container_state *self, const char *name, struct ct_span *span,
                              struct ct_error *error);

/* A stream with no units yet; NULL when memory runs out. */
struct ct_stream *ct_container_add_stream(struct ct_container_state *self, enum ct_framing framing);

#endif
