/* The text of perf's --itrace option. Semicolons separate the values of a repeated one. */
#include "analysis/samples/itrace.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

enum { DEFAULT_PERIOD = 100000, DEFAULT_CHAIN = 16, DEFAULT_BRANCHES = 64 };

struct parser {
    const char *text, *at;
    struct ct_error *error;
};

/* Leaves *NUMBER alone if no digit comes next. */
static bool take_number(struct parser *parser, uint64_t *number)
{
    parser->at += strspn(parser->at, " ,");
    if (!isdigit((unsigned char)*parser->at))
        return true;
    char *end;
    errno = 0;
    *number = strtoull(parser->at, &end, 10);
    parser->at = end;
    return errno == 0 ||
           ct_fail(parser->error, CT_ERROR_USAGE, "`itrace`=%s: a number is too large", parser->text);
}

static bool take_period(struct parser *parser, uint64_t *period)
{
    static const struct {
        const char *name;
        uint64_t instructions;
    } units[] = {{"i", 1}, {"t", 1}, {"ns", 1}, {"us", 1000}, {"ms", 1000000}};
    const char *start = parser->at + strspn(parser->at, " ,");
    if (!take_number(parser, period))
        return false;
    if (parser->at == start)
        return true;
    *period = CT_MAX(*period, 1);
    parser->at += strspn(parser->at, " ,");
    for (size_t i = 0; i < CT_LENGTH(units); i++) {
        size_t length = strlen(units[i].name);
        if (strncmp(parser->at, units[i].name, length) != 0)
            continue;
        parser->at += length;
        /* Zero means as often as possible, in any unit. */
        uint64_t scale = strtoull(start, NULL, 10) ? units[i].instructions : 1;
        return !__builtin_mul_overflow(*period, scale, period) ||
               ct_fail(parser->error, CT_ERROR_USAGE, "`itrace`=%s: the period is too large", parser->text);
    }
    return !*parser->at || *parser->at == ';' ||
           ct_fail(parser->error, CT_ERROR_USAGE,
                   "`itrace`=%s: the period needs a unit, one of i, t, ms, us and ns, as in i1000il",
                   parser->text);
}

static bool take_size(struct parser *parser, unsigned *size)
{
    uint64_t number = *size;
    if (!take_number(parser, &number))
        return false;
    *size = (unsigned)number;
    return (number >= 1 && number <= CT_ITRACE_MAX_SIZE) ||
           ct_fail(parser->error, CT_ERROR_USAGE, "`itrace`=%s: a size must be from 1 to %d", parser->text,
                   CT_ITRACE_MAX_SIZE);
}

static bool take_letter(struct parser *parser, struct ct_itrace *itrace)
{
    static const char letters[] = "ibcreglGLZT";
    bool *switches[] = {&itrace->instructions, &itrace->branches,       &itrace->calls,
                        &itrace->returns,      &itrace->errors,         &itrace->callchain,
                        &itrace->last_branch,  &itrace->add_callchain,  &itrace->add_last_branch,
                        &itrace->timeless,     &itrace->time_from_trace};
    char letter = *parser->at++;
    const char *known = strchr(letters, letter);
    if (known)
        *switches[known - letters] = true;
    if (letter == 'i')
        return take_period(parser, &itrace->period);
    if (letter == 'g' || letter == 'G')
        return take_size(parser, &itrace->callchain_size);
    if (letter == 'l' || letter == 'L')
        return take_size(parser, &itrace->last_branch_size);
    if (letter == 's' && isdigit((unsigned char)*parser->at))
        return take_number(parser, &itrace->skip);
    if (letter == 's')
        return ct_fail(parser->error, CT_ERROR_USAGE, "`itrace`=%s: s needs the number of samples to skip",
                       parser->text);
    return known || strchr(" ,;", letter) ||
           ct_fail(parser->error, CT_ERROR_USAGE,
                   "`itrace`=%s: '%c' is not supported for CoreSight trace; the letters are i b c r e g l G "
                   "L s Z T",
                   parser->text, letter);
}

bool ct_itrace_parse(const char *text, enum ct_itrace_user user, const struct ct_capture *capture,
                     struct ct_itrace *itrace, struct ct_error *error)
{
    *itrace = (struct ct_itrace){
        .period = DEFAULT_PERIOD, .callchain_size = DEFAULT_CHAIN, .last_branch_size = DEFAULT_BRANCHES};
    struct parser parser = {text, text ? text : "", error};
    if (!*parser.at && capture->has_aux_samples)
        parser.at = "GL";
    else if (!*parser.at)
        parser.at = user == CT_ITRACE_SCRIPT ? "c" : "ib";
    while (*parser.at)
        if (!take_letter(&parser, itrace))
            return false;
    itrace->branches |= itrace->calls || itrace->returns;
    /* An AUX sample's trace only describes that sample. */
    if (capture->has_aux_samples)
        itrace->instructions = itrace->branches = itrace->callchain = itrace->last_branch = false;
    return true;
}
