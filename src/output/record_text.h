/* Records and the file header in perf's words, for script, dump and info. */
#ifndef CT_OUTPUT_RECORD_TEXT_H
#define CT_OUTPUT_RECORD_TEXT_H

#include "base/writer.h"
#include "capture/capture.h"

/* "MMAP2" and so on, or "UNKNOWN". */
const char *ct_record_type_name(uint32_t type);

/* From "PERF_RECORD_" to the newline, as script's --show-mmap-events and its kin print it. */
void ct_write_record_text(struct ct_writer *writer, const struct ct_record *record);

/* What --header prints, from "# ========" to the closing "#". FULL is -I. Nothing for a capture that is no
 * perf.data. */
bool ct_write_header_text(struct ct_writer *writer, const struct ct_capture *capture, bool full,
                          struct ct_error *error);

#endif
