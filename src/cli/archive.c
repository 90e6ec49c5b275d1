#include "cli.h"

static const char *output;

static bool archive(struct ct_trace *trace, struct ct_error *error)
{
    return ct_archive(trace, output, error);
}

static int run(void)
{
    return cli_with_trace(archive);
}

static struct cli_command archive_command = {
    .name = "archive",
    .summary = "Bundle a capture with its binaries, for another machine",
    .description =
        "Writes a tar file with the capture, each binary that it maps, their separate debug files and the "
        "kernel's symbols. Every command takes that file as its input, as it is or unpacked.",
    .options =
        (const struct cli_option[]){
            {"output", 'o', "FILE", "Write to this file", .text = &output, .required = true},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"archive -i perf.data -o trace.tar", "Bundle a recording where its binaries are"},
            {0},
        },
    .run = run,
};

CLI_COMMAND(archive_command)
