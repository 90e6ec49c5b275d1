/* Output files that appear whole or not at all. Until it is committed a file has no name, so that not even
 * SIGKILL leaves part of one behind. */
#ifndef CT_BASE_OUTFILE_H
#define CT_BASE_OUTFILE_H

#include "base/error.h"

#include <stddef.h>
#include <sys/stat.h>

/* The files that an output is made from. It never replaces one, and is no more readable than any of them. */
struct ct_origins {
    const struct stat *files;
    size_t count;
};

struct ct_outfile {
    int fd;
    bool direct; /* standard output, a pipe or a device: written as it comes, and perhaps not seekable */
    char *path;  /* NULL for standard output */
    mode_t mode;
};

/* PATH is NULL or "-" for standard output. */
bool ct_outfile_open(struct ct_outfile *file, const char *path, struct ct_origins origins,
                     struct ct_error *error);
bool ct_outfile_write(const struct ct_outfile *file, const void *bytes, size_t size, struct ct_error *error);

/* For formats that are not text, whose bytes could drive a terminal. WHAT is as in "an archive". */
bool ct_outfile_refuse_terminal(const struct ct_outfile *file, const char *what, struct ct_error *error);

/* Before the file at PATH is copied into it, makes the output no more readable than that file. */
bool ct_outfile_add_origin(struct ct_outfile *file, const char *path, struct ct_error *error);

/* Both close the file. */
bool ct_outfile_commit(struct ct_outfile *file, struct ct_error *error);
void ct_outfile_discard(struct ct_outfile *file);

/* $TMPDIR, or the usual one. */
const char *ct_temporary_folder(void);

/* A readable and writable file with no name in FOLDER, or in $TMPDIR if that is NULL. -1 and errno on
 * failure. */
int ct_unnamed_file(const char *folder, mode_t mode);

#endif
