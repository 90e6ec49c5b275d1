/* Command lines by perf's conventions: bundled letters, values attached or apart, --no-NAME, unambiguous
 * abbreviations, and "--". */
#include "framework.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    const struct cli_command *command;
    struct cli_entries entries;
    char **next;
};

static int store_number(const struct cli_option *option, const char *value)
{
    char *end;
    errno = 0;
    unsigned long long number = strtoull(value, &end, strncasecmp(value, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*value) || *end)
        return cli_usage("--%s takes a whole number, not '%s'", option->name, value);
    if (errno || (option->number && number > UINT_MAX))
        return cli_usage("%s is too large for --%s", value, option->name);
    if (option->positive && number == 0)
        return cli_usage("--%s takes a number from 1 up", option->name);
    if (option->number)
        *option->number = (unsigned)number;
    else
        *option->large_number = number;
    return CLI_DONE;
}

static int store_real(const struct cli_option *option, const char *value)
{
    char *end;
    *option->real = strtod(value, &end);
    if (end == value || *end || !isfinite(*option->real))
        return cli_usage("--%s takes a number, not '%s'", option->name, value);
    return CLI_DONE;
}

static int store_choice(const struct cli_option *option, const char *value)
{
    for (unsigned i = 0; option->choices[i]; i++) {
        if (strcmp(option->choices[i], value) == 0) {
            *option->choice = i;
            return CLI_DONE;
        }
    }
    char description[512];
    cli_describe_option(option, description, sizeof description);
    return cli_usage("--%s cannot be '%s'. %s", option->name, value, description);
}

static int store_value(const struct cli_option *option, const char *value, bool negated)
{
    if (option->flag && value)
        return cli_usage("--%s takes no value", option->name);
    if (option->flag)
        *option->flag = !negated;
    else if (option->adds_up)
        return cli_add_itrace(option->optional, value ? value : "");
    else if (option->optional)
        *option->optional = value ? value : "";
    else if (!value)
        return cli_usage("--%s needs a value", option->name);
    else if (option->text)
        *option->text = value;
    else if (option->list)
        cli_append(option->list, value);
    else
        return (option->choice ? store_choice : option->real ? store_real : store_number)(option, value);
    return CLI_DONE;
}

/* VALUE is what was attached to the option, or NULL. */
static int store(struct parser *parser, struct cli_entry *entry, const char *value, bool negated)
{
    const struct cli_option *option = entry->option;
    entry->seen = true;
    if (option->given)
        *option->given = true;
    const char *next = *parser->next;
    if (!value && !option->flag && next && (!option->optional || (option->detached && *next != '-')))
        value = *parser->next++;
    int status = store_value(option, value, negated);
    return status == CLI_DONE && option->then && !negated ? option->then() : status;
}

static int refuse(const struct parser *parser, const char *flag, size_t length)
{
    if (cli_lacks(parser->command, flag, length))
        return cli_usage("perf %s's option %.*s is not supported", parser->command->name, (int)length, flag);
    return cli_usage("unknown option %.*s", (int)length, flag);
}

enum match { NO_MATCH, ABBREVIATED, EXACT };

static enum match match_name(const char *name, const char *word, size_t length)
{
    return strncmp(name, word, length) != 0 ? NO_MATCH : name[length] ? ABBREVIATED : EXACT;
}

static enum match match_option(const struct cli_option *option, const char *word, size_t length,
                               bool *negated)
{
    enum match match = match_name(option->name, word, length);
    *negated = match == NO_MATCH;
    if (match != NO_MATCH || !option->flag)
        return match;
    if (strncmp(option->name, "no-", 3) == 0)
        return match_name(option->name + 3, word, length);
    return length > 3 && strncmp(word, "no-", 3) == 0 ? match_name(option->name, word + 3, length - 3)
                                                      : NO_MATCH;
}

static int parse_long(struct parser *parser, const char *argument)
{
    size_t length = strcspn(argument, "=");
    const char *value = argument[length] ? argument + length + 1 : NULL;
    struct cli_entry *found = NULL, *rival = NULL;
    bool found_negated = false;
    for (size_t i = 0; i < parser->entries.count; i++) {
        struct cli_entry *entry = &parser->entries.items[i];
        bool negated;
        enum match match = match_option(entry->option, argument + 2, length - 2, &negated);
        if (match == EXACT)
            return store(parser, entry, value, negated);
        /* An abbreviation is first of all one of a name as it stands. */
        if (match == ABBREVIATED && (!found || found_negated || !negated)) {
            rival = found_negated == negated ? found : NULL;
            found = entry;
            found_negated = negated;
        }
    }
    if (!found || cli_lacks(parser->command, argument, length))
        return refuse(parser, argument, length);
    if (rival)
        return cli_usage("%.*s could be --%s or --%s", (int)length, argument, rival->option->name,
                         found->option->name);
    return store(parser, found, value, found_negated);
}

static int parse_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        struct cli_entry *entry = parser->entries.items, *end = entry + parser->entries.count;
        while (entry < end && entry->letter != *letters)
            entry++;
        if (entry == end)
            return refuse(parser, (char[]){'-', *letters}, 2);
        if (!entry->option->flag)
            return store(parser, entry, letters[1] ? letters + 1 : NULL, false);
        int status = store(parser, entry, NULL, false);
        if (status != CLI_DONE)
            return status;
    }
    return CLI_DONE;
}

static int check_required(const struct cli_entries *entries)
{
    char description[512];
    for (size_t i = 0; i < entries->count && !cli_wants_help; i++) {
        const struct cli_option *option = entries->items[i].option;
        if (option->required && !entries->items[i].seen) {
            cli_describe_option(option, description, sizeof description);
            return cli_usage("--%s is missing. %s", option->name, description);
        }
    }
    return CLI_DONE;
}

int cli_parse(const struct cli_command *command, char ***arguments)
{
    struct parser parser = {.command = command, .next = *arguments};
    cli_collect_options(command, &parser.entries);
    int status = CLI_DONE;
    for (bool only_operands = false; *parser.next && status == CLI_DONE;) {
        const char *argument = *parser.next;
        bool is_operand = only_operands || argument[0] != '-' || !argument[1];
        if (is_operand && !command)
            break;
        parser.next++;
        if (is_operand)
            cli_append(&cli.operands, argument);
        else if (strcmp(argument, "--") == 0)
            only_operands = true;
        else
            status =
                argument[1] == '-' ? parse_long(&parser, argument) : parse_letters(&parser, argument + 1);
    }
    *arguments = parser.next;
    return status == CLI_DONE ? check_required(&parser.entries) : status;
}
