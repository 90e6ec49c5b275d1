/* The rules are those of llvm-profgen. */
#include "analysis/source/probe_counts.h"

#include "base/search.h"
#include "base/text.h"
#include "symbols/function_symbols.h"
#include "symbols/probes.h"

struct known_function {
    struct ct_probed_function function;
    const char *name; /* in the result, once it is there */
    bool ran;
};

struct known_symbol {
    uint64_t guid;
    const struct ct_function_symbol *symbol; /* NULL if several have the name */
};

/* An address, and the function that starts there or the probe of the call that is there. */
struct probed_address {
    uint64_t address;
    struct ct_position at;
};

struct probe_counter {
    struct ct_source_counts *result;
    struct ct_source_marks *marks;
    ct_instruction_counts instructions;
    ct_function_symbols symbol_list;
    struct ct_table functions, symbols; /* by GUID */
    struct ct_table entries, calls;     /* of probed_address */
    bool has_groups_for_parts;
    struct ct_probe_group group;
    CT_VEC(uint32_t) scopes; /* the result's function for each of the group's scopes */
};

bool ct_has_probes(struct ct_binary *binary)
{
    return ct_binary_section(binary, CT_PROBE_NAME_SECTION, &(struct ct_cursor){0});
}

static enum ct_probe_status list_functions(struct probe_counter *counter, struct ct_cursor cursor)
{
    for (struct ct_probed_function function; ct_cursor_left(&cursor);) {
        if (!ct_take_probed_function(&cursor, &function) || !function.name_length)
            return CT_PROBES_DAMAGED;
        bool is_new;
        struct known_function *known = ct_table_add(&counter->functions, &function.guid, &is_new);
        if (!known)
            return CT_PROBES_NO_MEMORY;
        if (is_new)
            known->function = function;
    }
    return CT_PROBES_READ;
}

static bool list_symbols(struct probe_counter *counter, struct ct_binary *binary)
{
    if (!ct_list_function_symbols(binary, &counter->symbol_list))
        return false;
    CT_EACH (symbol, counter->symbol_list) {
        bool is_new;
        struct known_symbol *known = ct_table_add(
            &counter->symbols, &(uint64_t){ct_probe_guid(symbol->name, strlen(symbol->name))}, &is_new);
        if (!known)
            return false;
        known->symbol = is_new ? symbol : NULL;
    }
    return true;
}

static const char *name_of(struct probe_counter *counter, struct known_function *known)
{
    char *text = known->name ? NULL : strndup(known->function.name, known->function.name_length);
    if (text) {
        ct_make_printable(text);
        known->name = ct_names_add(&counter->result->names, text, strlen(text));
    }
    free(text);
    return known->name;
}

static enum ct_probe_status add_scopes(struct probe_counter *counter)
{
    counter->scopes.count = 0;
    CT_EACH (scope, counter->group.scopes) {
        struct known_function *known = ct_table_find(&counter->functions, &scope->guid);
        if (!known || !known->function.name[0])
            return CT_PROBES_DAMAGED;
        /* A copy whose call has no probe counts as out of line. */
        struct ct_position at = {scope->call ? counter->scopes.items[scope->caller] : CT_NO_FUNCTION,
                                 scope->call, 0, 0};
        const char *name = name_of(counter, known);
        uint32_t index = name ? ct_source_counts_function(counter->result, at, name) : CT_NO_FUNCTION;
        if (index == CT_NO_FUNCTION || !CT_PUSH(counter->scopes, index))
            return CT_PROBES_NO_MEMORY;
        ct_source_function(counter->result, index)->checksum = known->function.checksum;
    }
    return CT_PROBES_READ;
}

static bool note_address(struct ct_table *table, uint64_t address, struct ct_position at)
{
    bool is_new;
    struct probed_address *noted = ct_table_add(table, &address, &is_new);
    if (noted && is_new)
        noted->at = at;
    return noted != NULL;
}

