#include "format/script/run.h"

bool ct_script(struct ct_trace *trace, const struct ct_script_options *options, struct ct_error *error)
{
    static const struct ct_script_options defaults;
    return ct_write_script(trace, options ? options : &defaults, error);
}
