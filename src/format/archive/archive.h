/* A capture with its binaries as a tar file, laid out so that it is also a build-id cache and a symfs. */
#ifndef CT_FORMAT_ARCHIVE_ARCHIVE_H
#define CT_FORMAT_ARCHIVE_ARCHIVE_H

#include "base/writer.h"
#include "engine/trace.h"

bool ct_write_archive(struct ct_writer *writer, struct ct_trace *trace, struct ct_error *error);

#endif