static bool count_probe(struct probe_counter *counter, const struct ct_probe *probe, uint64_t address)
{
    struct ct_position at = {counter->scopes.items[probe->scope], probe->number, probe->discriminator, 0};
    uint64_t count = ct_instruction_count_at(&counter->instructions, address);
    struct ct_function_count *function = ct_source_function(counter->result, at.function);
    function->total = ct_saturating_add(function->total, count);
    if (probe->number == CT_ENTRY_PROBE)
        function->entries = ct_saturating_add(function->entries, count);
    counter->result->is_flow_sensitive |= probe->discriminator != 0;
    if (!ct_source_counts_add_line(counter->result, at, count))
        return false;
    at.discriminator = probe->is_call ? 0 : at.discriminator;
    return !count ||
           ((!probe->is_call || note_address(&counter->calls, address, at)) &&
            ct_source_mark(counter->marks, (struct ct_source_mark){address, at, 1, probe->is_call}));
}

/* A probe that has lost its chain of inlined calls comes in a group of its own, in another function's code.
 */
static bool is_own_code(const struct ct_probed_function *function, const struct ct_function_symbol *symbol)
{
    size_t length = function->name_length;
    return strnlen(symbol->name, length) == length && memcmp(symbol->name, function->name, length) == 0 &&
           (symbol->name[length] == '\0' || symbol->name[length] == '.');
}

static enum ct_probe_status count_group(struct probe_counter *counter,
                                        const struct ct_function_symbol *symbol, bool is_own)
{
    enum ct_probe_status status = add_scopes(counter);
    if (status != CT_PROBES_READ)
        return status;
    struct ct_position entry = {.function = counter->scopes.items[0]};
    bool done =
        !is_own || ct_is_function_part(symbol->name) || note_address(&counter->entries, symbol->start, entry);
    CT_EACH (probe, counter->group.probes) {
        /* An empty block at the end has the address of whatever comes next. */
        if (probe->offset < symbol->end - symbol->start)
            done = done && count_probe(counter, probe, symbol->start + probe->offset);
    }
    const ct_instruction_counts *ran = &counter->instructions;
    for (size_t i = ct_instruction_search(ran, symbol->start);
         is_own && i < ran->count && ran->items[i].address < symbol->end; i++)
        counter->result->attributed = ct_saturating_add(counter->result->attributed, ran->items[i].count);
    return done ? CT_PROBES_READ : CT_PROBES_NO_MEMORY;
}

/* The first pass finds the functions that ran. The second counts all their parts: a zero marks a cold block.
 */
static enum ct_probe_status read_groups(struct probe_counter *counter, struct ct_cursor cursor, bool counts)
{
    enum ct_probe_status status = CT_PROBES_READ;
    while (status == CT_PROBES_READ && ct_cursor_left(&cursor) &&
           (status = ct_take_probe_group(&cursor, &counter->group)) == CT_PROBES_READ) {
        const struct known_symbol *known = ct_table_find(&counter->symbols, &counter->group.symbol);
        struct known_function *function =
            ct_table_find(&counter->functions, &counter->group.scopes.items[0].guid);
        if (!known || !known->symbol || !function)
            continue;
        counter->has_groups_for_parts |= ct_is_function_part(known->symbol->name);
        bool is_own = is_own_code(&function->function, known->symbol);
        if (!counts)
            function->ran |= is_own && ct_any_instruction_ran(&counter->instructions, known->symbol->start,
                                                              known->symbol->end);
        else if (function->ran)
            status = count_group(counter, known->symbol, is_own);
    }
    return status;
}

/* clang 19 gives the probes of "f.cold" as offsets from "f", which mean nothing once the two are linked. */
static bool has_misplaced_probes(const struct probe_counter *counter)
{
    CT_EACH (symbol, counter->symbol_list) {
        if (counter->has_groups_for_parts || !ct_is_function_part(symbol->name))
            continue;
        uint64_t guid = ct_probe_guid(symbol->name, (size_t)(strrchr(symbol->name, '.') - symbol->name));
        const struct known_function *function = ct_table_find(&counter->functions, &guid);
        if (function && function->ran)
            return true;
    }
    return false;
}

