#include "cli.h"

#include <stdio.h>

static bool with_hits, kernel;

static bool list(struct ct_trace *trace, struct ct_error *error)
{
    return ct_buildid_list(trace, with_hits, NULL, error);
}

static bool list_counted(struct ct_counts_file *file, struct ct_error *error)
{
    return ct_counts_file_buildid_list(file, NULL, error);
}

static int run(void)
{
    char id[CT_BUILD_ID_TEXT_SIZE];
    struct ct_error error;
    if (!kernel && !ct_elf_build_id(cli.inputs.items[0], id))
        return ct_is_counts_file(cli.inputs.items[0]) ? cli_with_counts(list_counted) : cli_with_trace(list);
    bool done = !kernel || ct_running_kernel_build_id(id, &error);
    if (done && !id[0]) {
        cli_say("that ELF file has no build ID; link it with --build-id");
        return CLI_FAILED;
    }
    if (done)
        puts(id);
    return cli_finish(done, &error);
}

static struct cli_command buildid_list_command = {
    .name = "buildid-list",
    .summary = "List the build IDs of a capture's binaries",
    .description = "Prints a build ID and a path for each binary, as perf buildid-list does. If the input is "
                   "an ELF file, it "
                   "prints that file's build ID.",
    .options =
        (const struct cli_option[]){
            {"with-hits", 'H', NULL, "List only the binaries that samples hit; trace counts as hitting all",
             .flag = &with_hits},
            {"kernel", 'k', NULL, "Print the build ID of the running kernel", .flag = &kernel},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"buildid-list -i perf.data", "List the binaries of a recording"},
            {0},
        },
    .lacking = "-m --kernel-maps -v --verbose",
    .run = run,
};

CLI_COMMAND(buildid_list_command)
