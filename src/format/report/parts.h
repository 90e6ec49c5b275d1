/* The parts of a report. */
#ifndef CT_FORMAT_REPORT_PARTS_H
#define CT_FORMAT_REPORT_PARTS_H

#include "base/writer.h"
#include "format/report/rows.h"

#include <coretrail/report.h>

/* The options, with what depends on the capture decided. */
struct ct_report_plan {
    const struct ct_report_options *options;
    struct ct_columns columns;
    bool is_stored; /* the figures come from a counts file */
    bool children;
    bool graphs, callers_first;
    double graph_limit; /* the least percentage that a graph shows */
};

/* Those that return a bool return false when memory runs out. */

bool ct_write_table(struct ct_writer *writer, const struct ct_report_plan *plan, const struct ct_rows *rows);

/* The stacks that make up ROW, with percentages of TOTAL. */
bool ct_write_graph(struct ct_writer *writer, const struct ct_report_plan *plan, const struct ct_rows *rows,
                    const struct ct_row *row, uint64_t total);

bool ct_write_annotation(struct ct_writer *writer, struct ct_trace *trace,
                         const struct ct_report_options *options, struct ct_error *error);

#endif
