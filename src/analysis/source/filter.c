#include "analysis/source/filter.h"

#include "analysis/source/functions.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <regex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct span {
    uint64_t first, last;
};

typedef CT_VEC(struct span) spans;

enum { STRIPPED_SIZE = NAME_MAX + sizeof "+0x0123456789abcdef" };

enum option { TIME, CPUS, PIDS, TIDS, COMMS, DSOS, SYMBOLS, WITHIN, PARENT, OPTIONS };

struct own_address {
    const struct ct_binary *binary;
    uint64_t address;
};

struct ct_filter {
    struct ct_notices *notices;
    const char *texts[OPTIONS];
    atomic_bool answers[OPTIONS][2]; /* whether each has said no, and yes */
    spans times, cpus, pids, tids, addresses;
    struct ct_names names[CT_FILTER_LISTS];
    struct ct_table own_addresses; /* what `addresses` are, in any process */
    regex_t parent;
    bool has_parent;
    bool names_stripped;  /* a name may be that of a function without a symbol */
    atomic_bool is_loose; /* a name has matched a longer one */
    unsigned parts;
};

/* Each of these moves TEXT past what it read. */
typedef bool span_reader(const char **text, struct span *span);

static bool read_number(const char **text, int base, uint64_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*text, &end, base);
    *text = end;
    return errno == 0;
}

static bool read_id(const char **text, struct span *span)
{
    if (!read_number(text, 10, &span->first))
        return false;
    span->last = span->first;
    return true;
}

static bool read_range(const char **text, struct span *span)
{
    if (!read_id(text, span))
        return false;
    if (**text != '-')
        return true;
    ++*text;
    return read_number(text, 10, &span->last);
}

/* Leaves TIME alone if there is no number. */
static bool read_seconds(const char **text, uint64_t *time)
{
    uint64_t seconds = 0, unit = 1000000000;
    if (**text != '.' && !isdigit((unsigned char)**text))
        return true;
    if ((**text != '.' && !read_number(text, 10, &seconds)) || seconds >= UINT64_MAX / unit)
        return false;
    *time = seconds * unit;
    if (**text == '.')
        for (++*text; isdigit((unsigned char)**text) && (unit /= 10); ++*text)
            *time += (uint64_t)(**text - '0') * unit;
    return true;
}

static bool read_times(const char **text, struct span *span)
{
    const char *start = *text;
    *span = (struct span){0};
    if (!read_seconds(text, &span->first))
        return false;
    if (**text == ',' && (++*text, !read_seconds(text, &span->last)))
        return false;
    if (span->last == 0)
        span->last = UINT64_MAX;
    return *text > start;
}

static bool read_spans(const char *text, span_reader *read, const char *separators, const char *usage,
                       spans *list, struct ct_error *error)
{
    for (const char *at = text; at && (*at || list->count == 0); at += strspn(at, separators)) {
        struct span span;
        if (!read(&at, &span) || span.first > span.last || (*at && !strchr(separators, *at)))
            return ct_fail(error, CT_ERROR_USAGE, "%s, not '%s'", usage, text);
        if (!CT_PUSH(*list, span))
            return ct_fail_memory(error);
    }
    return true;
}

static bool add_name(struct ct_filter *filter, enum ct_filter_list list, const char *text, size_t length,
                     struct ct_error *error)
{
    const char *end = text;
    struct span span;
    if (list == CT_FILTER_SYMBOLS && strncmp(text, "0x", 2) == 0 && read_number(&end, 16, &span.first) &&
        end == text + length) {
        span.last = span.first;
        if (!CT_PUSH(filter->addresses, span))
            return ct_fail_memory(error);
    }
    filter->names_stripped |= memchr(text, '+', length) != NULL;
    return ct_names_add(&filter->names[list], text, length) || ct_fail_memory(error);
}

