#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct ct_calls_options options;

/* Quoted for a shell. */
static void add_argument(FILE *line, const char *flag, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    if (!value)
        return;
    const char *quote = *value && !value[strspn(value, plain)] ? "" : "'";
    fprintf(line, "%s%s %s", ftell(line) ? " " : "", flag, quote);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", line);
        else
            fputc(*value, line);
    }
    fputs(quote, line);
}

static void add_raw_arguments(FILE *line, const struct ct_raw_options *raw)
{
    add_argument(line, "--core", raw->core);
    add_argument(line, "--raw-protocol", raw->protocol);
    add_argument(line, "--raw-framing", raw->framing);
    add_argument(line, "--raw-profile", raw->profile);
    add_argument(line, "--raw-encoder", raw->encoder);
    add_argument(line, "--raw-registers", raw->registers);
    add_argument(line, "--raw-register-file", raw->register_file);
    for (size_t i = 0; i < raw->image_count; i++)
        add_argument(line, "--raw-image", raw->images[i]);
}

/* NULL when memory runs out. */
static char *input_arguments(void)
{
    char *text = NULL;
    size_t size;
    FILE *line = open_memstream(&text, &size);
    if (!line)
        return NULL;
    add_argument(line, "-i", strcmp(cli.inputs.items[0], "perf.data") ? cli.inputs.items[0] : NULL);
    add_argument(line, "--buildid-dir", cli.open.buildid_dir);
    add_argument(line, "--symfs", cli.open.symfs);
    add_argument(line, "--vmlinux", cli.open.vmlinux);
    add_argument(line, "--kallsyms", cli.open.kallsyms);
    for (size_t i = 0; i < cli.open.binary_count; i++)
        add_argument(line, "--with-binary", cli.open.binaries[i]);
    if (cli.open.raw)
        add_raw_arguments(line, cli.open.raw);
    fclose(line);
    return text;
}

static bool time_calls(struct ct_trace *trace, struct ct_error *error)
{
    return ct_calls(trace, &options, error);
}

static int run(void)
{
    char *arguments = input_arguments();
    if (!arguments) {
        cli_say("out of memory");
        return CLI_FAILED;
    }
    options.filter = cli.filter;
    options.input_arguments = *arguments ? arguments : NULL;
    int status = cli_with_trace(time_calls);
    free(arguments);
    return status;
}

static struct cli_command calls_command = {
    .name = "calls",
    .summary = "Show how long the calls of each function took, and why the slowest were slow",
    .description =
        "Every call is timed, from its first instruction until control is back in its caller. A call "
        "whose end is not in the trace is left out, and counted as cut.\n"
        "With -S, each function also has a histogram and its slowest calls, with the callees that "
        "made them slower than the median call.",
    .options =
        (const struct cli_option[]){
            {"weight", 0, "WHAT", "The unit (default: time if the trace has timestamps, or instructions)",
             .choice = (unsigned *)&options.weight,
             .choices = (const char *const[]){"instructions", "cycles", "time", NULL},
             .given = &options.has_weight},
            {"slowest", 0, "N", "List the N slowest calls of each function (default 5 with -S or --json)",
             .number = &options.slowest, .positive = true},
            {"json", 0, NULL, "Write JSON", .flag = &options.json},
            {"output", 'o', "FILE", "Write to this file, and not to standard output",
             .text = &options.output},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"calls", "List the durations of every function"},
            {"calls -S main --slowest 3", "Explain the slowest calls of one function"},
            {0},
        },
    .filters = true,
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(calls_command)
