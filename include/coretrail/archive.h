/* A capture and the binaries that it needs in one file, for decoding on another machine. */
#ifndef CORETRAIL_ARCHIVE_H
#define CORETRAIL_ARCHIVE_H

#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes a tar file that ct_trace_open takes as it is. OUTPUT is "-" for standard output. */
CT_API bool ct_archive(struct ct_trace *trace, const char *output, struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
