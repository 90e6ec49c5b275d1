#include "capture/snapshot/ini.h"

#include "capture/registers.h"

#include <ctype.h>
#include <ini.h>
#include <limits.h>

enum { MAX_FILE_SIZE = 1 << 20 };

struct parser {
    struct ct_container_state *container;
    struct ct_ini *ini;
    const char *at;
    struct ct_ini_entry place;
    bool out_of_memory;
};

/* inih would take an indented line for more of the value before it, and knows only ';' for a trailing
 * comment. */
static char *next_line(char *line, int capacity, void *context)
{
    struct parser *parser = context;
    if (!*parser->at)
        return NULL;
    const char *start = parser->at + strspn(parser->at, " \t"), *end = start + strcspn(start, "\r\n");
    parser->at = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    size_t length = 0;
    while (start + length < end &&
           !(strchr("#;", start[length]) && (length == 0 || isblank((uint8_t)start[length - 1]))))
        length++;
    parser->place.line++;
    parser->place.section_number += *start == '[';
    parser->place.is_cut = length > (size_t)capacity - 2;
    length = CT_MIN(length, (size_t)capacity - 2);
    *(char *)mempcpy(line, start, length) = '\0';
    return line;
}

static const char *keep_trimmed(struct parser *parser, const char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length > 0 && isblank((uint8_t)text[length - 1]))
        length--;
    if (length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0]) {
        text++;
        length -= 2;
    }
    return ct_names_add(&parser->container->names, text, length);
}

static int take_entry(void *context, const char *section, const char *key, const char *value)
{
    struct parser *parser = context;
    struct ct_ini_entry entry = parser->place;
    /* inih ends a key at a colon too, as in "TRCIDR0(id:0x78)=0x28000ea1". */
    if (strchr(key, '(') && !strchr(key, ')') && strchr(value, '='))
        value = strchr(value, '=') + 1;
    entry.section = keep_trimmed(parser, section);
    entry.key = keep_trimmed(parser, key);
    entry.value = keep_trimmed(parser, value);
    parser->out_of_memory |=
        !entry.section || !entry.key || !entry.value || !CT_PUSH(parser->ini->entries, entry);
    return 1;
}

bool ct_ini_read(struct ct_container_state *self, const char *name, struct ct_ini *ini,
                 struct ct_error *error)
{
    *ini = (struct ct_ini){.path = ct_container_path(self, name)};
    struct ct_span span;
    if (!ct_container_open_member(self, name, &span, error))
        return false;
    if (span.size > MAX_FILE_SIZE)
        return ct_fail(error, CT_ERROR_LIMIT, "%s is over 1 MB, too large for a snapshot's .ini file",
                       ini->path);
    char *text = ct_store_load(&self->store, span, error);
    if (!text)
        return false;
    bool is_text = strlen(text) == span.size;
    struct parser parser = {self, ini, .at = strncmp(text, "\xef\xbb\xbf", 3) ? text : text + 3};
    int bad_line = is_text ? ini_parse_stream(next_line, &parser, take_entry, &parser) : 0;
    free(text);
    if (!is_text)
        return ct_fail(error, CT_ERROR_FORMAT, "%s is UTF-16 or not text at all; save it as UTF-8",
                       ini->path);
    if (bad_line < 0 || parser.out_of_memory)
        return ct_fail_memory(error);
    return bad_line == 0 || ct_fail(error, CT_ERROR_FORMAT,
                                    "%s:%d: expected [SECTION], KEY=VALUE or a comment that starts with ';'",
                                    ini->path, bad_line);
}

const struct ct_ini_entry *ct_ini_find(const struct ct_ini *ini, const char *section, const char *key)
{
    for (size_t i = ini->entries.count; i--;) {
        const struct ct_ini_entry *entry = &ini->entries.items[i];
        if (strcasecmp(entry->section, section) == 0 && strcasecmp(entry->key, key) == 0)
            return entry;
    }
    return NULL;
}

bool ct_ini_fail(const struct ct_ini *ini, const struct ct_ini_entry *entry, const char *problem,
                 struct ct_error *error)
{
    return ct_fail(error, CT_ERROR_FORMAT, "%s:%u: %s=%s: %s", ini->path, entry->line, entry->key,
                   entry->value, problem);
}

const struct ct_ini_entry *ct_ini_require(const struct ct_ini *ini, const char *section, const char *key,
                                          struct ct_error *error)
{
    const struct ct_ini_entry *entry = ct_ini_find(ini, section, key);
    if (!entry || !entry->value[0])
        ct_fail(error, CT_ERROR_FORMAT, "%s needs a line %s=... under [%s]", ini->path, key, section);
    else if (entry->is_cut)
        ct_ini_fail(ini, entry, "the line is too long; use shorter names", error);
    else
        return entry;
    return NULL;
}

bool ct_ini_number(const struct ct_ini *ini, const struct ct_ini_entry *entry, uint64_t *number,
                   struct ct_error *error)
{
    return ct_parse_number(entry->value, strlen(entry->value), number) ||
           ct_ini_fail(ini, entry,
                       "expected a decimal number without leading zeros, or a hexadecimal one after 0x",
                       error);
}

const char *ct_snapshot_file_name(struct ct_container_state *self, const char *text, size_t length)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    for (char *slash = name; (slash = strchr(slash, '\\'));)
        *slash = '/';
    return ct_container_text(self, "%s", strncmp(name, "./", 2) ? name : name + 2);
}
