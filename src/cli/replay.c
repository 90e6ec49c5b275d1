#include "cli.h"

#include <string.h>
#include <unistd.h>

static bool has_told;

/* gdb shows the notices when it connects, and would not wait for them at the end. */
static void tell(const struct ct_trace *trace)
{
    cli_print_notices(trace);
    has_told = true;
}

static int run(void)
{
    if (isatty(STDIN_FILENO) || strcmp(cli.inputs.items[0], "-") == 0)
        return cli_usage(
            "replay talks to gdb on standard input; in gdb, type: target remote | coretrail replay -i FILE");
    struct ct_error error;
    struct ct_trace *trace = ct_trace_open(cli.inputs.items[0], &cli.open, &error);
    bool done = trace && ct_replay(trace, &cli.filter, tell, &error);
    if (trace && !has_told)
        cli_print_notices(trace);
    ct_trace_close(trace);
    return cli_finish(done, &error);
}

static struct cli_command replay_command = {
    .name = "replay",
    .summary = "Let gdb step through the trace, forwards and backwards",
    .description = "Speaks gdb's remote protocol on standard input and output. Start gdb-multiarch with no "
                   "program, and type: target remote | coretrail replay\n"
                   "Breakpoints, threads, bt, next, finish and their reverse forms work. Trace holds no "
                   "data, so registers and variables are unavailable.",
    .options = (const struct cli_option[]){{0}},
    .examples =
        (const struct cli_example[]){{"replay --comms app", "Serve the first process that is called app"},
                                     {0}},
    .filters = true,
    .run = run,
};

CLI_COMMAND(replay_command)
