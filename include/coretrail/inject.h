/* Writing a perf.data in which samples take the place of the trace. */
#ifndef CORETRAIL_INJECT_H
#define CORETRAIL_INJECT_H

#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero means the default throughout. */
struct ct_inject_options {
    const char *output; /* NULL or "-" for standard output. A pipe or a device gets perf's format for pipes */
    const char *itrace; /* as perf's --itrace; NULL copies the trace instead of decoding it */
    bool strip;         /* leave out the recorded samples, unless history is attached to them */
    bool build_ids;     /* add the build IDs of binaries that were found and have none recorded */
    uint64_t reserved[8];
};

CT_API bool ct_inject(struct ct_trace *trace, const struct ct_inject_options *options,
                      struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
