#include "engine/trace.h"

struct ct_trace *ct_trace_open(const char *path, const struct ct_open_options *options,
                               struct ct_error *error)
{
    return ct_trace_create(path, NULL, 0, options, error);
}

struct ct_trace *ct_trace_open_memory(const void *bytes, size_t size, const struct ct_open_options *options,
                                      struct ct_error *error)
{
    return ct_trace_create(NULL, bytes, size, options, error);
}

void ct_trace_close(struct ct_trace *trace)
{
    ct_trace_destroy(trace);
}

const char *ct_trace_notice(const struct ct_trace *trace, size_t index)
{
    const struct ct_names *lines = &trace->notices.lines;
    return index < lines->table.count ? ct_names_at(lines, index) : NULL;
}

const char *ct_version(void)
{
    return CT_VERSION;
}
