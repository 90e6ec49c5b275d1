/* A trace as a target for gdb, which moves through it forwards and backwards. */
#ifndef CORETRAIL_REPLAY_H
#define CORETRAIL_REPLAY_H

#include <coretrail/filter.h>
#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Speaks gdb's remote protocol on standard input and output, until the input ends. It is of firmware, or of
 * the first process that FILTER leaves, which may be NULL. READY, which may be too, is called once the trace
 * has been decoded.
 */
CT_API bool ct_replay(struct ct_trace *trace, const struct ct_filter_options *filter,
                      void (*ready)(const struct ct_trace *trace), struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
