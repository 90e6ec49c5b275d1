#include "cli.h"

static bool ranges;
static const char *output;

static bool dump(struct ct_trace *trace, struct ct_error *error)
{
    return (ranges ? ct_dump_ranges : ct_dump)(trace, output, error);
}

static int run(void)
{
    return cli_with_trace(dump);
}

static struct cli_command dump_command = {
    .name = "dump",
    .summary = "Print records and trace packets, or executed ranges",
    .description =
        "Prints each record with its offset in the file, and after it the packets of any trace that it "
        "holds. "
        "That needs no binaries.\n"
        "With --ranges it decodes the trace and prints a line for each executed range: trace ID, start, end, "
        "number of instructions, and E or N for whether the last one was executed or taken.",
    .options =
        (const struct cli_option[]){
            {"ranges", 0, NULL, "Print executed ranges", .flag = &ranges},
            {"output", 'o', "FILE", "Write to this file", .text = &output},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"dump -i perf.data", "Print records and packets"},
            {"dump --ranges -o ranges.txt", "Save the executed ranges"},
            {0},
        },
    .run = run,
};

CLI_COMMAND(dump_command)
