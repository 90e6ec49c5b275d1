/* The steps of one call of ct_profile or ct_merge. */
#ifndef CT_FORMAT_PROFILE_JOB_H
#define CT_FORMAT_PROFILE_JOB_H

#include "format/profile/formats.h"

#include <coretrail/profile.h>

struct ct_profile_job;

/* Fills in what a format needs of a draft, which has its entry. */
typedef bool ct_draft_preparer(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error);

ct_draft_preparer ct_prepare_bolt, ct_prepare_autofdo, ct_prepare_source, ct_prepare_llvm_binary,
    ct_prepare_order, ct_prepare_propeller;

void ct_draft_clear(struct ct_draft *draft);

enum ct_profile_kind {
    CT_PROFILE_OF_COUNTS,     /* one file holds every binary */
    CT_PROFILE_OF_ADDRESSES,  /* a file for each binary */
    CT_PROFILE_OF_SOURCE,     /* the same, but several binaries can also add up to one */
    CT_PROFILE_FOR_PROPELLER, /* two files, for one binary */
};

struct ct_profile_format {
    const char *name, *suffix;
    enum ct_profile_kind kind;
    ct_draft_preparer *prepare; /* NULL if it needs nothing of the binary */
    ct_draft_writer *write;
    enum ct_compiler compiler;
    bool is_binary; /* not text */
};

/* What one --binary says. */
struct ct_binary_choice {
    const char *name;
    bool is_local; /* it is an ELF file here */
    struct ct_build_id local_build_id;
};

typedef CT_VEC(struct ct_binary_counts *) ct_chosen_binaries;

struct ct_profile_job {
    const struct ct_profile_options *options;
    const struct ct_profile_format *format;
    bool is_merge, by_startup;
    struct ct_open_options open;
    CT_VEC(struct ct_binary_choice) choices;
    CT_VEC(const char *) local_files; /* for `open`, with the chosen binaries that are files */

    struct ct_counts counts;
    ct_chosen_binaries chosen;
    struct ct_notices notices;
    struct ct_profile_summary summary;
    CT_VEC(struct ct_profile_share) shares;
    CT_VEC(struct stat) origins;
    CT_VEC(struct ct_trace *) traces; /* kept open for their binaries */
    struct ct_binaries *binaries;     /* finds those that only counts files name */
};

/* Adds up the inputs, and settles the counts. */
bool ct_profile_read(struct ct_profile_job *job, struct ct_error *error);

/* Adds the entries that CHOICE names to the chosen ones. CT_ERROR_EMPTY if there is none. */
bool ct_profile_choose(struct ct_profile_job *job, const struct ct_binary_choice *choice,
                       struct ct_error *error);

/* Each writes the output for the chosen entries, and adds it to the summary. */
bool ct_profile_write_counts(struct ct_profile_job *job, struct ct_error *error);
bool ct_profile_write_file(struct ct_profile_job *job, struct ct_error *error);
bool ct_profile_write_folder(struct ct_profile_job *job, struct ct_error *error);

/* False if the system failed while a binary was loaded or a notice was kept. */
bool ct_profile_check(const struct ct_profile_job *job, struct ct_error *error);

#endif
