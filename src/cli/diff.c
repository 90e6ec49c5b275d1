#include "selection.h"

#include <string.h>

static struct ct_diff_options options;

static int compare(const char *first, const char *second)
{
    struct ct_error error = {0};
    struct ct_trace *before = ct_trace_open(first, &cli.open, &error);
    struct ct_trace *after = before ? ct_trace_open(second, &cli.open, &error) : NULL;
    bool done = after && ct_diff(before, after, &options, &error);
    if (after) {
        cli_print_notices(before);
        cli_print_notices(after);
    }
    int status = cli_finish(done, &error);
    ct_trace_close(before);
    ct_trace_close(after);
    return status;
}

static int run(void)
{
    if (cli.operands.count != 2 || strcmp(cli.inputs.items[0], "perf.data") != 0)
        return cli_usage("name two captures, without -i: diff BEFORE AFTER");
    options.selection.filter = cli.filter;
    int status = cli_check_itrace(options.selection.itrace, options.selection.no_itrace);
    return status == CLI_DONE ? compare(cli.operands.items[0], cli.operands.items[1]) : status;
}

static struct cli_command diff_command = {
    .name = "diff",
    .summary = "Show what changed between two captures",
    .description =
        "Functions are matched by name, so the captures may be of different builds. The table has each "
        "change beside the value after it, with the greatest change in a function's own cost first.\n"
        "svg is a flame graph of the second capture, red where a stack grew and blue where it shrank.",
    .operands = "BEFORE AFTER",
    .options =
        (const struct cli_option[]){
            {"format", 0, "FORMAT", "What to write (default text)", .choice = (unsigned *)&options.format,
             .choices = (const char *const[]){"text", "svg", NULL}},
            {"output", 'o', "FILE", "Write to this file, and not to standard output",
             .text = &options.output},
            CLI_SELECTION_OPTIONS(options.selection),
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"diff perf.data.old perf.data", "List the functions that changed most"},
            {"diff --format=svg -o diff.svg perf.data.old perf.data", "Draw the change"},
            {0},
        },
    .filters = true,
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(diff_command)
