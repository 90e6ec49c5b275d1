#include "format/inject/inject.h"

#include "api/output.h"

bool ct_inject(struct ct_trace *trace, const struct ct_inject_options *options, struct ct_error *error)
{
    static const struct ct_inject_options defaults;
    return ct_require_whole(trace, error) && ct_write_injected(trace, options ? options : &defaults, error);
}
