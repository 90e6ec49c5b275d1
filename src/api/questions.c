#include "format/questions/questions.h"

#include "analysis/counts/execution.h"
#include "api/output.h"

static bool require_trace(const struct ct_trace *trace, struct ct_error *error)
{
    return ct_has_trace(trace) ||
           ct_fail(error, CT_ERROR_UNSUPPORTED,
                   "following calls needs trace, and this capture has none; record with -e cs_etm//");
}

bool ct_calls(struct ct_trace *trace, const struct ct_calls_options *options, struct ct_error *error)
{
    static const struct ct_calls_options defaults;
    options = options ? options : &defaults;
    struct ct_writer *writer =
        require_trace(trace, error) ? ct_output_open(trace, options->output, error) : NULL;
    return writer && ct_output_close(writer, trace, ct_write_calls(writer, trace, options, error), error);
}
