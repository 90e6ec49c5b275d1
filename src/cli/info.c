#include "cli.h"

static bool print_info(struct ct_trace *trace, struct ct_error *error)
{
    return ct_info(trace, NULL, error);
}

static bool print_counts_info(struct ct_counts_file *file, struct ct_error *error)
{
    return ct_counts_file_info(file, NULL, error);
}

static int run(void)
{
    return ct_is_counts_file(cli.inputs.items[0]) ? cli_with_counts(print_counts_info)
                                                  : cli_with_trace(print_info);
}

static struct cli_command info_command = {
    .name = "info",
    .summary = "Show what a capture holds and which binaries it needs",
    .description =
        "Prints the header, the events, each CPU's trace registers, and each binary that was mapped, with "
        "where it was found or why it was not. It decodes nothing. For a counts file it prints the captures "
        "and shards that went into it.",
    .options = (const struct cli_option[]){{0}},
    .examples =
        (const struct cli_example[]){
            {"info -i perf.data", "Describe a recording"},
            {"info --symfs sysroot", "Check that a sysroot has its binaries"},
            {0},
        },
    .run = run,
};

CLI_COMMAND(info_command)
