/* Records and the file header in perf's words, for script, dump and info. */
#ifndef CT_FORMAT_DESCRIBE_RECORD_TEXT_H
#define CT_FORMAT_DESCRIBE_RECORD_TEXT_H

#include "base/writer.h"
#include "capture/capture.h"

/* "MMAP2" and so on, or "UNKNOWN". */
const char *ct_record_type_name(uint32_t type);

/* Text from a capture, of up to 64 KB, made safe for a terminal. */
void ct_write_printable(struct ct_writer *writer, const char *text);

/* Writes the word at INDEX of WORDS, which spaces separate, between two texts. False if there are fewer. */
bool ct_write_word(struct ct_writer *writer, const char *before, const char *words, uint64_t index,
                   const char *after);

/* An event's attribute, as in ", type = 1, size = 128". */
void ct_write_attr_text(struct ct_writer *writer, const struct ct_perf_attr *attr);

/* From "PERF_RECORD_" to the newline, as script's --show-mmap-events and its kin print it. */
void ct_write_record_text(struct ct_writer *writer, const struct ct_record *record);

/* What --header prints, from "# ========" to the closing "#". FULL is -I. Nothing for a capture that is no
 * perf.data. */
bool ct_write_header_text(struct ct_writer *writer, const struct ct_capture *capture, bool full,
                          struct ct_error *error);

#endif
