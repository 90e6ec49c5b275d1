/* The formats of `export`. */
#ifndef CT_FORMAT_EXPORT_PICTURES_H
#define CT_FORMAT_EXPORT_PICTURES_H

#include "analysis/calls/flames.h"
#include "analysis/calls/timeline.h"
#include "base/writer.h"

#include <coretrail/export.h>

bool ct_write_folded(struct ct_writer *writer, const struct ct_flames *flames, struct ct_error *error);

struct ct_caption {
    const char *title, *unit; /* printable */
    bool exact;
    const uint64_t *before; /* or NULL: each flame's earlier weight, to colour it by the change */
};

enum { CT_FINEST_FLAME = 20000 }; /* those lighter than this fraction of the whole are not drawn */

bool ct_write_svg(struct ct_writer *writer, const struct ct_flames *flames, const struct ct_caption *caption,
                  struct ct_error *error);

bool ct_write_pprof(struct ct_writer *writer, const struct ct_call_tree *tree,
                    const struct ct_perf_event *event, struct ct_error *error);

bool ct_write_chrome(struct ct_writer *writer, const struct ct_timeline *timeline, struct ct_error *error);
bool ct_write_perfetto(struct ct_writer *writer, const struct ct_timeline *timeline, struct ct_error *error);

bool ct_write_lcov(struct ct_writer *writer, struct ct_trace *trace, const struct ct_filter_options *filter,
                   struct ct_error *error);

#endif
