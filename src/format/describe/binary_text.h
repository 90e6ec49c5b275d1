/* The lines that info and buildid-list print for a binary. */
#ifndef CT_FORMAT_DESCRIBE_BINARY_TEXT_H
#define CT_FORMAT_DESCRIBE_BINARY_TEXT_H

#include "base/writer.h"
#include "image/binary.h"

/* Whether it was found, and where or why not. */
void ct_write_binary_status(struct ct_writer *writer, struct ct_binary *binary);

void ct_write_build_id_line(struct ct_writer *writer, const struct ct_build_id *build_id, const char *path);

#endif
