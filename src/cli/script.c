#include "cli.h"

#include <string.h>

static struct ct_script_options options;
static struct cli_list fields;
static const char *instruction_form, *dlfilter;
static bool chosen;

/* As in perf, each of these stands for other options, which later ones can change. */
static int imply(const char *itrace, const char *field_changes)
{
    options.nanoseconds = true;
    cli_append(&fields, field_changes);
    return cli_add_itrace(&options.itrace, itrace);
}

static int imply_instructions(void)
{
    if (strcmp(instruction_form, "disasm") == 0)
        return imply("i1i", "+disasm,-event,-period");
    if (*instruction_form && strcmp(instruction_form, "raw") != 0)
        return cli_usage("--insn-trace takes raw or disasm, not '%s'", instruction_form);
    return imply("i1i", "+insn,-event,-period");
}

static int imply_calls(void)
{
    options.dso_width = 50;
    return imply("c", "-ip,-addr,-event,-period,+callindent");
}

static int imply_calls_and_returns(void)
{
    return imply("cr", "-ip,-addr,-event,-period,+callindent,+flags");
}

static int imply_filter(void)
{
    const char *slash = strrchr(dlfilter, '/');
    options.nonempty_brstack = strcmp(slash ? slash + 1 : dlfilter, "dlfilter-nonempty-brstack.so") == 0;
    return options.nonempty_brstack
               ? CLI_DONE
               : cli_usage(
                     "perf script's option --dlfilter is not supported; only --nonempty-brstack is built in");
}

static bool print_samples(struct ct_trace *trace, struct ct_error *error)
{
    return ct_script(trace, &options, error);
}

static int run(void)
{
    options.fields = fields.items;
    options.field_count = fields.count;
    options.filter = cli.filter;
    int status = cli_check_itrace(options.itrace, options.no_itrace);
    return status == CLI_DONE ? cli_with_trace(print_samples) : status;
}

static const struct cli_option script_options[] = {
    {"itrace", 0, "OPTIONS",
     "What to make from trace: iN instruction samples every N, b branches, c calls, r returns, e gaps, gN "
     "and lN "
     "call chains and branch stacks on instruction samples, GN and LN the same on recorded samples, sN skip "
     "N, Z "
     "ignore timestamps, T take times from the trace",
     .optional = &options.itrace, .adds_up = true},
    {"no-itrace", 0, NULL, "Print recorded samples only", .flag = &options.no_itrace},
    {"fields", 'F', "LIST",
     "The fields to print, or changes to them with + and -: comm, pid, tid, cpu, time, period, event, flags, "
     "callindent, ip, addr, sym, symoff, dso, dsoff, srcline, brstack, brstacksym, brstackoff, brstackinsn, "
     "brstackinsnlen, brstackdisasm, insn, insnlen, disasm",
     .list = &fields},
    {"insn-trace", 0, "FORM", "Print every instruction, as bytes or disassembled",
     .optional = &instruction_form, .choices = (const char *const[]){"raw", "disasm", NULL},
     .then = imply_instructions},
    {"call-trace", 0, NULL, "Print every call, indented by its depth", .flag = &chosen, .then = imply_calls},
    {"call-ret-trace", 0, NULL, "Print every call and return", .flag = &chosen,
     .then = imply_calls_and_returns},
    {"graph-function", 0, "LIST", "perf's name for --within", .text = &cli.filter.within},
    {"nonempty-brstack", 0, NULL, "Drop samples that have no branch stack",
     .flag = &options.nonempty_brstack},
    {"dlfilter", .text = &dlfilter, .then = imply_filter},
    {"output", 'o', "FILE", "Write here instead of to standard output", .text = &options.output},
    {"ns", 0, NULL, "Print times to the nanosecond", .flag = &options.nanoseconds},
    {"reltime", 0, NULL, "Print times from the first line on", .flag = &options.relative_time},
    {"deltatime", 0, NULL, "Print the time since the line before", .flag = &options.delta_time},
    {"hide-call-graph", 'G', NULL, "Print no call chains", .flag = &options.hide_call_graph},
    {"max-stack", 0, "N", "Print at most N frames of a call chain (default 127)",
     .number = &options.max_stack, .positive = true},
    {"no-inline", 0, NULL, "Leave inlined functions out of call chains", .flag = &options.no_inline},
    {"max-blocks", 0, "N", "Print at most N blocks for brstackinsn", .number = &options.max_blocks,
     .positive = true},
    {"full-source-path", 0, NULL, "Print srcline with its folder", .flag = &options.full_source_path},
    {"header", 0, NULL, "Print the capture's header first", .flag = &options.header},
    {"header-only", 0, NULL, "Print nothing but the header", .flag = &options.header_only},
    {"show-info", 'I', NULL, "Add the machine's topology to the header", .flag = &options.show_info},
    {"show-mmap-events", 0, NULL, "Print mappings", .flag = &options.show_mmap_events},
    {"show-task-events", 0, NULL, "Print forks, exits and changes of name",
     .flag = &options.show_task_events},
    {"show-switch-events", 0, NULL, "Print context switches", .flag = &options.show_switch_events},
    {"show-lost-events", 0, NULL, "Print where records were lost", .flag = &options.show_lost_events},
    {0},
};

static const struct cli_example examples[] = {
    {"script --itrace=b", "Print every taken branch"},
    {"script --itrace=i1000il16 -F ip,sym,brstack", "Sample every 1,000 instructions, with 16 branches each"},
    {"script --insn-trace=disasm -S main", "Disassemble what main executed, in order"},
    {"script --call-ret-trace", "Print calls and returns, indented"},
    {0},
};

static struct cli_command script_command = {
    .name = "script",
    .summary = "Print samples as text, as perf script does",
    .description =
        "Prints the capture's recorded samples and those that --itrace makes from its trace, in perf's "
        "layout. With no --itrace it prints the calls.",
    .options = script_options,
    .examples = examples,
    .lacking = "-a --all-cpus -d --debug-mode -D --dump-raw-trace -g --gen-script -L --Latency -l --list -s"
               " --script -v --verbose --addr-range --addr2line --demangle-kernel --dlarg "
               "--dump-unsorted-raw-trace --guest-code --guestkallsyms --guestmodules "
               "--guestmount --list-dlfilters --merge-callchains --per-event-dump --show-bpf-events "
               "--show-cgroup-events --show-kernel-path --show-namespace-events --show-on-off-events "
               "--show-round-events --show-text-poke-events --stitch-lbr --stop-bt --switch-off --switch-on"
               " --unwind-style --xed",
    .filters = true,
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(script_command)
