#include "selection.h"

static struct ct_export_options options;

static bool export_trace(struct ct_trace *trace, struct ct_error *error)
{
    return ct_export(trace, &options, error);
}

static int run(void)
{
    if (options.format != CT_EXPORT_CHROME && options.format != CT_EXPORT_PERFETTO &&
        (options.min_duration || options.max_calls))
        return cli_usage("--min-duration and --max-calls are for --format=chrome and perfetto");
    if (options.format != CT_EXPORT_SVG && options.title)
        return cli_usage("--title is for --format=svg");
    options.selection.filter = cli.filter;
    int status = cli_check_itrace(options.selection.itrace, options.selection.no_itrace);
    return status == CLI_DONE ? cli_with_trace(export_trace) : status;
}

static struct cli_command export_command = {
    .name = "export",
    .summary = "Write a flame graph, a call timeline or coverage",
    .description =
        "folded and pprof hold the exact instructions of each call stack, and svg draws them as a "
        "flame graph with "
        "zoom and search. These three also take samples.\n"
        "perfetto and chrome are timelines of calls for the Perfetto UI. lcov is line, function and branch "
        "coverage for genhtml; "
        "it needs DWARF, but no instrumentation.",
    .options =
        (const struct cli_option[]){
            {"format", 0, "FORMAT", "What to write", .choice = (unsigned *)&options.format,
             .choices = (const char *const[]){"folded", "svg", "chrome", "pprof", "lcov", "perfetto", NULL},
             .required = true},
            {"output", 'o', "FILE", "Write to this file, and not to standard output",
             .text = &options.output},
            CLI_SELECTION_OPTIONS(options.selection),
            {"event", 0, "NAME", "Take this event's samples, where there are several",
             .text = &options.event},
            {"title", 0, "TEXT", "The flame graph's title", .text = &options.title},
            {"full-names", 0, NULL, "Do not shorten long C++ names in folded, svg and timelines",
             .flag = &options.full_names},
            {"min-duration", 0, "N",
             "Leave calls shorter than N nanoseconds, or instructions, out of a timeline",
             .large_number = &options.min_duration},
            {"max-calls", 0, "N", "Keep the N longest calls in a timeline (default 200000)",
             .number = &options.max_calls, .positive = true},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"export --format=svg -o flame.svg", "Draw a flame graph of every instruction"},
            {"export --format=svg --weight=time -o time.svg", "Draw where the time went"},
            {"export --format=perfetto -o timeline.pftrace", "Write a timeline for the Perfetto UI"},
            {"export --format=lcov --dsos app -o app.info", "Measure the coverage of one binary"},
            {0},
        },
    .filters = true,
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(export_command)