static bool add_names_in_file(struct ct_filter *filter, enum ct_filter_list list, const char *path_text,
                              size_t length, struct ct_error *error)
{
    char *path = strndup(path_text, length), *line = NULL;
    FILE *file = path ? fopen(path, "re") : NULL;
    bool done = true;
    size_t room;
    while (file && done && getline(&line, &room, file) >= 0)
        done = add_name(filter, list, line, strcspn(line, "\r\n"), error);
    if (!file || (done && !feof(file)))
        done = ct_fail_errno(error, "cannot read the list %.*s", (int)length, path_text);
    if (file)
        fclose(file);
    free(line);
    free(path);
    return done;
}

/* A comma with a space after it is part of a name, as it is between the parameters of C++. */
static size_t length_of_name(const char *text)
{
    size_t length = strcspn(text, ",");
    while (text[length] && text[length + 1] == ' ')
        length += 1 + strcspn(text + length + 1, ",");
    return length;
}

static bool read_names(struct ct_filter *filter, enum ct_filter_list list, const char *text,
                       struct ct_error *error)
{
    static const char scheme[] = "file://";
    /* An empty file matches nothing, where an absent list matches everything. */
    for (bool more = text; more;) {
        size_t length = length_of_name(text), skip = sizeof scheme - 1;
        bool is_file = strncmp(text, scheme, skip) == 0;
        if (!(is_file ? add_names_in_file(filter, list, text + skip, length - skip, error)
                      : add_name(filter, list, text, length, error)))
            return false;
        if (filter->names[list].table.count == 0 && !add_name(filter, list, "", 0, error))
            return false;
        more = text[length];
        text += length + more;
    }
    return true;
}

static bool read_parent(struct ct_filter *filter, const char *text, struct ct_error *error)
{
    int code = text ? regcomp(&filter->parent, text, REG_EXTENDED | REG_NOSUB) : 0;
    filter->has_parent = text && !code;
    if (!code || code == REG_ESPACE)
        return !code || ct_fail_memory(error);
    char reason[128];
    regerror(code, &filter->parent, reason, sizeof reason);
    return ct_fail(error, CT_ERROR_USAGE, "`parent` takes a regular expression, not '%s': %s", text, reason);
}

static bool place_addresses(void *context, const struct ct_space *space)
{
    struct ct_filter *filter = context;
    CT_EACH (span, filter->addresses) {
        const struct ct_mapping *mapping = ct_space_find(space, span->first);
        if (mapping &&
            !ct_table_add(&filter->own_addresses,
                          &(struct own_address){mapping->binary, ct_mapping_address(mapping, span->first)},
                          NULL))
            return false;
    }
    return true;
}

bool ct_filter_open(struct ct_trace *trace, const struct ct_filter_options *options,
                    struct ct_filter **result, struct ct_error *error)
{
    *result = NULL;
    unsigned parts = (options->time ? CT_FILTER_TIME : 0U) | (options->cpus ? CT_FILTER_CPU : 0U) |
                     (options->pids || options->tids || options->comms ? CT_FILTER_THREAD : 0U) |
                     (options->dsos || options->symbols ? CT_FILTER_CODE : 0U) |
                     (options->within || options->parent ? CT_FILTER_WITHIN : 0U);
    if (!parts)
        return true;
    struct ct_filter *filter = calloc(1, sizeof *filter);
    if (!filter)
        return ct_fail_memory(error);
    *filter = (struct ct_filter){&trace->notices,
                                 {options->time, options->cpus, options->pids, options->tids, options->comms,
                                  options->dsos, options->symbols, options->within, options->parent},
                                 .own_addresses = CT_TABLE(struct own_address, struct own_address),
                                 .parts = parts};
    if (read_spans(options->time, read_times, " ",
                   "`time` takes seconds as START,STOP, the earlier first (percentages are not supported)",
                   &filter->times, error) &&
        read_spans(options->cpus, read_range, ",", "`cpus` takes a list such as 0,2-5", &filter->cpus,
                   error) &&
        read_spans(options->pids, read_id, ",", "`pids` takes a list of numbers", &filter->pids, error) &&
        read_spans(options->tids, read_id, ",", "`tids` takes a list of numbers", &filter->tids, error) &&
        read_names(filter, CT_FILTER_COMMS, options->comms, error) &&
        read_names(filter, CT_FILTER_DSOS, options->dsos, error) &&
        read_names(filter, CT_FILTER_SYMBOLS, options->symbols, error) &&
        read_names(filter, CT_FILTER_CALLS, options->within, error) &&
        read_parent(filter, options->parent, error) &&
        (!filter->addresses.count || ct_machine_each_space(trace->machine, place_addresses, filter) ||
         ct_fail_memory(error))) {
        *result = filter;
        return true;
    }
    ct_filter_close(filter);
    return false;
}

