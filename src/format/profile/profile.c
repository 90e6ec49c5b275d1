#include "format/profile/profile.h"

#include "analysis/counts/shards.h"
#include "format/profile/job.h"
#include "image/binary.h"

#include <errno.h>
#include <inttypes.h>

enum { OLDEST_GCC = 9 };

static const struct ct_profile_format formats[] = {
    {"llvm", ".prof", CT_PROFILE_OF_SOURCE, ct_prepare_source, ct_write_llvm_profile,
     .compiler = CT_FOR_LLVM},
    {"llvm-binary", ".profdata", CT_PROFILE_OF_SOURCE, ct_prepare_llvm_binary, ct_write_llvm_binary,
     CT_FOR_LLVM, .is_binary = true},
    {"gcc", ".afdo", CT_PROFILE_OF_SOURCE, ct_prepare_source, ct_write_gcc_profile, CT_FOR_GCC,
     .is_binary = true},
    {"bolt", ".preagg", CT_PROFILE_OF_ADDRESSES, ct_prepare_bolt, .write = ct_write_bolt},
    {"propeller", .kind = CT_PROFILE_FOR_PROPELLER, .prepare = ct_prepare_propeller},
    {"order", ".order", CT_PROFILE_OF_ADDRESSES, ct_prepare_order, .write = ct_write_function_order},
    {"autofdo", ".autofdo", CT_PROFILE_OF_ADDRESSES, ct_prepare_autofdo, .write = ct_write_autofdo},
    {"llvm-ranges", ".ranges", CT_PROFILE_OF_ADDRESSES, .write = ct_write_llvm_ranges},
    {"counts", .kind = CT_PROFILE_OF_COUNTS, .is_binary = true},
};

