#include "analysis/source/short_names.h"

#include "base/text.h"

#include <stdbool.h>
#include <stddef.h>

enum { LONG_NAME = 80, LONG_LIST = 24 };

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the operator's name at AT, or 0. Its brackets are not lists. */
static size_t operator_length(const char *name, const char *at)
{
    if (*at != 'o' || !starts_with(at, "operator") || (at > name && !strchr(" :", at[-1])))
        return 0;
    static const char *const signs[] = {"<=>", "<<", ">>", "->", "<", ">", ""};
    size_t length = strlen("operator"), i = 0;
    while (!starts_with(at + length, signs[i]))
        i++;
    return length + strlen(signs[i]);
}

/* Just after the bracket that closes the one at AT, or NULL. */
static const char *list_end(const char *name, const char *at)
{
    for (size_t depth = 0, length; *at; at += length ? length : 1) {
        if ((length = operator_length(name, at)) != 0)
            continue;
        depth += *at == '<' || *at == '(';
        if ((*at == ')' || (*at == '>' && at[-1] != '-')) && --depth == 0)
            return at + 1;
    }
    return NULL;
}

const char *ct_shorten_name(const char *name, char text[CT_SYMBOL_NAME_SIZE])
{
    if (strlen(name) <= LONG_NAME)
        return name;
    char *out = text;
    bool may_be_type = true; /* all so far may be the return type */
    for (const char *at = name, *end; *at; at = end) {
        size_t length = operator_length(name, at);
        bool is_list = !length && (*at == '<' || *at == '(');
        end = is_list ? list_end(name, at) : at + (length ? length : 1);
        if (!end)
            return name;
        /* Rust's "<T as Trait>::f" starts with what matters. */
        if (is_list && at > name && end - at > LONG_LIST)
            out = ct_put_text(out, *at == '<' ? "<...>" : "(...)");
        else if (*at == ' ' && may_be_type)
            out = text;
        else
            out = mempcpy(out, at, (size_t)(end - at));
        may_be_type &= !length && (*at != '(' || starts_with(at, "(anonymous"));
    }
    *out = '\0';
    return out > text ? text : name;
}
