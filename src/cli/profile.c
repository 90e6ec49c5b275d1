/* profile, and merge, which is profile from counts files to a counts file. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ct_profile_options options;
static struct cli_list plain_inputs, weighted_inputs, binaries;
static const char *shard;
static bool quiet;

/* Reads digits that END follows, and returns what comes after it, or NULL. */
static const char *take_number(const char *text, char end, uint64_t *number)
{
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return *text >= '0' && *text <= '9' && errno == 0 && *rest == end ? rest + 1 : NULL;
}

static int parse_shard(void)
{
    uint64_t index, count;
    const char *rest = take_number(shard, '/', &index);
    if (!rest || !take_number(rest, '\0', &count) || count == 0 || count > UINT_MAX || index > count)
        return cli_usage("--shard takes I/N with I from 1 to N, as in 3/8, not '%s'", shard);
    /* Schedulers count from 0 or from 1. With 0 standing for N, either covers everything once. */
    options.shard = (unsigned)((index + count - 1) % count);
    options.shard_count = (unsigned)count;
    return CLI_DONE;
}

static int list_inputs(struct ct_profile_input *inputs)
{
    options.inputs = inputs;
    for (size_t i = 0; i < plain_inputs.count; i++)
        inputs[options.input_count++].path = plain_inputs.items[i];
    for (size_t i = 0; i < cli.operands.count; i++)
        inputs[options.input_count++].path = cli.operands.items[i];
    for (size_t i = 0; i < weighted_inputs.count; i++) {
        struct ct_profile_input *input = &inputs[options.input_count++];
        input->path = take_number(weighted_inputs.items[i], ',', &input->weight);
        if (!input->path || !*input->path || !input->weight)
            return cli_usage("--weighted-input takes a whole number from 1 up, a comma and a file, not '%s'",
                             weighted_inputs.items[i]);
    }
    return CLI_DONE;
}

static const char *plural(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}

/* Rounded down, so that 100% means all. */
static const char *percentage(uint64_t part, uint64_t whole, char text[16])
{
    unsigned share = whole ? (unsigned)((unsigned __int128)part * 1000 / whole) : 0;
    snprintf(text, 16, "%u.%u%%", share / 10, share % 10);
    return text;
}

static void say_share(void *context, const struct ct_profile_share *share)
{
    (void)context;
    char text[16], address[32], bare[256] = "";
    snprintf(address, sizeof address, "at 0x%" PRIx64, share->bare_address);
    if (share->bare_instructions)
        snprintf(bare, sizeof bare, "; the hottest code without is %.160s (%s)",
                 share->bare_symbol ? share->bare_symbol : address,
                 percentage(share->bare_instructions, share->instructions, text));
    cli_say("%s: %s of its own instructions have source lines%s", share->path,
            percentage(share->attributed, share->instructions, text), bare);
}

static void say_summary(const struct ct_profile_summary *summary)
{
    char attributed[96] = "", trace[128] = "", stacks[128] = "", unplaced[64] = "";
    if (summary->instructions)
        snprintf(attributed, sizeof attributed, "%" PRIu64 " of %" PRIu64 " instructions (%s) and ",
                 summary->attributed, summary->instructions,
                 percentage(summary->attributed, summary->instructions, (char[16]){0}));
    cli_say("attributed %s%" PRIu64 " taken branches to %" PRIu64 " %s", attributed, summary->branches,
            summary->binaries, plural(summary->binaries, "binary", "binaries"));
    if (summary->trace_bytes || !summary->stacks)
        snprintf(trace, sizeof trace, "%" PRIu64 " bytes of trace, %" PRIu64 " undecoded, %" PRIu64 " %s; ",
                 summary->trace_bytes, summary->undecoded_bytes, summary->gaps,
                 plural(summary->gaps, "gap", "gaps"));
    if (summary->stacks)
        snprintf(stacks, sizeof stacks, "%" PRIu64 " branch stacks, %" PRIu64 " impossible runs left out; ",
                 summary->stacks, summary->rejected_runs);
    if (summary->unplaced_runs)
        snprintf(unplaced, sizeof unplaced, "%" PRIu64 " runs in no known binary; ", summary->unplaced_runs);
    cli_say("from %s%s%s%" PRIu64 " %s missing", trace, stacks, unplaced, summary->missing_binaries,
            plural(summary->missing_binaries, "binary", "binaries"));
}

static int run(__typeof__(ct_profile) *command, const char *default_input)
{
    struct ct_profile_input *inputs =
        calloc(plain_inputs.count + cli.operands.count + weighted_inputs.count + 1, sizeof *inputs);
    if (!inputs) {
        cli_say("out of memory");
        return CLI_FAILED;
    }
    int status = list_inputs(inputs);
    if (status == CLI_DONE && shard)
        status = parse_shard();
    if (!options.input_count && default_input)
        inputs[options.input_count++].path = default_input;
    if (status == CLI_DONE) {
        struct ct_profile_summary summary;
        struct ct_error error = {0};
        options.notice = cli_say_line;
        options.share = quiet ? NULL : say_share;
        options.binaries = binaries.items;
        options.binary_count = binaries.count;
        bool done = command(&options, &cli.open, &summary, &error);
        if (done && !quiet)
            say_summary(&summary);
        status = cli_finish(done, &error);
    }
    free(inputs);
    return status;
}