static bool check_format(struct ct_profile_job *job, struct ct_error *error)
{
    const struct ct_profile_options *options = job->options;
    const char *name = job->is_merge ? "counts" : options->format;
    for (size_t i = 0; name && i < CT_LENGTH(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            job->format = &formats[i];
    const struct ct_profile_format *format = job->format;
    if (!format)
        return ct_fail(error, CT_ERROR_USAGE,
                       "`format` must be llvm, llvm-binary, gcc, bolt, propeller, order, autofdo, "
                       "llvm-ranges or counts");
    bool is_llvm = format->kind == CT_PROFILE_OF_SOURCE && format->compiler == CT_FOR_LLVM;
    if (options->contexts && !is_llvm && format->kind != CT_PROFILE_OF_COUNTS)
        return ct_fail(error, CT_ERROR_USAGE, "`contexts` is for the formats llvm, llvm-binary and counts");
    if (options->max_contexts && !(options->contexts && is_llvm))
        return ct_fail(error, CT_ERROR_USAGE,
                       "`max_contexts` is for `contexts` with llvm or llvm-binary; a counts file keeps all");
    if (options->gcc_version && (format->compiler != CT_FOR_GCC || options->gcc_version < OLDEST_GCC))
        return ct_fail(error, CT_ERROR_USAGE,
                       "`gcc_version` is for `format`=gcc, and takes the major version of GCC, from %d up",
                       OLDEST_GCC);
    job->by_startup = options->order && strcmp(options->order, "startup") == 0;
    if (options->order &&
        (format->prepare != ct_prepare_order || (!job->by_startup && strcmp(options->order, "hot") != 0)))
        return ct_fail(error, CT_ERROR_USAGE, "`order` is for `format`=order, and must be hot or startup");
    return true;
}

/* Otherwise it is one file. */
static bool output_is_folder(const struct ct_profile_job *job)
{
    const char *output = job->options->output;
    struct stat existing;
    switch (job->format->kind) {
    case CT_PROFILE_OF_ADDRESSES:
        return job->choices.count != 1;
    case CT_PROFILE_OF_SOURCE:
        return !job->choices.count || (job->choices.count > 1 && strcmp(output, "-") != 0 &&
                                       (output[strlen(output) - 1] == '/' ||
                                        (stat(output, &existing) == 0 && S_ISDIR(existing.st_mode))));
    default:
        return job->format->kind == CT_PROFILE_FOR_PROPELLER;
    }
}

static bool check_files(const struct ct_profile_job *job, struct ct_error *error)
{
    const struct ct_profile_options *options = job->options;
    if (!options->input_count)
        return ct_fail(error, CT_ERROR_USAGE, "name at least one input");
    if (!options->output || !*options->output)
        return ct_fail(error, CT_ERROR_USAGE, "name the output with `output`");
    if (strcmp(options->output, "-") == 0 && output_is_folder(job))
        return ct_fail(error, CT_ERROR_USAGE,
                       job->format->kind == CT_PROFILE_FOR_PROPELLER
                           ? "Propeller takes two files; name a folder for them with `output`"
                           : "standard output takes the profile of one binary; choose it with `binary`");
    if (options->shard && options->shard >= options->shard_count)
        return ct_fail(error, CT_ERROR_USAGE, "there is no shard %u of %u", options->shard,
                       options->shard_count);
    return true;
}

/* A local file is also a place to find the code and its debug information. */
static bool add_choice(struct ct_profile_job *job, const char *name, struct ct_error *error)
{
    struct ct_binary_choice choice = {.name = name};
    choice.is_local = ct_file_build_id(name, &choice.local_build_id);
    struct stat file;
    if (choice.is_local ? stat(name, &file) != 0 : !ct_is_fault_of_file(errno))
        return ct_fail_errno(error, "cannot read %s", name);
    return (CT_PUSH(job->choices, choice) &&
            (!choice.is_local || (CT_PUSH(job->origins, file) && CT_PUSH(job->local_files, name)))) ||
           ct_fail_memory(error);
}

static bool list_choices(struct ct_profile_job *job, struct ct_error *error)
{
    const struct ct_profile_options *options = job->options;
    if (options->binary && !add_choice(job, options->binary, error))
        return false;
    for (size_t i = 0; i < options->binary_count; i++)
        if (!add_choice(job, options->binaries[i], error))
            return false;
    for (size_t i = 0; i < job->open.binary_count; i++)
        if (!CT_PUSH(job->local_files, job->open.binaries[i]))
            return ct_fail_memory(error);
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
            "they are with `buildid_dir`, `symfs`, `vmlinux` or `binary`",
            ct_names_at(&counts->missing, 0));
    return ct_fail(
        error, CT_ERROR_EMPTY,
        "the profile is empty: nothing ran in a mapped binary; record for longer, or merge all the "
        "shards");
}

/* A shard that this call itself counts is what the user asked for. */
static bool check_shards(const struct ct_profile_job *job, struct ct_error *error)
{
    struct ct_shard first;
    uint64_t missing = ct_missing_shards(&job->counts.shards, &first);
    if (!missing || job->format->kind == CT_PROFILE_OF_COUNTS || job->options->shard_count ||
        job->options->allow_missing_shards)
        return true;
    return ct_fail(error, CT_ERROR_FORMAT,
                   "shard %u/%u of capture %016" PRIx64 " is missing (%" PRIu64
                   " in all); add it with `inputs`, or do "
                   "without by `allow_missing_shards`",
                   first.index + 1, first.count, first.capture, missing);
}

static bool write_output(struct ct_profile_job *job, struct ct_error *error)
{
    bool is_counts = job->format->kind == CT_PROFILE_OF_COUNTS;
    /* One part of a larger job may hold nothing. */
    bool may_be_empty = is_counts && (job->is_merge || job->options->shard_count);
    if (!job->counts.binaries.count && !may_be_empty)
        return fail_empty(&job->counts, error);
    CT_EACH (choice, job->choices)
        if (!ct_profile_choose(job, choice, error) && !(may_be_empty && error->status == CT_ERROR_EMPTY))
            return false;
    CT_EACH (entry, job->counts.binaries)
        if (!job->choices.count && !CT_PUSH(job->chosen, *entry))
            return ct_fail_memory(error);
    return is_counts               ? ct_profile_write_counts(job, error)
           : output_is_folder(job) ? ct_profile_write_folder(job, error)
                                   : ct_profile_write_file(job, error);
}

static void finish(struct ct_profile_job *job)
{
    for (size_t i = 0; job->options->notice && i < job->notices.lines.table.count; i++)
        job->options->notice(job->options->notice_context, ct_names_at(&job->notices.lines, i));
    ct_notices_clear(&job->notices);
    ct_counts_clear(&job->counts);
    CT_EACH (trace, job->traces)
        ct_trace_destroy(*trace);
    ct_binaries_destroy(job->binaries);
    free(job->traces.items);
    free(job->origins.items);
    free(job->local_files.items);
    free(job->choices.items);
    free(job->chosen.items);
    free(job->shares.items);
}

bool ct_make_profile(const struct ct_profile_options *options, bool is_merge,
                     const struct ct_open_options *open, struct ct_profile_summary *summary,
                     struct ct_error *error)
{
    struct ct_profile_job job = {.options = options, .is_merge = is_merge};
    if (open)
        job.open = *open;
    bool done = check_format(&job, error) && list_choices(&job, error) && check_files(&job, error) &&
                ct_profile_read(&job, error) && check_shards(&job, error);
    if (done) {
        summarize_inputs(&job);
        done = write_output(&job, error);
    }
    if (!done)
        ct_profile_check(&job, error); /* which knows the true cause, if it fails */
    for (size_t i = 0; done && job.options->share && i < job.shares.count; i++)
        job.options->share(job.options->notice_context, &job.shares.items[i]);
    if (summary)
        *summary = job.summary;
    finish(&job);
    return done;
}
