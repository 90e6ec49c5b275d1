#include "cli.h"

static struct ct_inject_options options;

static bool inject(struct ct_trace *trace, struct ct_error *error)
{
    return ct_inject(trace, &options, error);
}

static int run(void)
{
    return cli_with_trace(inject);
}

static struct cli_command inject_command = {
    .name = "inject",
    .summary = "Write a perf.data with samples in place of the trace",
    .description = "Decodes the trace into samples that perf, llvm-profgen, create_gcov and perf2bolt read. "
                   "With L or G in "
                   "--itrace, it saves the recorded samples with their branch stacks and call chains.\n"
                   "Without --itrace it copies the recording, trace included, as one plain file. As in perf, "
                   "-j is not the "
                   "number of threads here; use --jobs.",
    .options =
        (const struct cli_option[]){
            {"output", 'o', "FILE", "Write to this file instead of standard output", .text = &options.output},
            {"itrace", 0, "OPTIONS", "Which samples to make, as in perf", .optional = &options.itrace,
             .adds_up = true},
            {"strip", 0, NULL, "Leave out recorded samples, unless L or G adds to them",
             .flag = &options.strip},
            {"build-ids", 'b', NULL, "Add the build IDs of binaries that have none recorded",
             .flag = &options.build_ids},
            {"buildid-all", 0, NULL, NULL, .flag = &options.build_ids},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"inject --itrace=i100000il64 --strip -o lbr.data",
             "Sample every 100,000 instructions, with 64 branches each"},
            {"inject --itrace=L64 -o history.data", "Give each recorded sample the branches that led to it"},
            {0},
        },
    .lacking = "-B --mmap2-buildids -j --jit -s --sched-stat -v --verbose --aslr --convert-callchain "
               "--guest-data --guestmount --ignore-vmlinux --known-build-ids --mmap2-buildid-all "
               "--no-itrace --unwind-style --vm-time-correlation",
    .run = run,
};

CLI_COMMAND(inject_command)
