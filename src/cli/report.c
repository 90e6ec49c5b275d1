#include "selection.h"

static struct ct_report_options options;
static bool children, children_given, branch_stack, branch_stack_given, needless;
static unsigned percentage;

static bool report(struct ct_trace *trace, struct ct_error *error)
{
    return ct_report(trace, &options, error);
}

static bool report_counts(struct ct_counts_file *file, struct ct_error *error)
{
    return ct_counts_file_report(file, &options, error);
}

static enum ct_switch switch_of(bool given, bool value)
{
    return !given ? CT_SWITCH_DEFAULT : value ? CT_SWITCH_ON : CT_SWITCH_OFF;
}

static int run(void)
{
    options.selection.filter = cli.filter;
    options.children = switch_of(children_given, children);
    options.branch_stack = switch_of(branch_stack_given, branch_stack);
    options.relative = percentage == 1;
    int status = cli_check_itrace(options.selection.itrace, options.selection.no_itrace);
    if (status != CLI_DONE)
        return status;
    return ct_is_counts_file(cli.inputs.items[0]) ? cli_with_counts(report_counts) : cli_with_trace(report);
}

static struct cli_command report_command = {
    .name = "report",
    .summary = "Show where the instructions, cycles or samples went",
    .description =
        "Prints the table of perf report --stdio. From CoreSight trace it counts every instruction, so the "
        "figures "
        "are exact; with --itrace, or for a capture without trace, it counts samples as perf does.\n"
        "With --annotate it shows one function's disassembly and source instead, with execution counts, each "
        "branch's taken share, indirect targets and loop trips.",
    .options =
        (const struct cli_option[]){
            {"sort", 's', "KEYS",
             "Columns: comm, pid, tgid, cpu, dso, symbol, symoff, srcline, srcfile; with -b also "
             "dso_, symbol_, srcline_ and addr_ with from or to, mispredict, cycles",
             .text = &options.sort},
            {"children", 0, NULL, "Add what each function's callees did, and call graphs", .flag = &children,
             .given = &children_given},
            {"call-graph", 'g', "HOW",
             "Show call graphs: none, or any of caller, callee and a least percentage",
             .optional = &options.call_graph, .detached = true},
            {"branch-stack", 'b', NULL, "Count taken branches by source and target", .flag = &branch_stack,
             .given = &branch_stack_given},
            {"branch-history", 0, NULL, "Show the branches that led to each sample",
             .flag = &options.branch_history},
            {"annotate", 0, "SYMBOL", "Show this function instruction by instruction",
             .text = &options.annotate},
            CLI_SELECTION_OPTIONS(options.selection),
            {"parent", 'p', "REGEX", "As --within, for the functions that match", .text = &cli.filter.parent},
            {"exclude-other", 'x', NULL, "Accepted for perf's sake: --parent always leaves the rest out",
             .flag = &needless},
            {"show-nr-samples", 'n', NULL, "Add each row's number of samples or instructions",
             .flag = &options.show_samples},
            {"show-total-period", 0, NULL, "Add each row's weight", .flag = &options.show_period},
            {"percent-limit", 0, "PERCENT", "Leave out rows below this share",
             .real = &options.percent_limit},
            {"percentage", 0, "OF", "Whether shares are of everything, or of what the filters leave",
             .choice = &percentage, .choices = (const char *const[]){"absolute", "relative", NULL}},
            {"field-separator", 't', "TEXT", "Separate columns with this", .text = &options.field_separator},
            {"full-source-path", 0, NULL, "Show source files with their folders",
             .flag = &options.full_source_path},
            {"quiet", 'q', NULL, "Leave out the headings", .flag = &options.quiet},
            {"output", 'o', "FILE", "Write to this file", .text = &options.output},
            {"stdio", 0, NULL, "Print text, as it always does", .flag = &needless},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"report", "Count every instruction by function"},
            {"report --children --percent-limit 1", "Add callees and call graphs"},
            {"report --weight=cycles --sort symbol", "Show cycles and instructions per cycle"},
            {"report --annotate main", "Show main's code with execution counts"},
            {"report --itrace=i1000il32 --branch-history",
             "Sample as perf does, with the 32 branches before each sample"},
            {0},
        },
    .lacking = "--tui --gtk -D --dump-raw-trace -F --fields -G --inverted -H --hierarchy -I --show-info "
               "-M --disassembler-style -m --modules -T --threads -U --hide-unresolved -v "
               "--verbose -w --column-widths --addr2line --addr2line-style --asm-raw "
               "--demangle-kernel --disable-order --group --group-sort-idx --header --header-only "
               "--ignore-callees --ignore-vmlinux --latency --mem-mode --mmaps --ns --objdump "
               "--parallelism --percent-type --prefix --prefix-strip --pretty --raw-trace --samples "
               "--show-cpu-utilization --show-on-off-events --show-ref-call-graph --skip-empty "
               "--socket-filter --source --stats --stdio-color --stitch-lbr --switch-off --switch-on "
               "--symbol-filter --tasks --time-quantum --total-cycles --unwind-style",
    .filters = true,
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(report_command)