static bool has_others(const struct ct_filter *filter, int option)
{
    for (int other = 0; other < OPTIONS; other++)
        if (other != option && filter->texts[other])
            return true;
    return false;
}

void ct_filter_close_quietly(struct ct_filter *filter)
{
    if (filter)
        memset(filter->answers, 0, sizeof filter->answers);
    ct_filter_close(filter);
}

void ct_filter_close(struct ct_filter *filter)
{
    if (!filter)
        return;
    static const char *const names[OPTIONS] = {"time", "cpu",     "pid",    "tid",   "comms",
                                               "dsos", "symbols", "within", "parent"};
    for (int option = 0; option < OPTIONS; option++)
        if (filter->answers[option][false] && !filter->answers[option][true])
            ct_notice(filter->notices, CT_NOTICE_REMARK,
                      "--%s '%s' matches nothing%s; run without it to see what there is", names[option],
                      filter->texts[option],
                      has_others(filter, option) ? " that the other filters leave" : "");
    if (filter->has_parent)
        regfree(&filter->parent);
    free(filter->times.items);
    free(filter->cpus.items);
    free(filter->pids.items);
    free(filter->tids.items);
    free(filter->addresses.items);
    ct_table_clear(&filter->own_addresses);
    for (int list = 0; list < CT_FILTER_LISTS; list++)
        ct_names_clear(&filter->names[list]);
    free(filter);
}

unsigned ct_filter_parts(const struct ct_filter *filter)
{
    return filter ? filter->parts | (filter->addresses.count ? CT_FILTER_ADDRESSES : 0) : 0;
}

static bool covers(const spans *list, uint64_t value)
{
    CT_EACH (span, *list)
        if (span->first <= value && value <= span->last)
            return true;
    return list->count == 0;
}

/* Returns MATCHES. Threads share the filter, so it is written only when the answer is new. */
static bool answer(const struct ct_filter *filter, enum option option, bool matches)
{
    atomic_bool *given = (atomic_bool *)&filter->answers[option][matches];
    if (!atomic_load_explicit(given, memory_order_relaxed))
        atomic_store_explicit(given, true, memory_order_relaxed);
    return matches;
}

bool ct_filter_time(const struct ct_filter *filter, uint64_t time)
{
    return !filter || time == 0 || answer(filter, TIME, covers(&filter->times, time));
}

struct ct_need ct_filter_need(const struct ct_filter *filter, bool needs_stacks)
{
    if (!(ct_filter_parts(filter) & CT_FILTER_TIME))
        return (struct ct_need){0};
    struct span all = {needs_stacks || ct_filter_has_calls(filter) ? 0 : UINT64_MAX, 0};
    CT_EACH (span, filter->times)
        all = (struct span){CT_MIN(all.first, span->first), CT_MAX(all.last, span->last)};
    return (struct ct_need){.from = all.first, .until = all.last == UINT64_MAX ? 0 : all.last};
}

