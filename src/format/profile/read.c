/* Adds up a profile's inputs, one at a time, so that memory does not grow with their number. */
#include "format/profile/counts_file.h"
#include "format/profile/job.h"

#include <inttypes.h>

static bool add_counts_file(struct ct_profile_job *job, const char *path, uint64_t weight,
                            struct ct_error *error)
{
    if (job->options->shard_count)
        return ct_fail(error, CT_ERROR_USAGE, "%s is a counts file, and --shard divides only captures", path);
    struct ct_counts part = {0};
    struct stat file;
    bool done = ct_counts_read(&part, path, &file, error) &&
                ct_counts_absorb(&job->counts, &part, weight, error) &&
                (CT_PUSH(job->origins, file) || ct_fail_memory(error));
    if (done && job->open.strict && (part.totals.gaps || part.missing.table.count))
        done = ct_fail(error, CT_ERROR_FORMAT,
                       "%s was counted with %" PRIu64
                       " gaps and %zu missing binaries; leave out --strict to use it",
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
    const char *line;
    for (size_t i = 0; (line = ct_trace_notice(trace, i)); i++)
        ct_notice(&job->notices, CT_NOTICE_REMARK, "%s%s%s", is_alone ? "" : path, is_alone ? "" : ": ",
                  line);
}

static bool copy_origins(struct ct_profile_job *job, struct ct_origins origins, struct ct_error *error)
{
    for (size_t i = 0; i < origins.count; i++)
        if (!CT_PUSH(job->origins, origins.files[i]))
            return ct_fail_memory(error);
    return true;
}

static bool add_capture(struct ct_profile_job *job, const char *path, uint64_t weight, struct ct_error *error)
{
    if (!CT_RESERVE(job->traces, 1))
        return ct_fail_memory(error);
    struct ct_trace *trace = ct_trace_open(path, &job->open, error);
    if (!trace)
        return false;
    size_t in_use = binaries_in_use(&job->counts);
    struct ct_tally_options options = {job->options->shard, job->options->shard_count, .open_edges = true};
    bool done = ct_counts_add_trace(&job->counts, trace, &options, weight, error) &&
                ct_trace_accept_losses(trace, error) && copy_origins(job, trace->capture->origins, error);
    copy_notices(job, trace, path);
    if (!job->format->write_source) {
        CT_EACH (entry, job->counts.binaries)
            (*entry)->binary = NULL;
    }
    /* A binary that came inside an archive can be read only while that is open. */
    if (binaries_in_use(&job->counts) > in_use)
        job->traces.items[job->traces.count++] = trace;
    else
        ct_trace_close(trace);
    return done;
}

bool ct_profile_read(struct ct_profile_job *job, struct ct_error *error)
{
    for (size_t i = 0; i < job->options->input_count; i++) {
        const char *path = job->options->inputs[i].path;
        uint64_t weight = CT_MAX(job->options->inputs[i].weight, 1);
        bool is_counts = job->is_merge || ct_is_counts_file(path);
        if (is_counts ? add_counts_file(job, path, weight, error) : add_capture(job, path, weight, error))
            continue;
        if (job->options->input_count > 1 && !strstr(error->message, path))
            ct_error_set(error, error->status, "%s: %s", path, error->message);
        return false;
    }
    return ct_counts_settle(&job->counts, error);
}
