/* Everything that goes to standard error: notices, errors and progress. */
#include "framework.h"

#include <ctype.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t progress_shown;

void cli_erase_progress(void)
{
    static const char erase[] = "\r\033[K";
    if (progress_shown && write(STDERR_FILENO, erase, sizeof erase - 1) > 0)
        progress_shown = false;
}

void cli_say_in_handler(const char *line)
{
    cli_erase_progress();
    ssize_t written = write(STDERR_FILENO, line, strlen(line));
    (void)written;
}

bool cli_show_progress(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    static double due;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
    /* Short runs show none. */
    if (due == 0)
        due = now + 0.5;
    if (total && done >= total) {
        cli_erase_progress();
    } else if (now >= due) {
        due = now + 0.1;
        progress_shown = true;
        /* The cursor goes back to the margin, so that output to the same terminal overwrites the line. */
        if (total)
            fprintf(stderr, "\033[K%.0f of %.0f MB (%d%%)\r", (double)done / 1e6, (double)total / 1e6,
                    (int)(100.0 * (double)done / (double)total));
        else
            fprintf(stderr, "\033[K%.0f MB\r", (double)done / 1e6);
    }
    return true;
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char message[2048], line[sizeof message];
    vsnprintf(message, sizeof message, format, arguments);
    ct_message_with_flags(message, line, sizeof line);
    for (char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    cli_erase_progress();
    fprintf(stderr, "coretrail: %s\n", line);
}

void cli_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void cli_say_line(void *context, const char *line)
{
    (void)context;
    cli_say("%s", line);
}

int cli_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "See 'coretrail %s%s--help'.\n", cli_current ? cli_current->name : "",
            cli_current ? " " : "");
    return CLI_USAGE;
}

void cli_print_notices(const struct ct_trace *trace)
{
    fflush(stdout);
    const char *notice;
    for (size_t i = 0; (notice = ct_trace_notice(trace, i)); i++)
        cli_say("%s", notice);
}

int cli_finish(bool done, const struct ct_error *error)
{
    cli_erase_progress();
    /* A reader such as head has all that it wants. */
    if (done || error->status == CT_ERROR_CLOSED)
        return CLI_DONE;
    if (error->status == CT_ERROR_USAGE)
        return cli_usage("%s", error->message);
    cli_say("%s", error->message);
    return CLI_FAILED;
}

int cli_with_trace(bool (*work)(struct ct_trace *trace, struct ct_error *error))
{
    struct ct_error error = {0};
    if (ct_is_counts_file(cli.inputs.items[0])) {
        cli_say("%s is a counts file, which only profile, merge, report, info and buildid-list read; name a "
                "capture with -i",
                cli.inputs.items[0]);
        return CLI_FAILED;
    }
    struct ct_trace *trace = ct_trace_open(cli.inputs.items[0], &cli.open, &error);
    if (!trace)
        return cli_finish(false, &error);
    bool done = work(trace, &error);
    cli_print_notices(trace);
    ct_trace_close(trace);
    return cli_finish(done, &error);
}

int cli_with_counts(bool (*work)(struct ct_counts_file *file, struct ct_error *error))
{
    struct ct_error error = {0};
    struct ct_counts_file *file = ct_counts_file_open(cli.inputs.items[0], &cli.open, &error);
    bool done = file && work(file, &error);
    const char *line;
    for (size_t i = 0; file && (line = ct_counts_file_notice(file, i)); i++)
        cli_say("%s", line);
    ct_counts_file_close(file);
    return cli_finish(done, &error);
}
