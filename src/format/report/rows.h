/* A call tree's weights for one event, added up by a report's columns. */
#ifndef CT_FORMAT_REPORT_ROWS_H
#define CT_FORMAT_REPORT_ROWS_H

#include "format/report/columns.h"

struct ct_row_key {
    const char *cells[CT_MAX_COLUMNS];
    struct {
        const struct ct_binary *binary;
        uint64_t entry;
    } functions[2]; /* behind the cells that name one: two functions may read the same */
};

struct ct_row {
    struct ct_row_key key;
    uint64_t self, children; /* the second includes the first */
    uint64_t count;          /* of instructions or samples */
    /* Lists of nodes, linked through their places, that end with 0. */
    uint32_t first_own;       /* those whose own weight is in `self` */
    uint32_t first_outermost; /* those of this row that have no ancestor in it */
    uint32_t covered_to;      /* the end, in preorder, of the last of those */
};

/* What rows know of a node. */
struct ct_node_place {
    uint64_t total;
    uint32_t position, size; /* of its subtree, in preorder */
    uint32_t root;
    uint32_t own_row; /* plus one; 0 if it has no weight in any */
    uint32_t next_own, next_outermost;
};

struct ct_rows {
    const struct ct_call_tree *tree;
    const struct ct_columns *columns;
    const struct ct_perf_event *event;
    struct ct_table table;
    CT_VEC(struct ct_row *) sorted; /* heaviest first; none is without weight */
    uint64_t weight, count;         /* of the event */
    uint64_t selected_weight;       /* what the filter's names leave of it */
    struct ct_node_place *places;   /* by node */
    uint32_t *preorder;             /* nodes */
    struct ct_table row_of_frame;
};

/* Set the first three fields, and zero the rest. False when memory runs out. */
bool ct_rows_fill(struct ct_rows *rows, bool children);
void ct_rows_clear(struct ct_rows *rows);

#endif
