#include "format/export/export.h"

#include "api/output.h"

bool ct_export(struct ct_trace *trace, const struct ct_export_options *options, struct ct_error *error)
{
    static const struct ct_export_options defaults;
    options = options ? options : &defaults;
    struct ct_writer *writer = ct_output_open(trace, options->output, error);
    return writer && ct_output_close(writer, trace, ct_write_export(writer, trace, options, error), error);
}
