/* Finds the command and runs it. */
#include "framework.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An output has no name until it is whole, so there is nothing to remove. */
static void die_tidily(int signal_number)
{
    cli_erase_progress();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void catch_interrupt(void (*handler)(int))
{
    /* A background job's shell has it ignored, and it must stay so. */
    struct sigaction old;
    if (sigaction(SIGINT, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

/* Ctrl-C reaches the whole pipeline. The recorder then writes out what it has, and closes the pipe. */
static void await_end_of_input(int signal_number)
{
    (void)signal_number;
    int saved_errno = errno;
    catch_interrupt(die_tidily);
    cli_say_in_handler("coretrail: finishing with what is in the pipe; press Ctrl-C again to give up\n");
    errno = saved_errno;
}

static bool reads_a_pipe(void)
{
    for (size_t i = 0; i < cli.inputs.count; i++) {
        struct stat status;
        const char *path = cli.inputs.items[i];
        if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
            (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
            return true;
    }
    return false;
}

static void report_shrunken_file(int signal_number)
{
    (void)signal_number;
    cli_say_in_handler("coretrail: a file shrank or became unreadable while in use; try again\n");
    _exit(CLI_FAILED);
}

static void set_up_signals(void)
{
    /* These two become errors of the write that caused them. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = report_shrunken_file}, NULL);
    catch_interrupt(die_tidily);
}

static int print_version(void)
{
    /* Tools that run perf read the third word to learn what its output looks like. */
    if (strcmp(program_invocation_short_name, "perf") == 0)
        printf("perf version 7.2 (coretrail %s)\n", ct_version());
    else
        printf("coretrail %s\n", ct_version());
    return CLI_DONE;
}

/* "help [--man] [COMMAND]" and "help --list|--bash|--zsh". The build runs these to make the installed files.
 */
static int help(char **arguments)
{
    const char *form = *arguments && **arguments == '-' ? *arguments++ : "--help";
    const struct cli_command *command = *arguments ? cli_find_command(*arguments) : NULL;
    if (*arguments && !command)
        return cli_usage("unknown command '%s'", *arguments);
    if (strcmp(form, "--help") == 0)
        cli_print_help(command);
    else if (strcmp(form, "--man") == 0)
        cli_print_manual(command);
    else if (strcmp(form, "--bash") == 0)
        cli_print_bash_completion();
    else if (strcmp(form, "--zsh") == 0)
        cli_print_zsh_completion();
    else if (strcmp(form, "--list") == 0)
        for (command = cli_commands; command; command = command->next)
            puts(command->name);
    else
        return cli_usage("help takes --man, --bash, --zsh or --list, not %s", form);
    return CLI_DONE;
}

static int run(char **arguments)
{
    int status = cli_parse(NULL, &arguments);
    if (status != CLI_DONE)
        return status;
    if (cli_wants_version || (*arguments && strcmp(*arguments, "version") == 0))
        return print_version();
    if (!*arguments) {
        cli_print_help(NULL);
        return cli_wants_help ? CLI_DONE : CLI_USAGE;
    }
    if (strcmp(*arguments, "help") == 0)
        return help(arguments + 1);
    cli_current = cli_find_command(*arguments);
    if (!cli_current && strcmp(*arguments, "record") == 0)
        return cli_usage("coretrail does not record; use Linux perf: perf record -e cs_etm//u PROGRAM");
    if (!cli_current)
        return cli_usage("unknown command '%s'", *arguments);
    arguments++;
    status = cli_parse(cli_current, &arguments);
    if (status == CLI_DONE && cli_wants_help) {
        cli_print_help(cli_current);
        return CLI_DONE;
    }
    if (status == CLI_DONE)
        status = cli_settle_shared(cli_current);
    if (status == CLI_DONE && reads_a_pipe())
        catch_interrupt(await_end_of_input);
    return status == CLI_DONE ? cli_current->run() : status;
}

int main(int count, char **arguments)
{
    set_up_signals();
    int status = run(arguments + (count > 0));
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) {
        cli_say("cannot write standard output: %s", strerror(errno));
        return CLI_FAILED;
    }
    return status;
}
