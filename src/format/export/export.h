/* Chooses what an export is made from, and its writer. */
#ifndef CT_FORMAT_EXPORT_EXPORT_H
#define CT_FORMAT_EXPORT_EXPORT_H

#include "base/writer.h"
#include "engine/trace.h"

#include <coretrail/export.h>

bool ct_write_export(struct ct_writer *writer, struct ct_trace *trace,
                     const struct ct_export_options *options, struct ct_error *error);

#endif
