/* What one trace unit's core did over a stretch of trace: tokens, and the events among them. */
#ifndef CT_FLOW_TRACK_H
#define CT_FLOW_TRACK_H

#include "base/vec.h"
#include "flow/graph.h"

#include <coretrail/totals.h>

enum ct_mark_kind {
    CT_MARK_CUT,   /* nothing but an end to the tokens before it */
    CT_MARK_GRAPH, /* that later tokens belong to; the mark holds a reference */
    CT_MARK_PLACE, /* `value` is its index */
    CT_MARK_TIME,
    CT_MARK_TIME_MARKER, /* the next timestamp is really the time of this point */
    CT_MARK_BUFFER_START,
    CT_MARK_BUFFER_END,
    CT_MARK_TRACE_ON,
    CT_MARK_GAP,       /* `detail` is the cause, `value` the address */
    CT_MARK_EXCEPTION, /* `detail` is the kind, `value` the return address */
    CT_MARK_EXCEPTION_RETURN,
    CT_MARK_CYCLES,
};

struct ct_mark {
    uint32_t tokens; /* how many come before it */
    uint8_t kind, detail;
    uint8_t isa;
    bool has_return_address;
    uint64_t instructions; /* and in them */
    union {
        uint64_t value;
        struct ct_graph *graph;
    };
};

/* A zeroed one is empty. */
struct ct_track {
    CT_VEC(uint32_t) tokens;
    CT_VEC(struct ct_mark) marks;
    CT_VEC(struct ct_place) places;
    uint64_t instructions, taken_branches, cycles, undecoded_bytes;
};

void ct_track_empty(struct ct_track *track); /* keeps the memory */
void ct_track_free(struct ct_track *track);

#endif
