#include "format/profile/counts_file.h"
#include "analysis/counts/replay.h"
#include "analysis/counts/shards.h"
#include "format/describe/counts_text.h"

#include <coretrail/counts.h>
#include <inttypes.h>
#include <stdio.h>

struct ct_counts_file {
    char *path;
    struct stat status;
    struct ct_counts counts;
    struct ct_binaries *binaries;
    struct ct_trace *trace; /* of an empty buffer, for the code that takes a trace */
};

bool ct_is_counts_file(const char *path)
{
    bool is_counts;
    return ct_probe_counts_file(path, &is_counts, &(struct ct_error){0}) && is_counts;
}

static bool read_file(struct ct_counts_file *file, const struct ct_open_options *options,
                      struct ct_error *error)
{
    static const struct ct_raw_options any_unit = {.protocol = "ete",
                                                   .registers = "TRCCONFIGR=0,TRCIDR0=0,TRCIDR2=0,TRCIDR8=0"};
    struct ct_open_options for_trace = {.raw = &any_unit, .strict = options->strict, .jobs = options->jobs};
    if (!ct_counts_read(&file->counts, file->path, &file->status, error) ||
        !(file->binaries = ct_binaries_create(options, error)) ||
        !(file->trace = ct_trace_open_memory("", 0, &for_trace, error)))
        return false;
    file->trace->capture->origins = (struct ct_origins){&file->status, 1};
    CT_EACH (entry, file->counts.binaries)
        if (!((*entry)->binary = ct_binaries_add(file->binaries, (*entry)->path, &(*entry)->build_id)))
            return ct_fail_memory(error);
    return true;
}

struct ct_counts_file *ct_counts_file_open(const char *path, const struct ct_open_options *options,
                                           struct ct_error *error)
{
    static const struct ct_open_options defaults = {0};
    struct ct_counts_file *file = calloc(1, sizeof *file);
    if (file && (file->path = strdup(path)) ? read_file(file, options ? options : &defaults, error)
                                            : ct_fail_memory(error))
        return file;
    ct_counts_file_close(file);
    return NULL;
}

void ct_counts_file_close(struct ct_counts_file *file)
{
    if (!file)
        return;
    ct_trace_close(file->trace);
    ct_counts_clear(&file->counts);
    ct_binaries_destroy(file->binaries);
    free(file->path);
    free(file);
}

const char *ct_counts_file_notice(const struct ct_counts_file *file, size_t index)
{
    return ct_trace_notice(file->trace, index);
}

bool ct_counts_file_info(struct ct_counts_file *file, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_writer_open(output, file->trace->capture->origins, error);
    if (writer)
        ct_write_counts_info(writer, file->path, &file->counts);
    return writer && ct_writer_close(writer, true, error);
}

bool ct_counts_file_buildid_list(struct ct_counts_file *file, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_writer_open(output, file->trace->capture->origins, error);
    if (writer)
        ct_write_counts_build_ids(writer, &file->counts);
    return writer && ct_writer_close(writer, true, error);
}

static void note_losses(struct ct_counts_file *file)
{
    const struct ct_counts *counts = &file->counts;
    struct ct_notices *notices = &file->trace->notices;
    uint64_t shards = ct_missing_shards(&counts->shards, &(struct ct_shard){0});
    if (counts->totals.gaps || counts->missing.table.count || shards)
        ct_notice(notices, CT_NOTICE_LOSS,
                  "the counts have %" PRIu64 " gaps, and lack %zu binaries and %" PRIu64
                  " shards; 'coretrail info' says more",
                  counts->totals.gaps, counts->missing.table.count, shards);
    if (counts->totals.stacks)
        ct_notice(notices, CT_NOTICE_REMARK, "the counts are of what %" PRIu64 " branch stacks caught",
                  counts->totals.stacks);
    CT_EACH (entry, counts->binaries)
        if (ct_binary_status((*entry)->binary) != CT_BINARY_FOUND)
            ct_binary_report_missing((*entry)->binary, notices);
}

bool ct_counts_file_report(struct ct_counts_file *file, const struct ct_report_options *options,
                           struct ct_error *error)
{
    static const struct ct_report_options defaults;
    options = options ? options : &defaults;
    const struct ct_selection *selection = &options->selection;
    if (options->children == CT_SWITCH_ON || options->branch_history || selection->itrace ||
        selection->no_itrace || (options->call_graph && strcmp(options->call_graph, "none") != 0) ||
        selection->weight != CT_WEIGHT_INSTRUCTIONS)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "a counts file gives no samples, call graphs or other weights; report on the capture for those");
    note_losses(file);
    struct ct_count_replay replay;
    ct_count_replay_start(&replay, &file->counts, options->annotate != NULL);
    file->trace->stored = &replay.tally;
    bool done = ct_report(file->trace, options, error);
    file->trace->stored = NULL;
    return done;
}
