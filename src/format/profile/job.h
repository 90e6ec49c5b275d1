/* The steps of one call of ct_profile or ct_merge. */
#ifndef CT_FORMAT_PROFILE_JOB_H
#define CT_FORMAT_PROFILE_JOB_H

#include "analysis/source/source_counts.h"
#include "base/writer.h"

#include <coretrail/profile.h>

/* A format has one of the two writers; "counts" has neither. */
struct ct_profile_format {
    const char *name, *suffix;
    bool (*write_addresses)(struct ct_writer *writer, const struct ct_binary_counts *counts);
    void (*write_source)(struct ct_writer *writer, const struct ct_source_counts *counts);
    enum ct_compiler compiler;
    bool is_binary; /* not text */
};

struct ct_profile_job {
    const struct ct_profile_options *options;
    const struct ct_profile_format *format;
    bool is_merge;
    struct ct_open_options open;
    CT_VEC(const char *) local_files; /* for `open`, with the chosen binary if that is a file */
    struct ct_build_id local_build_id;
    bool binary_is_local;

    struct ct_counts counts;
    struct ct_notices notices;
    struct ct_profile_summary summary;
    CT_VEC(struct stat) origins;
    CT_VEC(struct ct_trace *) traces; /* kept open for their binaries */
    struct ct_binaries *binaries;     /* finds those that only counts files name */
};

/* Adds up the inputs, and settles the counts. */
bool ct_profile_read(struct ct_profile_job *job, struct ct_error *error);

/* Finds the entry that the options name. CT_ERROR_EMPTY if there is none. */
struct ct_binary_counts *ct_profile_choose(struct ct_profile_job *job, struct ct_error *error);

/* Each writes the output, and adds it to the summary. */
bool ct_profile_write_counts(struct ct_profile_job *job, const struct ct_counts *counts,
                             struct ct_error *error);
bool ct_profile_write_file(struct ct_profile_job *job, struct ct_binary_counts *entry,
                           struct ct_error *error);
bool ct_profile_write_folder(struct ct_profile_job *job, struct ct_error *error);

#endif
