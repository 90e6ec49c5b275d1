#ifndef CT_ANALYSIS_ROWS_RANGE_ROWS_H
#define CT_ANALYSIS_ROWS_RANGE_ROWS_H

#include "analysis/rows/rows.h"

bool ct_make_range_rows(struct ct_row_sink *sink, const struct ct_filter *filter, struct ct_error *error);

#endif
