/* The options that commands share, and the list of commands. */
#include "framework.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cli_shared cli;
struct cli_command *cli_commands;
const struct cli_command *cli_current;
bool cli_wants_help, cli_wants_version;

static struct ct_raw_options raw;
static struct cli_list raw_images, binaries, source_maps;
static bool needless;

/* perf's --symfs DIR,LAYOUT. Both layouts are always tried. */
static int drop_symfs_layout(void)
{
    char *comma = strrchr(cli.open.symfs, ',');
    if (comma && (strcmp(comma, ",flat") == 0 || strcmp(comma, ",hierarchy") == 0))
        *comma = '\0';
    return CLI_DONE;
}

static const struct cli_option program_options[] = {
    {"buildid-dir", 0, "DIR", "The build-id cache (default ~/.debug)", .text = &cli.open.buildid_dir},
    {"version", 'v', NULL, "Print the version", .flag = &cli_wants_version},
    {"help", 'h', NULL, "Print this help", .flag = &cli_wants_help},
    {"no-pager", .flag = &needless},
    {0},
};

static const struct cli_option filter_options[] = {
    {"time", 0, "START,STOP",
     "Only these times, in seconds; either may be left out, and spaces separate spans",
     .text = &cli.filter.time},
    {"cpu", 'C', "LIST", "Only these CPUs, as in 0,2-5", .text = &cli.filter.cpus},
    {"pid", 0, "LIST", "Only these processes", .text = &cli.filter.pids},
    {"tid", 0, "LIST", "Only these threads", .text = &cli.filter.tids},
    {"comms", 'c', "LIST", "Only threads with these names", .text = &cli.filter.comms},
    {"dsos", 'd', "LIST", "Only these binaries, by path or by its last part", .text = &cli.filter.dsos},
    {"symbols", 'S', "LIST", "Only these symbols", .text = &cli.filter.symbols},
    {"within", 0, "LIST", "Only what ran in calls of these functions, callees included",
     .text = &cli.filter.within},
    {0},
};

static const struct cli_option input_options[] = {
    {"input", 'i', "FILE", "A perf.data, an archive, a snapshot folder, or - for a pipe (default perf.data)",
     .list = &cli.inputs},
    {"jobs", 'j', "N", "How many threads decode (default: the CPUs available)", .number = &cli.open.jobs},
    {"buildid-dir", 0, "DIR", "The build-id cache (default ~/.debug)", .text = &cli.open.buildid_dir},
    {"symfs", 0, "DIR", "Look for binaries under this root", .text = &cli.open.symfs,
     .then = drop_symfs_layout},
    {"with-binary", 0, "FILE", "A local ELF file, matched by build ID or beside a snapshot; may repeat",
     .list = &binaries},
    {"vmlinux", 'k', "FILE", "The kernel's ELF file", .text = &cli.open.vmlinux},
    {"kallsyms", 0, "FILE", "The kernel's symbols", .text = &cli.open.kallsyms},
    {"guestvmlinux", 0, "FILE", "A KVM guest's kernel", .text = &cli.open.guest_vmlinux},
    {"source-map", 0, "OLD=NEW", "Source files that were under OLD are under NEW; may repeat",
     .list = &source_maps},
    {"no-demangle", 0, NULL, "Leave C++ and Rust names mangled", .flag = &cli.open.no_demangle},
    {"strict", 0, NULL, "Fail if any trace is lost", .flag = &cli.open.strict},
    {"force", 'f', NULL, "Accepted for perf's sake: who owns the input never matters", .flag = &needless},
    {"help", 'h', NULL, "Print this help", .flag = &cli_wants_help},
    {0},
};

static const struct cli_option raw_options[] = {
    {"core", 0, "NAME", "The input is a bare buffer from this core, such as cortex-m4", .text = &raw.core},
    {"raw-protocol", 0, "NAME", "The input is a bare buffer of this trace", .text = &raw.protocol,
     .choices = (const char *const[]){"etmv4", "ete", "etmv3", "ptm", "ntrace", "etrace", NULL}},
    {"raw-framing", 0, "NAME", "How the buffer is formatted (default raw)", .text = &raw.framing,
     .choices = (const char *const[]){"raw", "frames", "tpiu", NULL}},
    {"raw-registers", 0, "LIST", "The trace unit's registers, as in TRCCONFIGR=0xc1,TRCIDR0=0x28000ea1",
     .text = &raw.registers},
    {"raw-register-file", 0, "FILE", "The same from a file, a line each", .text = &raw.register_file},
    {"raw-encoder", 0, "NAME",
     "A RISC-V trace encoder: standard (default), sifive, reference, qemu, or a chip such as esp32p4",
     .text = &raw.encoder},
    {"raw-profile", 0, "NAME", "The core's architecture profile (default a)", .text = &raw.profile,
     .choices = (const char *const[]){"a", "r", "m", NULL}},
    {"raw-image", 0, "FILE", "Code that ran: ELF, ELF@LOAD_BIAS or IMAGE.bin@ADDRESS; may repeat",
     .list = &raw_images},
    {0},
};

