#include "format/profile/formats.h"
#include "format/profile/job.h"
#include "image/binary.h"

static const struct ct_profile_format formats[] = {
    {"bolt", ".preagg", .write_addresses = ct_write_bolt},
    {"autofdo", ".autofdo", .write_addresses = ct_write_autofdo},
    {"llvm-ranges", ".ranges", .write_addresses = ct_write_llvm_ranges},
    {"llvm", ".prof", .write_source = ct_write_llvm_profile, .compiler = CT_FOR_LLVM},
    {"gcc", ".afdo", .write_source = ct_write_gcc_profile, .compiler = CT_FOR_GCC, .is_binary = true},
    {.name = "counts", .is_binary = true},
};

static bool is_counts(const struct ct_profile_format *format)
{
    return !format->write_addresses && !format->write_source;
}

static bool check_options(struct ct_profile_job *job, struct ct_error *error)
{
    const struct ct_profile_options *options = job->options;
    const char *name = job->is_merge ? "counts" : options->format;
    for (size_t i = 0; name && i < CT_LENGTH(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            job->format = &formats[i];
    if (!job->format)
        return ct_fail(error, CT_ERROR_USAGE,
                       "--format must be llvm, gcc, bolt, autofdo, llvm-ranges or counts");
    if (!options->input_count)
        return ct_fail(error, CT_ERROR_USAGE, "name at least one input");
    if (!options->output || !*options->output)
        return ct_fail(error, CT_ERROR_USAGE, "name the output with -o");
    if (!options->binary && !is_counts(job->format) && strcmp(options->output, "-") == 0)
        return ct_fail(error, CT_ERROR_USAGE,
                       "standard output takes the profile of one binary; choose it with --binary");
    if (options->shard && options->shard >= options->shard_count)
        return ct_fail(error, CT_ERROR_USAGE, "there is no shard %u of %u", options->shard,
                       options->shard_count);
    return true;
}

/* A local file is also a place to find the code and its debug information. */
static bool offer_local_binary(struct ct_profile_job *job, struct ct_error *error)
{
    const char *name = job->options->binary;
    job->binary_is_local = name && ct_file_build_id(name, &job->local_build_id);
    if (!job->binary_is_local)
        return true;
    struct stat file;
    if (stat(name, &file) != 0)
        return ct_fail_errno(error, "cannot read %s", name);
    if (!CT_PUSH(job->origins, file) || !CT_RESERVE(job->local_files, job->open.binary_count + 1))
        return ct_fail_memory(error);
    job->local_files.items[job->local_files.count++] = name;
    for (size_t i = 0; i < job->open.binary_count; i++)
        job->local_files.items[job->local_files.count++] = job->open.binaries[i];
    job->open.binaries = job->local_files.items;
    job->open.binary_count = job->local_files.count;
    return true;
}

static void summarize_inputs(struct ct_profile_job *job)
{
    const union ct_counts_totals *totals = &job->counts.totals;
    job->summary = (struct ct_profile_summary){.trace_bytes = totals->trace_bytes,
                                               .undecoded_bytes = totals->undecoded_bytes,
                                               .gaps = totals->gaps,
                                               .stacks = totals->stacks,
                                               .rejected_runs = totals->rejected_runs,
                                               .unplaced_runs = totals->unplaced_runs,
                                               .missing_binaries = job->counts.missing.table.count};
    CT_EACH (entry, job->counts.binaries)
        job->summary.instructions = ct_saturating_add(job->summary.instructions, (*entry)->instructions);
}

static bool fail_empty(const struct ct_counts *counts, struct ct_error *error)
{
    if (counts->missing.table.count)
        return ct_fail(
            error, CT_ERROR_EMPTY,
            "the profile is empty: none of the binaries that ran was found, %s among them; say where "
            "they are with --buildid-dir, --symfs, --vmlinux or --binary",
            ct_names_at(&counts->missing, 0));
    return ct_fail(
        error, CT_ERROR_EMPTY,
        "the profile is empty: nothing ran in a mapped binary; record for longer, or merge all the "
        "shards");
}

static bool write_output(struct ct_profile_job *job, struct ct_error *error)
{
    /* One part of a larger job may hold nothing. */
    bool may_be_empty = is_counts(job->format) && (job->is_merge || job->options->shard_count);
    if (!job->counts.binaries.count && !may_be_empty)
        return fail_empty(&job->counts, error);
    if (!job->options->binary)
        return is_counts(job->format) ? ct_profile_write_counts(job, &job->counts, error)
                                      : ct_profile_write_folder(job, error);
    struct ct_binary_counts *entry = ct_profile_choose(job, error);
    if (!entry && !(may_be_empty && error->status == CT_ERROR_EMPTY))
        return false;
    if (!is_counts(job->format))
        return ct_profile_write_file(job, entry, error);
    struct ct_counts chosen = job->counts;
    chosen.binaries.items = &entry;
    chosen.binaries.count = entry != NULL;
    return ct_profile_write_counts(job, &chosen, error);
}

static void finish(struct ct_profile_job *job)
{
    for (size_t i = 0; job->options->notice && i < job->notices.lines.table.count; i++)
        job->options->notice(job->options->notice_context, ct_names_at(&job->notices.lines, i));
    ct_names_clear(&job->notices.lines);
    ct_counts_clear(&job->counts);
    CT_EACH (trace, job->traces)
        ct_trace_close(*trace);
    ct_binaries_destroy(job->binaries);
    free(job->traces.items);
    free(job->origins.items);
    free(job->local_files.items);
}

static bool run(struct ct_profile_job job, const struct ct_open_options *open,
                struct ct_profile_summary *summary, struct ct_error *error)
{
    if (open)
        job.open = *open;
    bool done = check_options(&job, error) && offer_local_binary(&job, error) && ct_profile_read(&job, error);
    if (done) {
        summarize_inputs(&job);
        done = write_output(&job, error);
    }
    if (summary)
        *summary = job.summary;
    finish(&job);
    return done;
}

bool ct_profile(const struct ct_profile_options *options, const struct ct_open_options *open,
                struct ct_profile_summary *summary, struct ct_error *error)
{
    return run((struct ct_profile_job){.options = options}, open, summary, error);
}

bool ct_merge(const struct ct_profile_options *options, const struct ct_open_options *open,
              struct ct_profile_summary *summary, struct ct_error *error)
{
    return run((struct ct_profile_job){.options = options, .is_merge = true}, open, summary, error);
}
