/* A perf.data with samples in place of the trace, or a plain copy of a capture in any form. */
#ifndef CT_FORMAT_INJECT_INJECT_H
#define CT_FORMAT_INJECT_INJECT_H

#include <coretrail/inject.h>

bool ct_write_injected(struct ct_trace *trace, const struct ct_inject_options *options,
                       struct ct_error *error);

#endif
