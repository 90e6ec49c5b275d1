/* Writes a job's counts to a file, or to a folder with a file for each binary. */
#include "analysis/source/source_sum.h"
#include "base/text.h"
#include "format/profile/counts_file.h"
#include "format/profile/job.h"
#include "symbols/symbols.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* Leaves room within NAME_MAX for a build ID and a suffix. */
enum { LONGEST_STEM = 192 };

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

static bool is_chosen(const struct ct_profile_job *job, const struct ct_binary_counts *entry)
{
    for (size_t i = 0; job->choices.count && i < job->chosen.count; i++)
        if (job->chosen.items[i] == entry)
            return true;
    return !job->choices.count;
}

bool ct_profile_write_counts(struct ct_profile_job *job, struct ct_error *error)
{
    /* The file has its own order, whatever that of the choices. */
    struct ct_counts counts = job->counts;
    counts.binaries.items = NULL;
    counts.binaries.count = counts.binaries.capacity = 0;
    bool done = true;
    CT_EACH (entry, job->counts.binaries) {
        if (is_chosen(job, *entry)) {
            done = done && (CT_PUSH(counts.binaries, *entry) || ct_fail_memory(error));
            add_to_summary(&job->summary, *entry, UINT64_MAX);
        }
    }
    ct_bytes bytes = {0};
    struct ct_writer *writer = done && ct_counts_encode(&counts, &bytes, error)
                                   ? open_output(job, job->options->output, error)
                                   : NULL;
    if (writer)
        ct_write(writer, bytes.items, bytes.count);
    free(bytes.items);
    free(counts.binaries.items);
    return writer && ct_writer_close(writer, ct_profile_check(job, error), error);
}

static bool add_share(struct ct_profile_job *job, const struct ct_draft *draft)
{
    const struct ct_source_counts *source = &draft->source;
    struct ct_binary *binary = draft->entry->binary;
    const struct ct_symbol *symbol =
        source->hottest_bare.count ? ct_binary_symbol(binary, source->hottest_bare.address) : NULL;
    return CT_PUSH(job->shares,
                   (struct ct_profile_share){binary->path, source->instructions, source->attributed,
                                             symbol ? ct_symbol_name(binary, symbol) : NULL,
                                             source->hottest_bare.address, source->hottest_bare.count});
}

/* Adds it to the summary too. Clear DRAFT either way. */
static bool prepare(struct ct_profile_job *job, struct ct_binary_counts *entry, struct ct_draft *draft,
                    struct ct_error *error)
{
    *draft = (struct ct_draft){.entry = entry, .attributed = UINT64_MAX};
    if (!entry->runs.count)
        return ct_fail(error, CT_ERROR_EMPTY,
                       "no whole run of instructions was seen in %s; record for longer", entry->path);
    if (job->format->prepare && !job->format->prepare(job, draft, error))
        return false;
    add_to_summary(&job->summary, entry, draft->attributed);
    return job->format->kind != CT_PROFILE_OF_SOURCE || add_share(job, draft) || ct_fail_memory(error);
}

static bool write_draft(struct ct_profile_job *job, ct_draft_writer *write, const struct ct_draft *draft,
                        const char *path, struct ct_error *error)
{
    struct ct_writer *writer = open_output(job, path, error);
    return writer &&
           ct_writer_close(writer,
                           (write(writer, draft) || ct_fail_memory(error)) && ct_profile_check(job, error),
                           error);
}

