/* Which of the binaries that ran --binary means. */
#include "format/profile/job.h"
#include "image/binary.h"
#include "image/file.h"

#include <stdio.h>
#include <strings.h>

enum { MOST_LISTED = 6, LIST_SIZE = 640 };

/* From the surest way to name a binary to the loosest. */
enum naming { BY_LOCAL_BUILD, BY_BUILD_ID, BY_PATH, BY_LAST_PART, BY_LOCAL_NAME, NAMINGS };

static bool is_named(const struct ct_binary_choice *choice, const struct ct_binary_counts *entry,
                     enum naming naming)
{
    const char *name = choice->name;
    char text[CT_BUILD_ID_TEXT];
    switch (naming) {
    case BY_LOCAL_BUILD:
        return choice->local_build_id.size && ct_build_ids_match(&choice->local_build_id, &entry->build_id);
    case BY_BUILD_ID:
        return entry->build_id.size && strcasecmp(name, ct_build_id_text(&entry->build_id, text)) == 0;
    case BY_PATH:
        return strcmp(name, entry->path) == 0;
    case BY_LAST_PART:
        return strcmp(name, ct_last_part(entry->path)) == 0;
    default:
        return choice->is_local && !choice->local_build_id.size && !entry->build_id.size &&
               strcmp(ct_last_part(name), ct_last_part(entry->path)) == 0;
    }
}

/* Lists the binaries that NAMING fits, with their build IDs, or the paths of all if it is NAMINGS. */
static const char *list_binaries(const struct ct_profile_job *job, const struct ct_binary_choice *choice,
                                 enum naming naming, char list[LIST_SIZE])
{
    size_t length = 0, listed = 0;
    list[0] = '\0';
    CT_EACH (each, job->counts.binaries) {
        const struct ct_binary_counts *entry = *each;
        if ((naming != NAMINGS && !is_named(choice, entry, naming)) || length >= LIST_SIZE ||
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

static void explain_absence(const struct ct_profile_job *job, const struct ct_binary_choice *choice,
                            struct ct_error *error)
{
    const char *name = choice->name;
    char list[LIST_SIZE], text[CT_BUILD_ID_TEXT];
    for (size_t i = 0; i < job->counts.missing.table.count; i++) {
        const char *path = ct_names_at(&job->counts.missing, i);
        if (strcmp(ct_last_part(name), ct_last_part(path)) == 0) {
            ct_error_set(error, CT_ERROR_EMPTY,
                         "%s ran, but the build that ran was not found; give the path of that build to "
                         "`binary`, or use `buildid_dir` or `symfs`",
                         path);
            return;
        }
    }
    if (choice->is_local && choice->local_build_id.size)
        ct_error_set(
            error, CT_ERROR_EMPTY,
            "nothing ran in %s (build ID %s); if it was rebuilt, record again, or else choose from %s", name,
            ct_build_id_text(&choice->local_build_id, text), list_binaries(job, choice, NAMINGS, list));
    else
        ct_error_set(error, CT_ERROR_EMPTY, "nothing ran in %s; choose `binary` from %s", name,
                     list_binaries(job, choice, NAMINGS, list));
}

static size_t count_named(const struct ct_profile_job *job, const struct ct_binary_choice *choice,
                          enum naming naming)
{
    size_t count = 0;
    CT_EACH (entry, job->counts.binaries)
        count += is_named(choice, *entry, naming);
    return count;
}

static bool add_chosen(struct ct_profile_job *job, struct ct_binary_counts *entry)
{
    CT_EACH (chosen, job->chosen)
        if (*chosen == entry)
            return true;
    return CT_PUSH(job->chosen, entry);
}

/* Says where the choice may not be what the user thinks. */
static void remark_on(struct ct_profile_job *job, const struct ct_binary_choice *choice, enum naming naming,
                      const struct ct_binary_counts *entry)
{
    char text[CT_BUILD_ID_TEXT];
    if (naming != BY_LOCAL_BUILD && choice->local_build_id.size && entry->build_id.size)
        ct_notice(&job->notices, CT_NOTICE_REMARK,
                  "the file %s is not the build that ran; the profile is of build ID %s", choice->name,
                  ct_build_id_text(&entry->build_id, text));
    struct ct_binary_choice namesakes = {.name = ct_last_part(entry->path)};
    if (naming == BY_LOCAL_BUILD && job->choices.count == 1 && job->format->kind == CT_PROFILE_OF_SOURCE &&
        count_named(job, &namesakes, BY_LAST_PART) > 1)
        ct_notice(&job->notices, CT_NOTICE_REMARK,
                  "other builds of %s ran too; repeat `binary` to add them: %s", namesakes.name,
                  list_binaries(job, &namesakes, BY_LAST_PART, (char[LIST_SIZE]){0}));
}

bool ct_profile_choose(struct ct_profile_job *job, const struct ct_binary_choice *choice,
                       struct ct_error *error)
{
    enum naming naming = 0;
    size_t matches = 0;
    while (naming < NAMINGS && !(matches = count_named(job, choice, naming)))
        naming++;
    if (!matches) {
        explain_absence(job, choice, error);
        return false;
    }
    char list[LIST_SIZE];
    bool can_add_up = job->format->kind == CT_PROFILE_OF_SOURCE || job->format->kind == CT_PROFILE_OF_COUNTS;
    if (matches > 1 && !can_add_up)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "several binaries are called %s; give `binary` the file or the build ID of one: %s",
                       choice->name, list_binaries(job, choice, naming, list));
    if (matches > 1)
        ct_notice(&job->notices, CT_NOTICE_REMARK, "%s stands for %zu builds: %s", choice->name, matches,
                  list_binaries(job, choice, naming, list));
    CT_EACH (entry, job->counts.binaries) {
        if (!is_named(choice, *entry, naming))
            continue;
        if (!add_chosen(job, *entry))
            return ct_fail_memory(error);
        remark_on(job, choice, naming, *entry);
    }
    return true;
}