uint64_t ct_filter_next_time(const struct ct_filter *filter, uint64_t time)
{
    uint64_t next = UINT64_MAX;
    for (size_t i = 0; filter && i < filter->times.count; i++) {
        const struct span *span = &filter->times.items[i];
        uint64_t change = span->first > time ? span->first : span->last + 1;
        next = change > time ? CT_MIN(next, change) : next;
    }
    return next;
}

bool ct_filter_cpu(const struct ct_filter *filter, int32_t cpu)
{
    return !filter || cpu < 0 || answer(filter, CPUS, covers(&filter->cpus, (uint64_t)cpu));
}

static bool is_unused(const struct ct_filter *filter, enum ct_filter_list list)
{
    return filter->names[list].table.count == 0;
}

static bool lists(const struct ct_filter *filter, enum ct_filter_list list, const char *name)
{
    return ct_names_find(&filter->names[list], name, strlen(name));
}

bool ct_filter_thread(const struct ct_filter *filter, const struct ct_thread_view *thread)
{
    if (!filter)
        return true;
    if (!answer(filter, PIDS, covers(&filter->pids, (uint64_t)thread->pid)) ||
        !answer(filter, TIDS, covers(&filter->tids, (uint64_t)thread->tid)))
        return false;
    if (is_unused(filter, CT_FILTER_COMMS))
        return true;
    char nameless[16];
    if (!thread->comm)
        snprintf(nameless, sizeof nameless, ":%d", thread->tid);
    return answer(filter, COMMS, lists(filter, CT_FILTER_COMMS, thread->comm ? thread->comm : nameless));
}

/* Goes back from END to the last WANTED that is outside all brackets. NULL if there is none. */
static const char *last_outside(const char *name, const char *end, char wanted)
{
    for (int depth = 0; end-- > name;) {
        depth += (*end == ')' || *end == '>') - (*end == '(' || *end == '<');
        if (!depth && *end == wanted)
            return end;
    }
    return NULL;
}

/* A C++ function also goes by its name alone: `app::find` for `int app::find<long>(long) const`. */
static bool lists_bare_name(const struct ct_filter *filter, enum ct_filter_list list, const char *name)
{
    const struct ct_names *names = &filter->names[list];
    const char *end = strrchr(name, ')');
    if (!end || !(end = last_outside(name, end + 1, '(')) || end == name)
        return false;
    const char *arguments = end[-1] == '>' ? last_outside(name, end, '<') : NULL;
    const char *space = arguments ? last_outside(name, arguments, ' ') : NULL;
    const char *start = space ? space + 1 : name, *bare_end = arguments ? arguments : end;
    const char *tag = memmem(start, (size_t)(bare_end - start), "[abi:", strlen("[abi:"));
    if (!ct_names_find(names, start, (size_t)(end - start)) &&
        !ct_names_find(names, start, (size_t)((tag ? tag : bare_end) - start)))
        return false;
    if (!atomic_load_explicit(&filter->is_loose, memory_order_relaxed))
        atomic_store_explicit((atomic_bool *)&filter->is_loose, true, memory_order_relaxed);
    return true;
}

/* What reports call the function at ADDRESS, which has no symbol. */
static const char *stripped_name(const struct ct_mapping *mapping, uint64_t address, char text[STRIPPED_SIZE])
{
    snprintf(text, STRIPPED_SIZE, CT_STRIPPED_NAME, mapping->binary->name,
             ct_function_at(mapping->binary, ct_mapping_address(mapping, address)).entry);
    return text;
}

static bool lists_name(const struct ct_filter *filter, enum ct_filter_list list,
                       const struct ct_mapping *mapping, uint64_t address, const struct ct_symbol *symbol)
{
    char text[STRIPPED_SIZE];
    if (!symbol)
        return mapping && filter->names_stripped &&
               lists(filter, list, stripped_name(mapping, address, text));
    const char *name = ct_symbol_name(mapping->binary, symbol);
    return lists(filter, list, name) || (!symbol->is_plt && (lists(filter, list, symbol->raw_name) ||
                                                             lists_bare_name(filter, list, name)));
}

