/* What a command's file needs. It declares a table of options and a cli_command, and registers that with
 * CLI_COMMAND. Parsing, --help, the man page and shell completion all come from those declarations. */
#ifndef CT_CLI_CLI_H
#define CT_CLI_CLI_H

#include <coretrail/coretrail.h>

enum { CLI_DONE, CLI_FAILED, CLI_USAGE };

struct cli_list {
    const char **items;
    size_t count;
};

void cli_append(struct cli_list *list, const char *item);

/* Set exactly one target; a command's targets are static variables. A table ends with {0}. */
struct cli_option {
    const char *name;  /* without dashes */
    char letter;       /* or 0; a command's own letters hide those of the shared options */
    const char *value; /* what help calls the value. FILE and DIR complete as such */
    const char
        *help; /* one sentence without its full stop; NULL hides the option, as for a second spelling */

    bool *flag;            /* --NAME sets it and --no-NAME clears it; for a name "no-X", --X clears it */
    const char **text;     /* the last one given */
    const char **optional; /* "" if given bare; a value is attached with "=" */
    struct cli_list *list; /* each one given */
    unsigned *number;
    uint64_t *large_number;
    double *real;
    unsigned *choice; /* an index into `choices` */

    const char *const *choices; /* ends with NULL; with `text` or `optional` it only guides completion */
    bool *given;                /* optional: set when the option appears */
    int (*then)(void);          /* optional: called each time, once the value is stored; returns a status */
    bool detached; /* an `optional` value may also be the next word, unless that starts with "-" */
    bool adds_up;  /* an `optional` value is joined to earlier ones by cli_add_itrace */
    bool positive; /* a `number` may not be 0, which the library takes for its default */
    bool required;
};

struct cli_example {
    const char *arguments; /* what follows "coretrail " */
    const char *help;
};

struct cli_command {
    const char *name;
    const char *summary;     /* one line, starting with a capital, without a full stop */
    const char *description; /* plain sentences; "\n" separates paragraphs */
    const char *operands;    /* as in "FILE..."; NULL if it takes none */
    const struct cli_option *options;
    const struct cli_example *examples; /* ends with {0} */
    const char *lacking;                /* flags of perf's command that are refused: "-g --gen-script ..." */
    bool filters;                       /* it takes the options that fill cli.filter */
    bool several_inputs;                /* -i may repeat */
    bool single_pass;                   /* it decodes once, so a pipe need not be kept */
    int (*run)(void);                   /* returns the exit status */
    struct cli_command *next;           /* private */
};

#define CLI_COMMAND(command)                                                                                 \
    __attribute__((constructor)) static void register_##command(void)                                        \
    {                                                                                                        \
        cli_register(&(command));                                                                            \
    }

void cli_register(struct cli_command *command);

/* The shared options, ready when `run` is called. */
struct cli_shared {
    struct cli_list inputs; /* at least one: perf.data by default */
    struct cli_list operands;
    struct ct_open_options open; /* with progress set up; a command may add to it before opening */
    struct ct_filter_options filter;
};

extern struct cli_shared cli;

/* As in perf, the letters of every --itrace count, and those that other options imply. Both return a status.
 */
int cli_add_itrace(const char **itrace, const char *letters);
int cli_check_itrace(const char *itrace, bool no_itrace);

/* Opens the input, runs WORK on it, prints the notices and any error, and returns the exit status. */
int cli_with_trace(bool (*work)(struct ct_trace *trace, struct ct_error *error));

/* The same for an input that ct_is_counts_file() accepts. */
int cli_with_counts(bool (*work)(struct ct_counts_file *file, struct ct_error *error));

/* The parts of cli_with_trace, for a command that opens its inputs itself. */
void cli_print_notices(const struct ct_trace *trace);
int cli_finish(bool done, const struct ct_error *error);

/* One line on standard error after the program's name. cli_usage adds where help is, and returns CLI_USAGE.
 */
__attribute__((format(printf, 1, 2))) void cli_say(const char *format, ...);
void cli_say_line(void *context, const char *line); /* the same as a callback */
__attribute__((format(printf, 1, 2))) int cli_usage(const char *format, ...);

#endif
