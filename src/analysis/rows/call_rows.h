#ifndef CT_ANALYSIS_ROWS_CALL_ROWS_H
#define CT_ANALYSIS_ROWS_CALL_ROWS_H

#include "analysis/rows/rows.h"

bool ct_make_call_rows(struct ct_row_sink *sink, const struct ct_filter *filter, struct ct_error *error);

#endif
