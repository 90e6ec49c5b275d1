/* Completion scripts for bash and zsh, from the commands' declarations. */
#include "framework.h"

#include <string.h>

static bool takes(const struct cli_option *option, const char *value)
{
    return option->value && strcmp(option->value, value) == 0;
}

static void print_choices(const struct cli_option *option)
{
    for (const char *const *choice = option->choices; choice && *choice; choice++)
        printf("%s%s", choice == option->choices ? "" : " ", *choice);
}

static void print_bash_case(const struct cli_command *command)
{
    struct cli_entries entries;
    cli_collect_options(command, &entries);
    const struct cli_entry *end = entries.items + entries.count;
    printf("    '%s')\n        words='", command ? command->name : "");
    for (const struct cli_command *each = command ? NULL : cli_commands; each; each = each->next)
        printf("%s ", each->name);
    for (const struct cli_entry *entry = entries.items; entry < end; entry++)
        if (entry->option->help)
            printf("--%s ", entry->option->name);
    printf("'\n        %scase $previous in\n",
           command && command->operands ? "[[ $current == -* ]] || words=\n        " : "");
    for (const struct cli_entry *entry = entries.items; entry < end; entry++) {
        if (entry->option->flag)
            continue;
        printf("        --%s%s", entry->option->name, entry->option->optional ? "=" : "");
        if (!entry->option->optional)
            printf("|--%s=", entry->option->name);
        if (entry->letter)
            printf("|-%c", entry->letter);
        printf(") words='");
        print_choices(entry->option);
        puts("' ;;");
    }
    puts("        esac ;;");
}

void cli_print_bash_completion(void)
{
    /* bash makes "=" a word of its own. Where there are no words, "-o default" offers file names. */
    puts(
        "_coretrail() {\n"
        "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} command= words= i\n"
        "    if [[ $current == = ]]; then\n"
        "        current= previous+==\n"
        "    elif [[ $previous == = ]]; then\n"
        "        previous=${COMP_WORDS[COMP_CWORD-2]}=\n"
        "    fi\n"
        "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
        "        case ${COMP_WORDS[i-1]} in --buildid-dir|=) continue ;; esac\n"
        "        [[ ${COMP_WORDS[i]} == -* ]] || { command=${COMP_WORDS[i]}; break; }\n"
        "    done\n"
        "    case $command in");
    print_bash_case(NULL);
    for (const struct cli_command *command = cli_commands; command; command = command->next)
        print_bash_case(command);
    puts("    esac\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
         "}\n"
         "complete -o default -F _coretrail coretrail");
}

/* Inside single quotes, up to the first colon or semicolon, after which help goes into detail. */
static void print_zsh_summary(const char *text)
{
    for (; *text && *text != ':' && *text != ';'; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr("[]\\", *text) ? "\\" : "", *text);
    }
}

static void print_zsh_option(const struct cli_option *option, const char *dashes, const char *name,
                             const char *join)
{
    printf(" \\\n            '%s%s%s%s[", option->list ? "*" : "", dashes, name, option->flag ? "" : join);
    print_zsh_summary(option->help);
    putchar(']');
    if (!option->flag)
        printf("%s:value:", option->optional ? ":" : "");
    if (option->choices) {
        putchar('(');
        print_choices(option);
        putchar(')');
    } else if (!option->flag) {
        fputs(takes(option, "DIR")                            ? "_files -/"
              : takes(option, "FILE") || takes(option, "OUT") ? "_files"
                                                              : " ",
              stdout);
    }
    putchar('\'');
}

static void print_zsh_arguments(const struct cli_command *command)
{
    struct cli_entries entries;
    cli_collect_options(command, &entries);
    for (const struct cli_entry *entry = entries.items; entry < entries.items + entries.count; entry++) {
        const struct cli_option *option = entry->option;
        if (option->help)
            print_zsh_option(option, "--", option->name, option->optional ? "=-" : "=");
        if (option->help && entry->letter)
            print_zsh_option(option, "-", (char[]){entry->letter, 0}, "+");
    }
}

void cli_print_zsh_completion(void)
{
    puts("#compdef coretrail\n\nlocal context state state_descr line\ntypeset -A opt_args\nlocal -a "
         "subcommands=(");
    for (const struct cli_command *command = cli_commands; command; command = command->next) {
        printf("    '%s:", command->name);
        print_zsh_summary(command->summary);
        puts("'");
    }
    printf(")\n_arguments");
    print_zsh_arguments(NULL);
    puts(" '1:command:->command' '*::option:->option' && return\n"
         "if [[ $state == command ]]; then\n"
         "    _describe command subcommands\n"
         "else\n"
         "    case $words[1] in");
    for (const struct cli_command *command = cli_commands; command; command = command->next) {
        printf("    %s)\n        _arguments -s", command->name);
        print_zsh_arguments(command);
        puts(command->operands ? " '*:file:_files' ;;" : " ;;");
    }
    puts("    esac\nfi");
}
