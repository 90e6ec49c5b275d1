/* What a counts file holds, as text. */
#ifndef CT_FORMAT_DESCRIBE_COUNTS_TEXT_H
#define CT_FORMAT_DESCRIBE_COUNTS_TEXT_H

#include "analysis/counts/counts.h"
#include "base/writer.h"

/* Each entry of COUNTS has a `binary`, which need not have been found. */
void ct_write_counts_info(struct ct_writer *writer, const char *path, const struct ct_counts *counts);

void ct_write_counts_build_ids(struct ct_writer *writer, const struct ct_counts *counts);

#endif