void cli_register(struct cli_command *command)
{
    struct cli_command **link = &cli_commands;
    while (*link && strcmp((*link)->name, command->name) < 0)
        link = &(*link)->next;
    command->next = *link;
    *link = command;
}

const struct cli_command *cli_find_command(const char *name)
{
    const struct cli_command *command = cli_commands;
    while (command && strcmp(command->name, name) != 0)
        command = command->next;
    return command;
}

bool cli_lacks(const struct cli_command *command, const char *flag, size_t length)
{
    for (const char *at = command && command->lacking ? command->lacking : ""; *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");
        if (size == length && memcmp(at, flag, size) == 0)
            return true;
        at += size;
    }
    return false;
}

static void collect(const struct cli_command *command, const struct cli_option *table, const char *heading,
                    struct cli_entries *entries)
{
    for (const struct cli_option *option = table; option && option->name; option++) {
        struct cli_entry entry = {.option = option, .heading = heading, .letter = option->letter};
        bool hidden = false;
        if (cli_lacks(command, (char[]){'-', entry.letter}, 2))
            entry.letter = 0;
        for (size_t i = 0; i < entries->count; i++) {
            hidden |= strcmp(entries->items[i].option->name, option->name) == 0;
            if (entries->items[i].letter == entry.letter)
                entry.letter = 0;
        }
        assert(entries->count < CLI_MAX_OPTIONS);
        if (!hidden)
            entries->items[entries->count++] = entry;
    }
}

void cli_collect_options(const struct cli_command *command, struct cli_entries *entries)
{
    entries->count = 0;
    collect(command, command ? command->options : program_options, "Options", entries);
    if (!command)
        return;
    if (command->filters)
        collect(command, filter_options, "Filters", entries);
    collect(command, input_options, "Input", entries);
    collect(command, raw_options, "Bare trace buffers", entries);
}

void cli_append(struct cli_list *list, const char *item)
{
    const char **items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items) {
        cli_say("out of memory");
        exit(CLI_FAILED);
    }
    items[list->count++] = item;
    list->items = items;
}

int cli_add_itrace(const char **itrace, const char *letters)
{
    static char all[256];
    size_t used = strlen(all), room = sizeof all - used;
    *itrace = all;
    if ((size_t)snprintf(all + used, room, "%s%s", used && *letters ? ";" : "", letters) >= room)
        return cli_usage("--itrace is too long");
    return CLI_DONE;
}

int cli_check_itrace(const char *itrace, bool no_itrace)
{
    return itrace && no_itrace ? cli_usage("--no-itrace excludes --itrace and the options that imply it")
                               : CLI_DONE;
}

int cli_settle_shared(const struct cli_command *command)
{
    if (cli.inputs.count > 1 && !command->several_inputs)
        return cli_usage("%s reads one input, but -i was given %zu times", command->name, cli.inputs.count);
    if (cli.operands.count && !command->operands)
        return cli_usage("unexpected argument '%s'; name an input with -i", cli.operands.items[0]);
    if (!raw.protocol && !raw.core &&
        (raw.register_file || raw.framing || raw.registers || raw.profile || raw.encoder || raw_images.count))
        return cli_usage(
            "the options for a bare buffer need --raw-protocol or --core; a snapshot takes --with-binary");
    if (cli.inputs.count == 0)
        cli_append(&cli.inputs, "perf.data");
    raw.images = raw_images.items;
    raw.image_count = raw_images.count;
    cli.open.raw = raw.protocol || raw.core ? &raw : NULL;
    cli.open.single_pass = command->single_pass;
    for (size_t i = 0; i < source_maps.count; i++)
        if (!strchr(source_maps.items[i], '='))
            return cli_usage("--source-map takes OLD=NEW, not '%s'", source_maps.items[i]);
    cli.open.source_maps = source_maps.items;
    cli.open.source_map_count = source_maps.count;
    cli.open.binaries = binaries.items;
    cli.open.binary_count = binaries.count;
    cli.open.announce = cli_say_line;
    cli.open.progress = isatty(STDERR_FILENO) ? cli_show_progress : NULL;
    return CLI_DONE;
}
