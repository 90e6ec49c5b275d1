/* What the files behind cli.h share. */
#ifndef CT_CLI_FRAMEWORK_H
#define CT_CLI_FRAMEWORK_H

#include "cli.h"

#include <stdio.h>

/* In order of name. */
extern struct cli_command *cli_commands;
const struct cli_command *cli_find_command(const char *name);

/* The command that is running, or NULL. */
extern const struct cli_command *cli_current;

/* Every option of a command, its own first, each with the letter that reaches it. */
struct cli_entry {
    const struct cli_option *option;
    const char *heading;
    char letter;
    bool seen;
};

enum { CLI_MAX_OPTIONS = 128 };

struct cli_entries {
    struct cli_entry items[CLI_MAX_OPTIONS];
    size_t count;
};

/* With no COMMAND, the options that may come before one. */
void cli_collect_options(const struct cli_command *command, struct cli_entries *entries);

/* Whether FLAG, written with its dashes, is one of perf's that COMMAND refuses. */
bool cli_lacks(const struct cli_command *command, const char *flag, size_t length);

extern bool cli_wants_help, cli_wants_version;

/* Completes `cli` once everything is parsed. */
int cli_settle_shared(const struct cli_command *command);

/* Parses up to the NULL that ends the arguments or, with no COMMAND, up to the first operand. */
int cli_parse(const struct cli_command *command, char ***arguments);

/* "-i, --input FILE", and the option's help with its choices. */
void cli_spell_option(const struct cli_entry *entry, char *text, size_t size);
void cli_describe_option(const struct cli_option *option, char *text, size_t size);

/* With no COMMAND, the program's own. */
void cli_print_help(const struct cli_command *command);
void cli_print_manual(const struct cli_command *command);
void cli_print_bash_completion(void);
void cli_print_zsh_completion(void);
extern const struct cli_command cli_program;

bool cli_show_progress(void *context, uint64_t done, uint64_t total);
/* A signal handler may call these. */
void cli_erase_progress(void);
void cli_say_in_handler(const char *line);

#endif
