/* Writes a job's counts to a file, or to a folder with a file for each binary. */
#include "base/text.h"
#include "format/profile/counts_file.h"
#include "format/profile/job.h"
#include "image/binary.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* Leaves room within NAME_MAX for a build ID and a suffix. */
enum { LONGEST_STEM = 192 };

/* One binary's profile, with everything done that could fail for want of debug information. */
struct draft {
    struct ct_binary_counts *entry;
    struct ct_source_counts source;
};

static struct ct_writer *open_output(struct ct_profile_job *job, const char *path, struct ct_error *error)
{
    struct ct_writer *writer =
        ct_writer_open(path, (struct ct_origins){job->origins.items, job->origins.count}, error);
    if (!writer || !job->format->is_binary || ct_outfile_refuse_terminal(&writer->file, "this format", error))
        return writer;
    ct_writer_close(writer, false, error);
    return NULL;
}

static void add_to_summary(struct ct_profile_summary *summary, const struct ct_binary_counts *entry,
                           uint64_t attributed)
{
    summary->binaries++;
    summary->attributed = ct_saturating_add(summary->attributed, CT_MIN(attributed, entry->instructions));
    CT_EACH (edge, entry->edges)
        if (edge->from != CT_OUTSIDE && !(edge->flags & CT_IS_SKIPPED))
            summary->branches = ct_saturating_add(summary->branches, edge->count);
}

bool ct_profile_write_counts(struct ct_profile_job *job, const struct ct_counts *counts,
                             struct ct_error *error)
{
    ct_counts_bytes bytes = {0};
    struct ct_writer *writer =
        ct_counts_encode(counts, &bytes, error) ? open_output(job, job->options->output, error) : NULL;
    if (writer)
        ct_write(writer, bytes.items, bytes.count);
    free(bytes.items);
    CT_EACH (entry, counts->binaries)
        add_to_summary(&job->summary, *entry, UINT64_MAX);
    return writer && ct_writer_close(writer, true, error);
}

static bool find_binary(struct ct_profile_job *job, struct ct_binary_counts *entry, struct ct_error *error)
{
    if (entry->binary)
        return true;
    if (!job->binaries && !(job->binaries = ct_binaries_create(&job->open, error)))
        return false;
    struct ct_binary *binary = ct_binaries_add(job->binaries, entry->path, &entry->build_id);
    if (!binary)
        return ct_fail_memory(error);
    if (ct_binary_status(binary) != CT_BINARY_FOUND) {
        char why[sizeof error->message];
        ct_binary_explain_missing(binary, why, sizeof why);
        return ct_fail(error, CT_ERROR_EMPTY, "%s", why);
    }
    entry->binary = binary;
    return true;
}

static bool prepare(struct ct_profile_job *job, struct draft *draft, struct ct_error *error)
{
    struct ct_binary_counts *entry = draft->entry;
    if (!entry->runs.count)
        return ct_fail(error, CT_ERROR_EMPTY,
                       "no whole run of instructions was seen in %s; record for longer", entry->path);
    return !job->format->write_source ||
           (find_binary(job, entry, error) &&
            ct_source_counts_build(&draft->source, entry, job->format->compiler, error));
}

static bool write_draft(struct ct_profile_job *job, const struct draft *draft, const char *path,
                        struct ct_error *error)
{
    struct ct_writer *writer = open_output(job, path, error);
    if (!writer)
        return false;
    bool done = true;
    if (job->format->write_source)
        job->format->write_source(writer, &draft->source);
    else
        done = job->format->write_addresses(writer, draft->entry) || ct_fail_memory(error);
    add_to_summary(&job->summary, draft->entry,
                   job->format->write_source ? draft->source.attributed : UINT64_MAX);
    return ct_writer_close(writer, done, error);
}

bool ct_profile_write_file(struct ct_profile_job *job, struct ct_binary_counts *entry, struct ct_error *error)
{
    struct draft draft = {.entry = entry};
    bool done = prepare(job, &draft, error) && write_draft(job, &draft, job->options->output, error);
    ct_source_counts_clear(&draft.source);
    return done;
}

struct folder {
    CT_VEC(struct draft) drafts;
    struct ct_names stems;
    CT_VEC(uint32_t) uses; /* of each stem, by its number */
    struct ct_names file_names;
};

/* The last part of a recorded path, as a name that is neither hidden nor an option. */
static const char *stem_of(struct folder *folder, const struct ct_binary_counts *entry)
{
    char stem[LONGEST_STEM];
    const char *name = basename(entry->path);
    snprintf(stem, sizeof stem, "%s%s", strchr(".-", name[0]) ? "_" : "", name);
    ct_make_printable(stem);
    return ct_names_add(&folder->stems, stem, strlen(stem));
}

