/* Adds up a profile's inputs, one at a time, so that memory does not grow with their number. */
#include "analysis/counts/context_tally.h"
#include "analysis/counts/execution.h"
#include "analysis/counts/first_runs.h"
#include "analysis/counts/shards.h"
#include "format/profile/counts_file.h"
#include "format/profile/job.h"

#include <inttypes.h>

/* A merge keeps contexts, and so takes only files that all have them or all lack them. */
static bool match_contexts(const struct ct_profile_job *job, struct ct_counts *part, const char *path,
                           bool is_first, struct ct_error *error)
{
    if (job->is_merge && !is_first && part->has_contexts != job->counts.has_contexts)
        return ct_fail(error, CT_ERROR_FORMAT,
                       "%s was counted %s `contexts`, unlike the files before it; a profile with "
                       "`format`=counts adds them up without contexts",
                       path, part->has_contexts ? "with" : "without");
    if (job->options->contexts && !part->has_contexts)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s has no contexts; count its capture again with `contexts`", path);
    if (!job->is_merge && !job->options->contexts) {
        part->has_contexts = false;
        CT_EACH (entry, part->binaries)
            ct_context_tree_clear(&(*entry)->contexts);
    }
    return true;
}

static bool add_counts_file(struct ct_profile_job *job, const char *path, uint64_t weight, bool is_first,
                            struct ct_error *error)
{
    if (job->options->shard_count)
        return ct_fail(error, CT_ERROR_USAGE, "%s is a counts file, and `shard` divides only captures", path);
    if (job->by_startup)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s is a counts file, which does not know what ran first; give `order`=startup the capture",
            path);
    struct ct_counts part = {0};
    struct stat file;
    bool done = ct_counts_read(&part, path, &file, error) &&
                match_contexts(job, &part, path, is_first, error) &&
                ct_counts_absorb(&job->counts, &part, weight, error) &&
                (CT_PUSH(job->origins, file) || ct_fail_memory(error));
    if (done && job->open.strict && (part.totals.gaps || part.missing.table.count))
        done = ct_fail(error, CT_ERROR_FORMAT,
                       "%s was counted with %" PRIu64
                       " gaps and %zu missing binaries; leave out `strict` to use it",
                       path, part.totals.gaps, part.missing.table.count);
    ct_counts_clear(&part);
    return done;
}

static size_t binaries_in_use(const struct ct_counts *counts)
{
    size_t count = 0;
    CT_EACH (entry, counts->binaries)
        count += (*entry)->binary != NULL;
    return count;
}

static void copy_notices(struct ct_profile_job *job, const struct ct_trace *trace, const char *path)
{
    bool is_alone = job->options->input_count == 1;
    const struct ct_names *lines = &trace->notices.lines;
    for (size_t i = 0; i < lines->table.count; i++)
        ct_notice(&job->notices, CT_NOTICE_REMARK, "%s%s%s", is_alone ? "" : path, is_alone ? "" : ": ",
                  ct_names_at(lines, i));
}

static bool copy_origins(struct ct_profile_job *job, struct ct_origins origins, struct ct_error *error)
{
    for (size_t i = 0; i < origins.count; i++)
        if (!CT_PUSH(job->origins, origins.files[i]))
            return ct_fail_memory(error);
    return true;
}

static bool add_shard(struct ct_profile_job *job, const struct ct_capture *capture, struct ct_error *error)
{
    struct ct_shard shard = {capture->identity, job->options->shard, CT_MAX(job->options->shard_count, 1)};
    return ct_count_list_add(&job->counts.shards, ct_shard_item(shard)) || ct_fail_memory(error);
}

/* What needs the trace in order takes a second pass over it. */
static bool add_ordered(struct ct_profile_job *job, struct ct_trace *trace,
                        const struct ct_tally_options *options, uint64_t weight, struct ct_error *error)
{
    if (!job->options->contexts && !job->by_startup)
        return true;
    if (!ct_has_trace(trace))
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s needs trace, and %s has only branch stacks; leave it out",
                       job->by_startup ? "`order`=startup" : "`contexts`", trace->capture->path);
    return job->by_startup ? ct_counts_add_first_runs(&job->counts, trace, error)
                           : ct_counts_add_contexts(&job->counts, trace, options, weight, error);
}

static bool add_capture(struct ct_profile_job *job, const char *path, uint64_t weight, struct ct_error *error)
{
    if (!CT_RESERVE(job->traces, 1))
        return ct_fail_memory(error);
    /* A shard is a share of the whole, and add_ordered() takes a second pass. */
    job->open.single_pass &= !job->options->shard_count && !job->options->contexts && !job->by_startup;
    struct ct_trace *trace = ct_trace_create(path, NULL, 0, &job->open, error);
    if (!trace)
        return false;
    size_t in_use = binaries_in_use(&job->counts);
    struct ct_tally_options options = {job->options->shard, job->options->shard_count, .open_edges = true};
    bool done = ct_counts_add_trace(&job->counts, trace, &options, weight, error) &&
                add_ordered(job, trace, &options, weight, error) && add_shard(job, trace->capture, error) &&
                ct_trace_accept_losses(trace, error) && copy_origins(job, trace->capture->origins, error);
    copy_notices(job, trace, path);
    CT_EACH (entry, job->counts.binaries) {
        done = done && (!(*entry)->binary || ct_counts_find_code(*entry) || ct_fail_memory(error));
        if (!job->format->prepare)
            (*entry)->binary = NULL;
    }
    /* A binary that came inside an archive can be read only while that is open. */
    if (binaries_in_use(&job->counts) > in_use)
        job->traces.items[job->traces.count++] = trace;
    else
        ct_trace_destroy(trace);
    return done;
}

bool ct_profile_read(struct ct_profile_job *job, struct ct_error *error)
{
    for (size_t i = 0; i < job->options->input_count; i++) {
        const char *path = job->options->inputs[i].path;
        uint64_t weight = CT_MAX(job->options->inputs[i].weight, 1);
        bool is_counts = job->is_merge;
        if (!is_counts && !ct_probe_counts_file(path, &is_counts, error))
            return false;
        if (is_counts ? add_counts_file(job, path, weight, i == 0, error)
                      : add_capture(job, path, weight, error))
            continue;
        if (job->options->input_count > 1 && !strstr(error->message, path))
            ct_error_set(error, error->status, "%s: %s", path, error->message);
        return false;
    }
    if (!ct_counts_settle(&job->counts, error) || !ct_join_shards(&job->counts.shards, error))
        return false;
    CT_EACH (item, job->counts.shards)
        if (item->count > 1)
            ct_notice(&job->notices, CT_NOTICE_REMARK, "capture %016" PRIx64 " is counted %" PRIu64 " times",
                      ct_shard_of(item).capture, item->count);
    return true;
}

bool ct_profile_check(const struct ct_profile_job *job, struct ct_error *error)
{
    CT_EACH (trace, job->traces)
        if (!ct_machine_check_binaries((*trace)->machine, error))
            return false;
    return (!job->binaries || ct_binaries_check(job->binaries, error)) &&
           (!job->notices.out_of_memory || ct_fail_memory(error));
}
