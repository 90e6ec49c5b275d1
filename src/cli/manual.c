/* Man pages, from a command's declaration. */
#include "framework.h"

#include <ctype.h>

static void print_escaped(const char *text)
{
    /* \& keeps a leading dot or quote from being read as a request. */
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '\n')
            fputs("\n.PP\n\\&", stdout);
        else if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else if (*text == '\'' || *text == '~')
            fputs(*text == '~' ? "\\(ti" : "\\(aq", stdout);
        else
            putchar(*text);
    }
}

static void print_item(const char *prefix, const char *term, const char *explanation)
{
    printf(".TP\n\\fB%s", prefix);
    print_escaped(term);
    puts("\\fR");
    print_escaped(explanation);
    puts(".");
}

static void print_options(const struct cli_command *command)
{
    struct cli_entries entries;
    cli_collect_options(command, &entries);
    puts(".SH OPTIONS");
    for (const struct cli_entry *entry = entries.items; entry < entries.items + entries.count; entry++) {
        if (entry > entries.items && entry->heading != entry[-1].heading)
            printf(".SS %s\n", entry->heading);
        char term[128], explanation[1024];
        cli_spell_option(entry, term, sizeof term);
        cli_describe_option(entry->option, explanation, sizeof explanation);
        if (entry->option->help)
            print_item("", term, explanation);
    }
}

void cli_print_manual(const struct cli_command *command)
{
    const struct cli_command *shown = command ? command : &cli_program;
    char page[64];
    snprintf(page, sizeof page, "coretrail%s%s", command ? "-" : "", command ? command->name : "");
    printf(".TH ");
    for (const char *at = page; *at; at++)
        putchar(toupper((unsigned char)*at));
    printf(" 1 \"\" \"coretrail %s\"\n.SH NAME\n%s \\- ", ct_version(), page);
    print_escaped(shown->summary);
    printf("\n.SH SYNOPSIS\n\\fBcoretrail %s\\fR [OPTIONS] %s\n.SH DESCRIPTION\n", shown->name,
           shown->operands ? shown->operands : "");
    print_escaped(shown->description ? shown->description : shown->summary);
    puts(command ? "" : "\n.SH COMMANDS");
    for (const struct cli_command *each = command ? NULL : cli_commands; each; each = each->next)
        print_item("", each->name, each->summary);
    print_options(command);
    puts(".SH EXAMPLES");
    for (const struct cli_example *example = shown->examples; example && example->arguments; example++)
        print_item("coretrail ", example->arguments, example->help);
    puts(".SH SEE ALSO");
    for (const struct cli_command *each = command ? NULL : cli_commands; each; each = each->next)
        printf(".BR coretrail\\-%s (1),\n", each->name);
    puts(command ? ".BR coretrail (1)" : ".BR perf\\-record (1)");
}
