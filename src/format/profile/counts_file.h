/* The stored form of counts. docs/counts-format.md describes it. Equal counts give equal bytes. */
#ifndef CT_FORMAT_PROFILE_COUNTS_FILE_H
#define CT_FORMAT_PROFILE_COUNTS_FILE_H

#include "analysis/counts/counts.h"
#include "format/profile/bytes.h"

#include <sys/stat.h>

enum { CT_COUNTS_VERSION = 2, CT_COUNTS_LARGEST_FILE = 256 << 20, CT_COUNTS_MOST_BINARIES = 1 << 20 };

/* Appends the file for settled COUNTS to empty BYTES. */
bool ct_counts_encode(const struct ct_counts *counts, ct_bytes *bytes, struct ct_error *error);

/* Fills empty COUNTS, which come out settled and must be cleared either way. NAME is for messages. */
bool ct_counts_decode(struct ct_counts *counts, const uint8_t *bytes, size_t size, const char *name,
                      struct ct_error *error);

/* The same from PATH, or from standard input for "-". FILE gets its status. */
bool ct_counts_read(struct ct_counts *counts, const char *path, struct stat *file, struct ct_error *error);

/* Whether PATH is a regular file that starts as a counts file does. */
bool ct_probe_counts_file(const char *path, bool *is_counts, struct ct_error *error);

#endif
