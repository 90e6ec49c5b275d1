/* --help, from a command's declaration. */
#include "framework.h"

#include <string.h>

enum { WIDTH = 100, HELP_COLUMN = 30 };

const struct cli_command cli_program = {
    .name = "COMMAND",
    .summary = "Turn hardware branch trace into samples, profiles and pictures",
    .description =
        "coretrail reads what 'perf record -e cs_etm//' wrote, on any Linux host, and takes perf's own "
        "flags. 'coretrail COMMAND --help' describes each command.\n"
        "The exit status is 0 when done, 1 on failure and 2 for wrong usage. Lost trace is summed up on "
        "standard error, and fails the command only with --strict.",
    .examples =
        (const struct cli_example[]){
            {"stat", "Decode ./perf.data and print its totals"},
            {"script --itrace=b", "Print every taken branch"},
            {"profile --format=llvm --binary app -o app.prof", "Write an exact profile for clang"},
            {0},
        },
};

void cli_spell_option(const struct cli_entry *entry, char *text, size_t size)
{
    const struct cli_option *option = entry->option;
    char letter[] = {'-', entry->letter, ',', ' ', 0};
    snprintf(text, size, "%s--%s%s%s%s", entry->letter ? letter : "", option->name,
             option->optional ? "[="
             : option->flag   ? ""
                              : " ",
             option->flag || !option->value ? "" : option->value, option->optional ? "]" : "");
}

void cli_describe_option(const struct cli_option *option, char *text, size_t size)
{
    snprintf(text, size, "%s", option->help ? option->help : "One of");
    for (const char *const *choice = option->choices; choice && *choice; choice++) {
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%s%s", choice == option->choices ? ": " : ", ", *choice);
    }
}

/* The cursor is at column INDENT, to which later lines are indented too. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n')
            column = printf("\n\n%*s", indent, "") - 2;
        text += strspn(text, " \n");
    }
    putchar('\n');
}

static void print_options(const struct cli_command *command)
{
    struct cli_entries entries;
    cli_collect_options(command, &entries);
    const char *heading = NULL;
    for (const struct cli_entry *entry = entries.items; entry < entries.items + entries.count; entry++) {
        if (!entry->option->help)
            continue;
        if (entry->heading != heading)
            printf("\n%s:\n", entry->heading);
        heading = entry->heading;
        char text[1024];
        cli_spell_option(entry, text, sizeof text);
        int column = printf("  %s%s", entry->letter ? "" : "    ", text);
        if (column + 2 > HELP_COLUMN)
            column = printf("\n") - 1;
        printf("%*s", HELP_COLUMN - column, "");
        cli_describe_option(entry->option, text, sizeof text);
        print_wrapped(text, HELP_COLUMN);
    }
}

void cli_print_help(const struct cli_command *command)
{
    const struct cli_command *shown = command ? command : &cli_program;
    printf("Usage: coretrail %s [OPTIONS]%s%s\n\n%s.\n", shown->name, shown->operands ? " " : "",
           shown->operands ? shown->operands : "", shown->summary);
    if (shown->description) {
        putchar('\n');
        print_wrapped(shown->description, 0);
    }
    if (!command) {
        puts("\nCommands:");
        for (const struct cli_command *each = cli_commands; each; each = each->next)
            printf("  %-14s%s\n", each->name, each->summary);
    }
    print_options(command);
    puts("\nExamples:");
    for (const struct cli_example *example = shown->examples; example && example->arguments; example++)
        printf("  coretrail %s\n      %s\n", example->arguments, example->help);
}
