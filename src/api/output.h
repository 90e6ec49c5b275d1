/* What the public functions that write a file share. */
#ifndef CT_API_OUTPUT_H
#define CT_API_OUTPUT_H

#include "base/writer.h"
#include "engine/trace.h"

static inline struct ct_writer *ct_output_open(struct ct_trace *trace, const char *path,
                                               struct ct_error *error)
{
    return ct_writer_open(path, trace->capture->origins, error);
}

/* The file appears if the work is DONE, and what it lost is acceptable. */
static inline bool ct_output_close(struct ct_writer *writer, struct ct_trace *trace, bool done,
                                   struct ct_error *error)
{
    /* A failing system is the cause of whatever else went wrong. */
    done = ct_machine_check_binaries(trace->machine, error) && done;
    return ct_writer_close(writer, done && ct_trace_accept_losses(trace, error), error);
}

/* For work that cannot go through a capture round by round. */
static inline bool ct_require_whole(struct ct_trace *trace, struct ct_error *error)
{
    return (trace->capture->round == 0 && trace->capture->layout.horizon == UINT64_MAX) ||
           ct_fail(error, CT_ERROR_USAGE,
                   "this call needs the whole capture; open a pipe without single_pass");
}

#endif