static int run_profile(void)
{
    return run(ct_profile, cli.inputs.items[0]);
}

static int run_merge(void)
{
#ifdef __GLIBC__
    /* Giving each file's memory back to the kernel, only to ask for it again, would double the time. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
    return run(ct_merge, NULL);
}

static const char binary_help[] =
    "Only this one: a recorded path, its last part, a build ID or a local ELF file; may repeat";
static const char weight_help[] = "An input that counts N times; may repeat";
static const char quiet_help[] = "Print no summary; losses are still reported";

static struct cli_command profile_command = {
    .name = "profile",
    .summary = "Write an exact profile for clang, GCC, BOLT or a linker",
    .description =
        "Counts every run of instructions and every taken branch, without sampling. The input holds "
        "CoreSight trace or hardware branch stacks, or is a counts file. Several inputs add up, with "
        "binaries matched by build ID.\n"
        "llvm and llvm-binary are for clang -fprofile-sample-use, and gcc for gcc -fauto-profile; they need "
        "debug information or pseudo-probes. bolt is for llvm-bolt -pa, propeller for clang "
        "-fbasic-block-sections=list= with lld, order for lld --symbol-ordering-file, llvm-ranges for "
        "llvm-profgen --use-offset=0 --unsymbolized-profile, and autofdo for create_gcov --profiler=text. "
        "counts is a partial result for merge and for profile itself.\n"
        "Without --binary the output is a folder with a file for each binary, except that one counts file "
        "holds them all. Several binaries that --binary names, such as the releases of one program, add up "
        "to one profile for a compiler, unless the output is a folder.",
    .options =
        (const struct cli_option[]){
            {"format", 0, "NAME", "What to write", .text = &options.format, .required = true,
             .choices = (const char *const[]){"llvm", "llvm-binary", "gcc", "bolt", "propeller", "order",
                                              "autofdo", "llvm-ranges", "counts", NULL}},
            {"output", 'o', "FILE", "The file or folder to write, or - for standard output",
             .text = &options.output, .required = true},
            {"input", 'i', "FILE", "A capture or a counts file; may repeat (default perf.data)",
             .list = &plain_inputs},
            {"weighted-input", 0, "N,FILE", weight_help, .list = &weighted_inputs},
            {"binary", 0, "NAME", binary_help, .list = &binaries},
            {"quiet", 'q', NULL, quiet_help, .flag = &quiet},
            {"event", 'e', "NAME", "Of several events with branch stacks, count this one",
             .text = &cli.open.stack_event},
            {"gcc-version", 0, "N",
             "For gcc: the major version that will read it (default: the one that built the binary)",
             .number = &options.gcc_version, .positive = true},
            {"shard", 0, "I/N", "Count only part I of N of each capture", .text = &shard},
            {"contexts", 0, NULL, "Count each function apart for each chain of callers",
             .flag = &options.contexts},
            {"max-contexts", 0, "N", "Keep this many of the hottest contexts (default 10000)",
             .number = &options.max_contexts, .positive = true},
            {"order", 0, "BY", "Order functions by heat, or by first execution", .text = &options.order,
             .choices = (const char *const[]){"hot", "startup", NULL}},
            {"allow-missing-shards", 0, NULL, "Write a profile though the counts lack some shards",
             .flag = &options.allow_missing_shards},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"profile --format=llvm --binary app -o app.prof", "Write a profile for clang"},
            {"profile --format=bolt -o profiles", "Write one for BOLT for every binary that ran"},
            {"profile --format=counts --shard=1/8 -o 1.counts", "Count an eighth of a large capture"},
            {0},
        },
    .single_pass = true,
    .run = run_profile,
};

static struct cli_command merge_command = {
    .name = "merge",
    .summary = "Add up partial results of profile",
    .description =
        "Adds up files written by profile --format=counts, or by merge. The result is the same bytes in "
        "any order and grouping, and profile -i turns it into any format.",
    .operands = "FILE...",
    .options =
        (const struct cli_option[]){
            {"output", 'o', "FILE", "The counts file to write, or - for standard output",
             .text = &options.output, .required = true},
            {"input", 'i', "FILE", "Another way to name a counts file; may repeat", .list = &plain_inputs},
            {"weighted-input", 0, "N,FILE", weight_help, .list = &weighted_inputs},
            {"binary", 0, "NAME", binary_help, .list = &binaries},
            {"quiet", 'q', NULL, quiet_help, .flag = &quiet},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"merge -o all.counts 1.counts 2.counts", "Add two partial results"},
            {"merge -o all.counts day.counts --weighted-input=3,peak.counts",
             "Count one of them three times"},
            {0},
        },
    .run = run_merge,
};

CLI_COMMAND(profile_command)
CLI_COMMAND(merge_command)
