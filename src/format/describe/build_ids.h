/* The build IDs of a capture's binaries. */
#ifndef CT_FORMAT_DESCRIBE_BUILD_IDS_H
#define CT_FORMAT_DESCRIBE_BUILD_IDS_H

#include "base/writer.h"
#include "engine/trace.h"

/* Each takes in those before it. */
enum ct_build_id_source { CT_IDS_IN_HEADER, CT_IDS_IN_MAPPINGS, CT_IDS_OF_FILES };

/* Fills an empty LIST, whose text lives as long as the trace. The caller frees its items, even on failure. */
bool ct_collect_build_ids(struct ct_trace *trace, enum ct_build_id_source source, ct_recorded_binaries *list,
                          struct ct_error *error);

bool ct_write_build_ids(struct ct_writer *writer, struct ct_trace *trace, bool with_hits,
                        struct ct_error *error);

/* That of the kernel that runs now. */
bool ct_read_kernel_build_id(struct ct_build_id *id, struct ct_error *error);

#endif