static bool add_draft(struct ct_profile_job *job, struct ct_draft *sum, const struct ct_draft *part,
                      struct ct_error *error)
{
    struct ct_source_counts *source = &sum->source;
    if (!sum->entry) {
        sum->entry = part->entry;
        source->has_probes = part->source.has_probes;
        source->has_contexts = part->source.has_contexts;
        source->is_flow_sensitive = part->source.is_flow_sensitive;
    }
    source->gcc_version = CT_MAX(source->gcc_version, part->source.gcc_version);
    char text[CT_BUILD_ID_TEXT];
    ct_build_id_text(&part->entry->build_id, text);
    if (source->has_probes != part->source.has_probes ||
        source->is_flow_sensitive != part->source.is_flow_sensitive)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s %s differs from %s in having pseudo-probes or flow-sensitive discriminators, so one "
            "profile cannot hold both; choose one kind with `binary`",
            part->entry->path, text, sum->entry->path);
    size_t left_out = 0;
    bool done = ct_source_counts_absorb(source, &part->source, &left_out);
    for (size_t i = 0; done && i < part->known_functions.table.count; i++) {
        const char *name = ct_names_at(&part->known_functions, i);
        done = ct_names_add(&sum->known_functions, name, strlen(name));
    }
    if (left_out)
        ct_notice(
            &job->notices, CT_NOTICE_REMARK,
            "left out: %zu functions of %s %s, whose source differs in a build that `binary` named before it",
            left_out, part->entry->path, text);
    return done || ct_fail_memory(error);
}

static bool prepare_sum(struct ct_profile_job *job, struct ct_draft *sum, struct ct_error *error)
{
    bool done = ct_source_counts_start(&sum->source) || ct_fail_memory(error);
    for (size_t i = 0; done && i < job->chosen.count; i++) {
        struct ct_draft part;
        done = prepare(job, job->chosen.items[i], &part, error) && add_draft(job, sum, &part, error);
        ct_draft_clear(&part);
    }
    return done && (ct_source_counts_link(&sum->source, job->format->compiler) || ct_fail_memory(error));
}

bool ct_profile_write_file(struct ct_profile_job *job, struct ct_error *error)
{
    struct ct_draft draft = {0};
    bool done = (job->chosen.count > 1 ? prepare_sum(job, &draft, error)
                                       : prepare(job, job->chosen.items[0], &draft, error)) &&
                write_draft(job, job->format->write, &draft, job->options->output, error);
    ct_draft_clear(&draft);
    return done;
}

struct folder {
    CT_VEC(struct ct_draft) drafts;
    struct ct_names stems;
    CT_VEC(uint32_t) uses; /* of each stem, by its number */
    struct ct_names file_names;
    size_t written; /* how many of those */
};

/* The last part of a recorded path, as a name that is neither hidden nor an option. */
static const char *stem_of(struct folder *folder, const struct ct_binary_counts *entry)
{
    char stem[LONGEST_STEM];
    const char *name = ct_last_part(entry->path);
    snprintf(stem, sizeof stem, "%s%s", strchr(".-", name[0]) ? "_" : "", name);
    ct_make_printable(stem);
    return ct_names_add(&folder->stems, stem, strlen(stem));
}

