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

bool ct_last(struct ct_trace *trace, const struct ct_last_options *options, struct ct_error *error)
{
    static const struct ct_last_options defaults;
    options = options ? options : &defaults;
    struct ct_writer *writer =
        require_trace(trace, error) ? ct_output_open(trace, options->output, error) : NULL;
    return writer && ct_output_close(writer, trace, ct_write_last(writer, trace, options, error), error);
}

static struct ct_writer *open_for_both(struct ct_origins first, struct ct_origins second, const char *path,
                                       struct ct_error *error)
{
    struct stat *files = calloc(first.count + second.count + 1, sizeof *files);
    if (!files) {
        (void)ct_fail_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < first.count + second.count; i++)
        files[i] = i < first.count ? first.files[i] : second.files[i - first.count];
    struct ct_writer *writer =
        ct_writer_open(path, (struct ct_origins){files, first.count + second.count}, error);
    free(files);
    return writer;
}

bool ct_diff(struct ct_trace *before, struct ct_trace *after, const struct ct_diff_options *options,
             struct ct_error *error)
{
    static const struct ct_diff_options defaults;
    options = options ? options : &defaults;
    struct ct_writer *writer =
        open_for_both(before->capture->origins, after->capture->origins, options->output, error);
    if (!writer)
        return false;
    bool done = ct_write_diff(writer, before, after, options, error);
    done = ct_machine_check_binaries(before->machine, error) && done && ct_trace_accept_losses(before, error);
    return ct_output_close(writer, after, done, error);
}
