/* A report's sort keys, each of which is a column of text. */
#ifndef CT_FORMAT_REPORT_COLUMNS_H
#define CT_FORMAT_REPORT_COLUMNS_H

#include "analysis/calls/call_tree.h"

enum ct_report_field {
    CT_COLUMN_COMM,
    CT_COLUMN_PID,
    CT_COLUMN_TGID,
    CT_COLUMN_CPU,
    CT_COLUMN_DSO,
    CT_COLUMN_SYMBOL,
    CT_COLUMN_ADDRESS,
    CT_COLUMN_LINE,
    CT_COLUMN_FILE,
    CT_COLUMN_MISPREDICT,
    CT_COLUMN_CYCLES,
};

struct ct_column {
    const char *key, *heading;
    enum ct_report_field field;
    enum { CT_OF_TASK, CT_OF_PLACE, CT_OF_SOURCE, CT_OF_TARGET } subject; /* the last two are of branches */
};

enum { CT_MAX_COLUMNS = 8 };

struct ct_columns {
    const struct ct_column *items[CT_MAX_COLUMNS];
    size_t count;
    bool full_paths;
};

/* Adds the keys of a list with commas, and asks OPTIONS for what they need. Its shape must be set. */
bool ct_columns_add(struct ct_columns *columns, const char *keys, struct ct_call_tree_options *options,
                    struct ct_error *error);

/* What a row describes. */
struct ct_subject {
    const struct ct_stack_owner *task;
    const struct ct_frame *frame, *target; /* a branch has both */
    bool inlined; /* the row is of the inlined function, not of the one that holds it */
    const struct ct_branch_key *branch;
};

/* Both give text that is interned in the frames, or NULL when memory runs out. */
const char *ct_column_text(const struct ct_columns *columns, size_t index, struct ct_frames *frames,
                           const struct ct_subject *subject);
const char *ct_source_line_text(const struct ct_columns *columns, struct ct_frames *frames,
                                const struct ct_frame *frame);

#endif
