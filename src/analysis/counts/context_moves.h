/* Counts what a thread does by the context that it does it in. The thread's trace comes as moves. */
#ifndef CT_ANALYSIS_COUNTS_CONTEXT_MOVES_H
#define CT_ANALYSIS_COUNTS_CONTEXT_MOVES_H

#include "analysis/counts/counts.h"
#include "flow/path.h"

struct ct_code_point {
    const struct ct_region *region; /* NULL if the code is not available */
    uint32_t offset;
};

static inline uint64_t ct_own_address(struct ct_code_point point)
{
    return ct_mapping_address(&point.region->mapping, point.region->mapping.start + point.offset);
}

enum ct_move_kind {
    CT_MOVE_RUN,       /* through some ranges of a path */
    CT_MOVE_CALL,      /* adds a frame */
    CT_MOVE_INTERRUPT, /* adds a frame that has no caller */
    CT_MOVE_TAIL_CALL, /* goes into a deeper context in the same frame */
    CT_MOVE_PLT,       /* enters a function from its stub, in the same context */
    CT_MOVE_LEAVE,     /* some frames */
};

struct ct_move {
    enum ct_move_kind kind;
    bool is_counted; /* and not another shard's */
    uint8_t flags;   /* ct_instruction_flags of a call */
    union {
        struct {
            const struct ct_path *path;
            uint32_t first, last; /* ranges */
        };
        struct {
            struct ct_code_point source, target;
        };
        size_t frames;
    };
};

/* A context in one binary's tree. Code of any other binary that runs in it counts for that one's root. */
struct ct_calling_context {
    uint32_t binary; /* an index into the counts' binaries, plus one; 0 for none */
    uint32_t index;
};

/* Of a thread. A zeroed one is in no context. */
struct ct_context_stack {
    struct ct_calling_context present;
    CT_VEC(struct ct_calling_context) callers;
};

struct ct_context_run {
    const struct ct_path *path;
    struct ct_calling_context context;
    uint32_t first, last; /* ranges */
};

struct ct_move_counts {
    struct ct_counts counts;
    struct ct_table binaries, runs, calls;
    size_t waiting_count;
    struct ct_context_run waiting[CT_TABLE_BATCH];
};

/* For a zeroed one. The functions below return false when memory runs out. */
void ct_move_counts_init(struct ct_move_counts *moves);

bool ct_count_move(struct ct_move_counts *moves, struct ct_context_stack *stack, const struct ct_move *move);

/* Adds a frame that began before the trace, with a call at SITE. With no BINARY, it has no known caller. */
bool ct_add_outer_frame(struct ct_move_counts *moves, struct ct_context_stack *stack,
                        struct ct_binary *binary, uint64_t site);

/* Fills in the contexts of `counts`, and settles them. The paths must still be there. */
bool ct_move_counts_finish(struct ct_move_counts *moves, struct ct_error *error);

void ct_move_counts_clear(struct ct_move_counts *moves);

#endif