static bool count_calls(struct probe_counter *counter, const struct ct_count_list *edges)
{
    CT_EACH (edge, *edges) {
        const struct probed_address *entry = ct_table_find(&counter->entries, &edge->to);
        const struct probed_address *call = entry ? ct_table_find(&counter->calls, &edge->from) : NULL;
        if (!call)
            continue;
        const char *callee = ct_source_function(counter->result, entry->at.function)->name;
        if (!ct_source_counts_add_call(counter->result, call->at, callee, edge->count) ||
            !ct_source_mark_call(counter->marks, edge, entry->at.function))
            return false;
    }
    return true;
}

static enum ct_probe_status count_all(struct probe_counter *counter, const struct ct_binary_counts *counts)
{
    struct ct_cursor names, probes;
    ct_binary_section(counts->binary, CT_PROBE_NAME_SECTION, &names);
    ct_binary_section(counts->binary, CT_PROBE_SECTION, &probes);
    CT_EACH (instruction, counter->instructions)
        counter->result->instructions = ct_saturating_add(counter->result->instructions, instruction->count);
    enum ct_probe_status status =
        list_symbols(counter, counts->binary) ? list_functions(counter, names) : CT_PROBES_NO_MEMORY;
    for (int pass = 0; pass < 2 && status == CT_PROBES_READ; pass++)
        status = read_groups(counter, probes, pass > 0);
    if (status != CT_PROBES_READ)
        return status;
    bool done = count_calls(counter, &counts->edges) && ct_source_counts_link(counter->result, CT_FOR_LLVM);
    return done ? CT_PROBES_READ : CT_PROBES_NO_MEMORY;
}

static bool explain(enum ct_probe_status status, const struct probe_counter *counter, const char *path,
                    struct ct_error *error)
{
    switch (status) {
    case CT_PROBES_NO_MEMORY:
        return ct_fail_memory(error);
    case CT_PROBES_DAMAGED:
        return ct_fail(error, CT_ERROR_FORMAT, "the pseudo-probes of %s are damaged; build it again", path);
    case CT_PROBES_TOO_OLD:
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s has pseudo-probes as clang 15 and earlier wrote them; write `format`=llvm-ranges and "
            "pass that to llvm-profgen",
            path);
    default:
        if (has_misplaced_probes(counter))
            return ct_fail(
                error, CT_ERROR_UNSUPPORTED,
                "%s has split functions, whose pseudo-probes clang puts at wrong addresses; record a build "
                "without -fsplit-machine-functions and -fbasic-block-sections",
                path);
        return counter->result->attributed ||
               ct_fail(
                   error, CT_ERROR_EMPTY,
                   "none of the code that ran in %s has both pseudo-probes and a symbol; name the unstripped "
                   "file with `binary`",
                   path);
    }
}

bool ct_probe_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                           struct ct_source_marks *marks, struct ct_error *error)
{
    struct probe_counter counter = {result,
                                    marks,
                                    .functions = CT_TABLE(uint64_t, struct known_function),
                                    .symbols = CT_TABLE(uint64_t, struct known_symbol),
                                    .entries = CT_TABLE(uint64_t, struct probed_address),
                                    .calls = CT_TABLE(uint64_t, struct probed_address)};
    if (!ct_source_counts_start(result))
        return ct_fail_memory(error);
    result->has_probes = true;
    bool done = ct_counts_expand(counts, &counter.instructions, error) &&
                explain(count_all(&counter, counts), &counter, counts->path, error);
    free(counter.instructions.items);
    free(counter.symbol_list.items);
    free(counter.scopes.items);
    ct_probe_group_clear(&counter.group);
    ct_table_clear(&counter.functions);
    ct_table_clear(&counter.symbols);
    ct_table_clear(&counter.entries);
    ct_table_clear(&counter.calls);
    return done;
}
