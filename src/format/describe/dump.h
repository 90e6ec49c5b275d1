#ifndef CT_FORMAT_DESCRIBE_DUMP_H
#define CT_FORMAT_DESCRIBE_DUMP_H

#include "base/writer.h"
#include "engine/trace.h"

/* Records in the file's order, each followed by the packets of the trace that it holds. */
bool ct_write_dump(struct ct_writer *writer, struct ct_trace *trace, struct ct_error *error);

/* A visitor for ct_trace_ranges(), whose CONTEXT is a writer. */
bool ct_write_ranges(void *context, const struct ct_executed_range *ranges, size_t count);

#endif