/* Keeps each binary's draft, or says why it has none. If none has, the busiest one's reason is the error. */
static bool prepare_all(struct ct_profile_job *job, struct folder *folder, struct ct_error *error)
{
    struct ct_error refusal = {0};
    uint64_t busiest = 0;
    CT_EACH (entry, job->chosen) {
        const char *stem = stem_of(folder, *entry);
        if (!stem || (ct_name_number(stem) == folder->uses.count && !CT_PUSH(folder->uses, 0)) ||
            !CT_RESERVE(folder->drafts, 1))
            return ct_fail_memory(error);
        folder->uses.items[ct_name_number(stem)]++;
        if (prepare(job, *entry, &folder->drafts.items[folder->drafts.count++], error))
            continue;
        ct_draft_clear(&folder->drafts.items[--folder->drafts.count]);
        if (job->open.strict || job->choices.count ||
            (error->status != CT_ERROR_EMPTY && error->status != CT_ERROR_UNSUPPORTED))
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

/* The new last of the folder's file names. *IS_NEW is false if it had that one already. */
static bool add_file_name(const struct ct_profile_job *job, struct folder *folder, const char *name,
                          bool *is_new, struct ct_error *error)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", job->options->output, name);
    if (length >= PATH_MAX)
        return ct_fail(error, CT_ERROR_USAGE, "the name of the output folder is too long");
    *is_new = !ct_names_find(&folder->file_names, path, (size_t)length);
    return ct_names_add(&folder->file_names, path, (size_t)length) || ct_fail_memory(error);
}

/* Binaries that share a name are told apart by build ID, or failing that by number. */
static bool name_file(const struct ct_profile_job *job, struct folder *folder,
                      const struct ct_binary_counts *entry, struct ct_error *error)
{
    const char *stem = stem_of(folder, entry);
    if (!stem)
        return ct_fail_memory(error);
    char mark[CT_BUILD_ID_TEXT] = "", name[NAME_MAX + 1];
    if (folder->uses.items[ct_name_number(stem)] > 1)
        ct_build_id_text(&entry->build_id, mark);
    size_t number = folder->written;
    for (bool is_new = false; !is_new; snprintf(mark, sizeof mark, "%zu", ++number)) {
        snprintf(name, sizeof name, "%.*s%s%s%s", LONGEST_STEM, stem, *mark ? "-" : "", mark,
                 job->format->suffix);
        if (!add_file_name(job, folder, name, &is_new, error))
            return false;
    }
    return true;
}

/* To the file that was named last. */
static bool write_in_folder(struct ct_profile_job *job, struct folder *folder, ct_draft_writer *write,
                            const struct ct_draft *draft, struct ct_error *error)
{
    const char *path = ct_names_at(&folder->file_names, folder->written);
    /* The capture chose the name, so it must not lead to a FIFO, or out of the folder. */
    struct stat existing;
    if (lstat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return ct_fail(error, CT_ERROR_SYSTEM,
                       "%s is not a regular file; remove it, or choose another folder", path);
    return write_draft(job, write, draft, path, error) && ++folder->written;
}

static bool write_propeller(struct ct_profile_job *job, struct folder *folder, struct ct_error *error)
{
    const struct ct_draft *draft = folder->drafts.items;
    if (folder->drafts.count > 1)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "Propeller's files are for one binary; choose %s, %s or another with one `binary`",
                       draft[0].entry->path, draft[1].entry->path);
    return add_file_name(job, folder, "cc_profile.txt", &(bool){false}, error) &&
           write_in_folder(job, folder, ct_write_propeller_compiler, draft, error) &&
           add_file_name(job, folder, "ld_profile.txt", &(bool){false}, error) &&
           write_in_folder(job, folder, ct_write_propeller_linker, draft, error);
}

static bool write_each(struct ct_profile_job *job, struct folder *folder, struct ct_error *error)
{
    CT_EACH (draft, folder->drafts)
        if (!name_file(job, folder, draft->entry, error) ||
            !write_in_folder(job, folder, job->format->write, draft, error))
            return false;
    return true;
}

static bool write_all(struct ct_profile_job *job, struct folder *folder, struct ct_error *error)
{
    const char *output = job->options->output;
    bool is_propeller = job->format->kind == CT_PROFILE_FOR_PROPELLER;
    mode_t mode = 0777; /* the names in it show what ran */
    CT_EACH (origin, job->origins)
        mode &= origin->st_mode & S_IROTH ? 0777 : 0700;
    bool is_new = mkdir(output, mode) == 0;
    if (!is_new && errno != EEXIST)
        return ct_fail_errno(error, "cannot make the folder %s", output);
    struct stat existing;
    if (stat(output, &existing) != 0 || !S_ISDIR(existing.st_mode))
        return ct_fail(error, CT_ERROR_USAGE, "%s is not a folder; %s", output,
                       is_propeller ? "name one for Propeller's two files"
                                    : "to write one file, choose one binary with `binary`");
    if ((is_propeller ? write_propeller : write_each)(job, folder, error))
        return true;
    /* A folder with only some of the profiles would pass for a whole one. */
    for (size_t i = 0; i < folder->written; i++)
        unlink(ct_names_at(&folder->file_names, i));
    if (is_new)
        rmdir(output);
    return false;
}

bool ct_profile_write_folder(struct ct_profile_job *job, struct ct_error *error)
{
    struct folder folder = {0};
    bool done = prepare_all(job, &folder, error) && write_all(job, &folder, error);
    CT_EACH (draft, folder.drafts)
        ct_draft_clear(draft);
    free(folder.drafts.items);
    free(folder.uses.items);
    ct_names_clear(&folder.stems);
    ct_names_clear(&folder.file_names);
    return done;
}
