#include "format/report/report.h"

#include "api/output.h"

bool ct_report(struct ct_trace *trace, const struct ct_report_options *options, struct ct_error *error)
{
    static const struct ct_report_options defaults;
    options = options ? options : &defaults;
    struct ct_writer *writer = ct_output_open(trace, options->output, error);
    return writer && ct_output_close(writer, trace, ct_write_report(writer, trace, options, error), error);
}
