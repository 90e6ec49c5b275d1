#ifndef CT_FORMAT_REPORT_REPORT_H
#define CT_FORMAT_REPORT_REPORT_H

#include "base/writer.h"
#include "engine/trace.h"

#include <coretrail/report.h>

bool ct_write_report(struct ct_writer *writer, struct ct_trace *trace,
                     const struct ct_report_options *options, struct ct_error *error);

#endif
