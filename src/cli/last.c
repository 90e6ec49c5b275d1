#include "cli.h"

static struct ct_last_options options;

static bool show_last(struct ct_trace *trace, struct ct_error *error)
{
    return ct_last(trace, &options, error);
}

static int run(void)
{
    options.filter = cli.filter;
    return cli_with_trace(show_last);
}

static struct cli_command last_command = {
    .name = "last",
    .summary = "Show what each thread did last, its final stack and any fault",
    .description = "Each call and return has its source line. Threads that ended in a fault come first.",
    .options =
        (const struct cli_option[]){
            {"count", 'n', "N", "How many calls and returns to show for each thread (default 20)",
             .number = &options.count, .positive = true},
            {"max-stack", 0, "N", "Show N frames of each stack, and decode only as far back as they go",
             .number = &options.max_stack, .positive = true},
            {"before", 0, "FUNCTION", "Stop at the first call of this function", .text = &options.before},
            {"output", 'o', "FILE", "Write to this file, and not to standard output",
             .text = &options.output},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"last", "Show how a program crashed"},
            {"last -n 50 --before exit", "Show what led up to a call"},
            {0},
        },
    .filters = true,
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(last_command)
