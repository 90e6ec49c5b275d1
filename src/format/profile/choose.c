/* Which of the binaries that ran --binary means. */
#include "format/profile/job.h"
#include "image/binary.h"
#include "image/file.h"

#include <stdio.h>
#include <strings.h>

enum { MOST_LISTED = 6, LIST_SIZE = 640 };

/* From the surest way to name a binary to the loosest. */
enum naming { BY_LOCAL_BUILD, BY_BUILD_ID, BY_PATH, BY_LAST_PART, BY_LOCAL_NAME, NAMINGS };

static bool is_named(const struct ct_profile_job *job, const struct ct_binary_counts *entry,
                     enum naming naming)
{
    const char *name = job->options->binary;
    char text[CT_BUILD_ID_TEXT];
    switch (naming) {
    case BY_LOCAL_BUILD:
        return job->local_build_id.size && ct_build_ids_match(&job->local_build_id, &entry->build_id);
    case BY_BUILD_ID:
        return entry->build_id.size && strcasecmp(name, ct_build_id_text(&entry->build_id, text)) == 0;
    case BY_PATH:
        return strcmp(name, entry->path) == 0;
    case BY_LAST_PART:
        return strcmp(name, basename(entry->path)) == 0;
    default:
        return job->binary_is_local && !job->local_build_id.size && !entry->build_id.size &&
               strcmp(basename(name), basename(entry->path)) == 0;
    }
}

/* Lists the binaries that NAMING fits, with their build IDs, or the paths of all if it is NAMINGS. */
static const char *list_binaries(const struct ct_profile_job *job, enum naming naming, char list[LIST_SIZE])
{
    size_t length = 0, listed = 0;
    list[0] = '\0';
    CT_EACH (each, job->counts.binaries) {
        const struct ct_binary_counts *entry = *each;
        if ((naming != NAMINGS && !is_named(job, entry, naming)) || length >= LIST_SIZE ||
            listed > MOST_LISTED)
            continue;
        char text[CT_BUILD_ID_TEXT] = "";
        if (naming != NAMINGS)
            ct_build_id_text(&entry->build_id, text);
        length += (size_t)(listed == MOST_LISTED
                               ? snprintf(list + length, LIST_SIZE - length, " and more")
                               : snprintf(list + length, LIST_SIZE - length, "%s%s%s%s", listed ? ", " : "",
                                          entry->path, *text ? " " : "", text));
        listed++;
    }
    return list;
}

static void explain_absence(const struct ct_profile_job *job, struct ct_error *error)
{
    const char *name = job->options->binary;
    char list[LIST_SIZE], text[CT_BUILD_ID_TEXT];
    for (size_t i = 0; i < job->counts.missing.table.count; i++) {
        const char *path = ct_names_at(&job->counts.missing, i);
        if (strcmp(basename(name), basename(path)) == 0) {
            ct_error_set(error, CT_ERROR_EMPTY,
                         "%s ran, but the build that ran was not found; give the path of that build to "
                         "--binary, or use --buildid-dir or --symfs",
                         path);
            return;
        }
    }
    if (job->binary_is_local && job->local_build_id.size)
        ct_error_set(
            error, CT_ERROR_EMPTY,
            "nothing ran in %s (build ID %s); if it was rebuilt, record again, or else choose from %s", name,
            ct_build_id_text(&job->local_build_id, text), list_binaries(job, NAMINGS, list));
    else
        ct_error_set(error, CT_ERROR_EMPTY, "nothing ran in %s; choose --binary from %s", name,
                     list_binaries(job, NAMINGS, list));
}

struct ct_binary_counts *ct_profile_choose(struct ct_profile_job *job, struct ct_error *error)
{
    for (enum naming naming = 0; naming < NAMINGS; naming++) {
        struct ct_binary_counts *chosen = NULL;
        size_t matches = 0;
        CT_EACH (entry, job->counts.binaries) {
            if (is_named(job, *entry, naming) && !matches++)
                chosen = *entry;
        }
        char list[LIST_SIZE];
        if (matches > 1) {
            ct_error_set(error, CT_ERROR_UNSUPPORTED,
                         "several binaries are called %s; give --binary the file or the build ID of one: %s",
                         job->options->binary, list_binaries(job, naming, list));
            return NULL;
        }
        if (matches && naming != BY_LOCAL_BUILD && job->local_build_id.size && chosen->build_id.size)
            ct_notice(&job->notices, CT_NOTICE_REMARK,
                      "the file %s is not the build that ran; the profile is of build ID %s",
                      job->options->binary, ct_build_id_text(&chosen->build_id, list));
        if (matches)
            return chosen;
    }
    explain_absence(job, error);
    return NULL;
}