static bool lists_address(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address,
                          bool in_any_process)
{
    return covers(&filter->addresses, address) ||
           (in_any_process &&
            ct_table_find(&filter->own_addresses,
                          &(struct own_address){mapping->binary, ct_mapping_address(mapping, address)}));
}

static bool lists_symbol(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address,
                         bool in_any_process)
{
    uint64_t offset = 0;
    const struct ct_symbol *symbol = ct_mapping_symbol(mapping, address, &offset);
    if (filter->addresses.count &&
        (lists_address(filter, mapping, address, in_any_process) ||
         (symbol && lists_address(filter, mapping, address - offset, in_any_process))))
        return true;
    return lists_name(filter, CT_FILTER_SYMBOLS, mapping, address, symbol);
}

static bool takes_code(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address,
                       bool in_any_process)
{
    if (!(ct_filter_parts(filter) & CT_FILTER_CODE))
        return true;
    if (!is_unused(filter, CT_FILTER_DSOS) &&
        !answer(filter, DSOS,
                mapping && (lists(filter, CT_FILTER_DSOS, mapping->binary->name) ||
                            lists(filter, CT_FILTER_DSOS, mapping->binary->path))))
        return false;
    return is_unused(filter, CT_FILTER_SYMBOLS) ||
           answer(filter, SYMBOLS, mapping && lists_symbol(filter, mapping, address, in_any_process));
}

bool ct_filter_code(const struct ct_filter *filter, const struct ct_space *space, uint64_t address)
{
    return !(ct_filter_parts(filter) & CT_FILTER_CODE) ||
           takes_code(filter, ct_space_find(space, address), address, false);
}

bool ct_filter_mapped(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address)
{
    return takes_code(filter, mapping, address, true);
}

bool ct_filter_name(const struct ct_filter *filter, const char *name)
{
    if (!filter)
        return true;
    return is_unused(filter, CT_FILTER_DSOS) &&
           (is_unused(filter, CT_FILTER_SYMBOLS) ||
            answer(filter, SYMBOLS, lists(filter, CT_FILTER_SYMBOLS, name)));
}

bool ct_filter_call(const struct ct_filter *filter, const struct ct_mapping *mapping, uint64_t address)
{
    const struct ct_symbol *symbol = mapping ? ct_mapping_symbol(mapping, address, NULL) : NULL;
    bool is_listed = !is_unused(filter, CT_FILTER_CALLS) &&
                     answer(filter, WITHIN, lists_name(filter, CT_FILTER_CALLS, mapping, address, symbol));
    bool is_parent =
        filter->has_parent &&
        answer(filter, PARENT,
               symbol && regexec(&filter->parent, ct_symbol_name(mapping->binary, symbol), 0, NULL, 0) == 0);
    return is_listed || is_parent;
}

bool ct_filter_chain(const struct ct_filter *filter, const struct ct_sample *sample)
{
    if (!ct_filter_has_calls(filter) ||
        ct_filter_call(filter, ct_space_find(sample->space, sample->ip), sample->ip))
        return true;
    /* A call that never returns can be its function's last instruction. */
    bool is_return_address = false;
    for (size_t i = 0; i < sample->callchain_count; i++) {
        uint64_t entry = sample->callchain[i], address = entry - is_return_address;
        is_return_address = entry < CT_PERF_CONTEXT_MAX;
        if (is_return_address && ct_filter_call(filter, ct_space_find(sample->space, address), address))
            return true;
    }
    return false;
}

const char *ct_filter_only_name(const struct ct_filter *filter, enum ct_filter_list list)
{
    return filter && filter->names[list].table.count == 1 && !(list == CT_FILTER_SYMBOLS && filter->is_loose)
               ? ct_names_at(&filter->names[list], 0)
               : NULL;
}