/* Keeps each binary's draft, or says why it has none. If none has, the busiest one's reason is the error. */
static bool prepare_all(struct ct_profile_job *job, struct folder *folder, struct ct_error *error)
{
    struct ct_error refusal = {0};
    uint64_t busiest = 0;
    CT_EACH (entry, job->counts.binaries) {
        const char *stem = stem_of(folder, *entry);
        if (!stem || (ct_name_number(stem) == folder->uses.count && !CT_PUSH(folder->uses, 0)) ||
            !CT_PUSH(folder->drafts, (struct draft){.entry = *entry}))
            return ct_fail_memory(error);
        folder->uses.items[ct_name_number(stem)]++;
        if (prepare(job, &folder->drafts.items[folder->drafts.count - 1], error))
            continue;
        ct_source_counts_clear(&folder->drafts.items[--folder->drafts.count].source);
        if (job->open.strict || (error->status != CT_ERROR_EMPTY && error->status != CT_ERROR_UNSUPPORTED))
            return false;
        ct_notice(&job->notices, CT_NOTICE_REMARK, "left out: %s", error->message);
        if ((*entry)->instructions >= busiest) {
            busiest = (*entry)->instructions;
            refusal = *error;
        }
    }
    return folder->drafts.count ||
           ct_fail(error, refusal.status, "no profile was written: %s", refusal.message);
}

/* Binaries that share a name are told apart by build ID, or failing that by number. */
static bool name_file(const struct ct_profile_job *job, struct folder *folder,
                      const struct ct_binary_counts *entry, char path[PATH_MAX], struct ct_error *error)
{
    const char *stem = stem_of(folder, entry);
    if (!stem)
        return ct_fail_memory(error);
    char mark[CT_BUILD_ID_TEXT] = "";
    if (folder->uses.items[ct_name_number(stem)] > 1)
        ct_build_id_text(&entry->build_id, mark);
    for (size_t taken = folder->file_names.table.count, number = taken;
         folder->file_names.table.count == taken;) {
        int length = snprintf(path, PATH_MAX, "%s/%s%s%s%s", job->options->output, stem, *mark ? "-" : "",
                              mark, job->format->suffix);
        if (length >= PATH_MAX)
            return ct_fail(error, CT_ERROR_USAGE, "the name of the output folder is too long");
        if (!ct_names_add(&folder->file_names, path, (size_t)length))
            return ct_fail_memory(error);
        snprintf(mark, sizeof mark, "%zu", ++number);
    }
    /* The capture chose the name, so it must not lead to a FIFO, or out of the folder. */
    struct stat existing;
    if (lstat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return ct_fail(error, CT_ERROR_SYSTEM,
                       "%s is not a regular file; remove it, or choose another folder", path);
    return true;
}

static bool write_all(struct ct_profile_job *job, struct folder *folder, struct ct_error *error)
{
    const char *output = job->options->output;
    mode_t mode = 0777; /* the names in it show what ran */
    CT_EACH (origin, job->origins)
        mode &= origin->st_mode & S_IROTH ? 0777 : 0700;
    bool is_new = mkdir(output, mode) == 0;
    if (!is_new && errno != EEXIST)
        return ct_fail_errno(error, "cannot make the folder %s", output);
    struct stat existing;
    if (stat(output, &existing) != 0 || !S_ISDIR(existing.st_mode))
        return ct_fail(error, CT_ERROR_USAGE,
                       "%s is not a folder; to write one file, choose a binary with --binary", output);
    CT_EACH (draft, folder->drafts) {
        char path[PATH_MAX];
        if (name_file(job, folder, draft->entry, path, error) && write_draft(job, draft, path, error))
            continue;
        /* A folder with only some of the profiles would pass for a whole one. */
        for (size_t i = 0; i < (size_t)(draft - folder->drafts.items); i++)
            unlink(ct_names_at(&folder->file_names, i));
        if (is_new)
            rmdir(output);
        return false;
    }
    return true;
}

bool ct_profile_write_folder(struct ct_profile_job *job, struct ct_error *error)
{
    struct folder folder = {0};
    bool done = prepare_all(job, &folder, error) && write_all(job, &folder, error);
    CT_EACH (draft, folder.drafts)
        ct_source_counts_clear(&draft->source);
    free(folder.drafts.items);
    free(folder.uses.items);
    ct_names_clear(&folder.stems);
    ct_names_clear(&folder.file_names);
    return done;
}
