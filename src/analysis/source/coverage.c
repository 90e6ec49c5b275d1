#include "analysis/source/coverage.h"

#include "analysis/source/functions.h"
#include "base/text.h"
#include "isa/instruction.h"
#include "symbols/source.h"

/* A line or a function, and the item that adds up its copies. */
struct sum_key {
    const char *file, *name;
    uint64_t line;
};

struct sum {
    struct sum_key key;
    size_t item;
};

/* One copy of a line: its count is that of its busiest instruction. */
struct copy_key {
    const struct ct_scope *scope;
    uint64_t item;
};

struct copy {
    struct copy_key key;
    uint64_t count;
};

struct name {
    const char *raw, *printable;
};

/* Most rows repeat a recent line, and most scopes a recent function. Those are kept by DWARF's own pointers.
 */
enum { RECENT_SUMS = 1 << 13 };

struct survey {
    struct ct_coverage *coverage;
    const struct ct_selected_counts *selected;
    struct ct_table sums, names;
    struct sum *recent;
    /* Of the current binary: */
    struct ct_binary *binary;
    struct ct_source *source;
    ct_instruction_counts ran;
    size_t searched; /* where the last search of that ended */
    struct ct_table copies;
    struct ct_table repeats; /* struct copy, by scope: how often a loop went back to its first instruction */
};

static const char *printable(struct survey *survey, const char *raw)
{
    struct name *name = ct_table_add(&survey->names, &raw, NULL);
    if (name && !name->printable) {
        char *text = strdup(raw);
        if (!text)
            return NULL;
        ct_make_printable(text);
        name->printable = ct_names_add(&survey->coverage->names, text, strlen(text));
        free(text);
    }
    return name ? name->printable : NULL;
}

/* A function is known by its file and name alone, as lcov has it. */
static struct ct_covered *find_item(struct survey *survey, const struct ct_source_location *location,
                                    const char *name)
{
    struct ct_covered item = {
        .file = printable(survey, location->file),
        .name = name ? printable(survey, name) : NULL,
        .line = location->line,
        .kind = name ? CT_COVERED_FUNCTION : CT_COVERED_LINE,
    };
    if (!item.file || (name && !item.name) || !CT_RESERVE(survey->coverage->items, 1))
        return NULL;
    bool added;
    struct sum *sum =
        ct_table_add(&survey->sums, &(struct sum_key){item.file, item.name, name ? 0 : item.line}, &added);
    if (!sum)
        return NULL;
    if (added)
        survey->coverage->items.items[sum->item = survey->coverage->items.count++] = item;
    return &survey->coverage->items.items[sum->item];
}

static struct ct_covered *item_for(struct survey *survey, const struct ct_source_location *location,
                                   const char *name)
{
    struct sum_key key = {location->file, name, location->line};
    struct sum *recent =
        &survey->recent[ct_hash_mix((uintptr_t)key.file + (uintptr_t)name, key.line << 40) % RECENT_SUMS];
    if (memcmp(&recent->key, &key, sizeof key) == 0)
        return &survey->coverage->items.items[recent->item];
    struct ct_covered *item = find_item(survey, location, name);
    if (item)
        *recent = (struct sum){key, (size_t)(item - survey->coverage->items.items)};
    return item;
}

/* As ct_instruction_search, but it first tries near the last answer. */
static size_t search_ran(struct survey *survey, uint64_t address)
{
    const struct ct_instruction_count *ran = survey->ran.items;
    size_t count = survey->ran.count, at = survey->searched;
    for (size_t steps = 0; steps < 32; steps++) {
        if (at < count && ran[at].address < address)
            at++;
        else if (at && ran[at - 1].address >= address)
            at--;
        else
            return survey->searched = at;
    }
    return survey->searched = ct_instruction_search(&survey->ran, address);
}

static const struct ct_instruction_count *ran_at(struct survey *survey, uint64_t address)
{
    size_t index = search_ran(survey, address);
    return index < survey->ran.count && survey->ran.items[index].address == address
               ? &survey->ran.items[index]
               : NULL;
}

/* A statement may start at the very address where a function is inlined into it, so the innermost scope is
 * not always its own. That is the one declared closest above it. */
static const struct ct_scope *scope_of(const struct survey *survey, const struct ct_line *line)
{
    const struct ct_scope *innermost = ct_source_scope(survey->source, line->start, NULL), *best = NULL;
    for (const struct ct_scope *scope = innermost; scope; scope = scope->caller)
        if (scope->declared.file == line->location.file && scope->declared.line <= line->location.line &&
            (!best || scope->declared.line > best->declared.line))
            best = scope;
    return best ? best : innermost;
}

/* A trace may begin in the middle of a function, and an inlined one may be entered anywhere. */
static bool note_running(struct survey *survey, const struct ct_scope *scope)
{
    for (; scope; scope = scope->caller) {
        if (!scope->declared.file)
            continue;
        struct sum_key key = {printable(survey, scope->declared.file), printable(survey, scope->linkage_name),
                              0};
        if (!key.file || !key.name)
            return false;
        const struct sum *sum = ct_table_find(&survey->sums, &key);
        if (sum)
            survey->coverage->items.items[sum->item].has_run = true;
    }
    return true;
}

/* Less the times that it failed its condition. An IT runs for the line that it guards, if that goes on to
 * END. */
static uint64_t times_executed(const struct survey *survey, const struct ct_instruction_count *ran,
                               uint64_t end)
{
    const struct ct_table *failures = &survey->selected->failures;
    if (!failures->count)
        return ran->count;
    size_t available;
    const uint8_t *code = ct_binary_code(survey->binary, ran->address, &available);
    struct ct_instruction instruction;
    if (code &&
        ct_instruction_decode(ct_isa_at(survey->binary, ran->address), code, available, ran->address,
                              &instruction) &&
        instruction.class == CT_IF_THEN && ran->address + instruction.size < end)
        return 0;
    const struct ct_failure *failure =
        ct_table_find(failures, &(struct ct_failure_key){survey->binary, ran->address});
    return ran->count - (failure ? CT_MIN(failure->count, ran->count) : 0);
}

static bool add_line(struct survey *survey, const struct ct_line *line)
{
    struct ct_covered *item = item_for(survey, &line->location, NULL);
    if (!item)
        return false;
    uint64_t count = 0, end = CT_MAX(line->end, line->start + 1);
    for (size_t i = search_ran(survey, line->start);
         i < survey->ran.count && survey->ran.items[i].address < end; i++)
        count = CT_MAX(count, times_executed(survey, &survey->ran.items[i], end));
    if (count == 0)
        return true;
    struct copy_key key = {scope_of(survey, line), (uint64_t)(item - survey->coverage->items.items)};
    struct copy *copy = ct_table_add(&survey->copies, &key, NULL);
    if (!copy || (!copy->count && !note_running(survey, key.scope)))
        return false;
    if (count > copy->count) {
        item->count += count - copy->count;
        copy->count = count;
    }
    return true;
}

static bool add_branch(struct survey *survey, const struct ct_line *line, uint64_t address)
{
    const struct ct_instruction_count *ran = ran_at(survey, address);
    struct ct_covered item = {
        .file = printable(survey, line->location.file),
        .count = ran ? ran->count : 0,
        .taken = ran ? CT_MIN(ran->taken, ran->count) : 0,
        .line = line->location.line,
        .order = (uint32_t)survey->coverage->items.count,
        .kind = CT_COVERED_BRANCH,
    };
    /* lcov drops a branch whose line it does not know. */
    const struct sum_key key = {item.file, NULL, item.line};
    return item.file && (ct_table_find(&survey->sums, &key) || add_line(survey, line)) &&
           CT_PUSH(survey->coverage->items, item);
}

/* *GUARDED is how many instructions an IT still makes conditional. */
static bool add_branches(struct survey *survey, const struct ct_line *line, uint64_t *guarded)
{
    size_t available;
    const uint8_t *code = ct_binary_code(survey->binary, line->start, &available);
    enum ct_isa isa = ct_isa_at(survey->binary, line->start);
    struct ct_instruction instruction;
    for (size_t at = 0; code && at < line->end - line->start; at += instruction.size) {
        if (!ct_instruction_decode(isa, code + at, available - at, line->start + at, &instruction))
            break;
        bool forks =
            (instruction.flags & CT_IS_BRANCH) && (*guarded || (instruction.flags & CT_IS_CONDITIONAL));
        *guarded = instruction.class == CT_IF_THEN ? instruction.target : *guarded - (*guarded > 0);
        if (forks && !add_branch(survey, line, line->start + at))
            return false;
    }
    return true;
}

static bool add_function(struct survey *survey, const struct ct_scope *scope)
{
    struct ct_covered *item = item_for(survey, &scope->declared, scope->linkage_name);
    const struct ct_instruction_count *ran = ran_at(survey, scope->entry);
    const struct copy *repeats =
        ran ? ct_table_find(&survey->repeats, &(struct copy_key){.scope = scope}) : NULL;
    if (item && ran)
        item->count += ran->count - (repeats ? CT_MIN(repeats->count, ran->count - 1) : 0);
    return item && item_for(survey, &scope->declared, NULL);
}

static bool find_repeats(struct survey *survey, const struct ct_count_list *edges)
{
    CT_EACH (edge, *edges) {
        if (edge->from == CT_OUTSIDE || edge->to > edge->from || (edge->flags & (CT_IS_CALL | CT_IS_RETURN)))
            continue;
        for (const struct ct_scope *scope = ct_source_scope(survey->source, edge->from, NULL); scope;
             scope = scope->caller) {
            if (scope->entry != edge->to)
                continue;
            struct copy *repeats = ct_table_add(&survey->repeats, &(struct copy_key){.scope = scope}, NULL);
            if (!repeats)
                return false;
            repeats->count += edge->count;
        }
    }
    return true;
}

static bool is_wanted(const struct survey *survey, const struct ct_source_location *location,
                      uint64_t address)
{
    return location->file && location->line && ct_selects_code(survey->selected, survey->binary, address);
}

static bool add_functions(void *context, const struct ct_source_function *function)
{
    struct survey *survey = context;
    for (const struct ct_scope *scope = function->scopes;
         scope && scope < function->scopes + function->scope_count; scope++)
        if (*scope->linkage_name && is_wanted(survey, &scope->declared, scope->entry) &&
            !add_function(survey, scope))
            return false;
    return true;
}

/* Only the rows that start a statement count for a line: an optimizer moves its other instructions to where
 * they run even when the line does not. */
static bool add_statements(void *context, const struct ct_line *lines, size_t count)
{
    for (const struct ct_line *line = lines; line < lines + count; line++)
        if (line->is_statement && is_wanted(context, &line->location, line->start) &&
            !add_line(context, line))
            return false;
    return true;
}

static bool add_all_branches(void *context, const struct ct_line *lines, size_t count)
{
    uint64_t guarded = 0;
    for (const struct ct_line *line = lines; line < lines + count; line++)
        if (line->end > line->start && is_wanted(context, &line->location, line->start) &&
            !add_branches(context, line, &guarded))
            return false;
    return true;
}

static bool add_binary(struct survey *survey, const struct ct_binary_counts *counts, struct ct_error *error)
{
    struct ct_source *source = survey->source;
    struct ct_source_reading reading = {.source = source};
    ct_source_read_ahead(&reading);
    survey->ran.count = survey->searched = 0;
    bool ok =
        ct_counts_expand(counts, &survey->ran, error) && find_repeats(survey, &counts->edges) &&
        ct_source_visit(source, &(struct ct_source_visitor){survey, add_functions, add_statements, NULL}) &&
        ct_source_visit(source, &(struct ct_source_visitor){survey, .lines = add_all_branches});
    ct_helpers_stop(&reading.helpers);
    ct_table_clear(&survey->copies);
    ct_table_clear(&survey->repeats);
    return (ok || ct_fail_memory(error)) && ct_source_check(survey->source, error);
}

static int in_order(const void *left, const void *right)
{
    const struct ct_covered *a = left, *b = right;
    if (a->file != b->file)
        return strcmp(a->file, b->file);
    if (a->kind != b->kind)
        return CT_COMPARE(a->kind, b->kind);
    if (a->line != b->line)
        return CT_COMPARE(a->line, b->line);
    return a->name ? strcmp(a->name, b->name) : CT_COMPARE(a->order, b->order);
}

/* Whether the filter takes any of what ran in it, so that the DWARF of other binaries is never read. */
static bool is_selected(const struct ct_selected_counts *selected, const struct ct_binary_counts *counts)
{
    CT_EACH (run, counts->runs)
        if (ct_selects_code(selected, counts->binary, run->from))
            return true;
    return false;
}

bool ct_measure_coverage(struct ct_coverage *coverage, const struct ct_selected_counts *selected,
                         struct ct_notices *notices, struct ct_error *error)
{
    struct survey survey = {
        .coverage = coverage,
        .selected = selected,
        .sums = CT_TABLE(struct sum_key, struct sum),
        .names = CT_TABLE(const char *, struct name),
        .copies = CT_TABLE(struct copy_key, struct copy),
        .repeats = CT_TABLE(struct copy_key, struct copy),
    };
    const struct ct_binary_counts *busiest_bare = NULL;
    size_t bare = 0;
    survey.recent = calloc(RECENT_SUMS, sizeof *survey.recent);
    bool ok = survey.recent || ct_fail_memory(error);
    for (size_t i = 0; ok && i < selected->counts.binaries.count; i++) {
        const struct ct_binary_counts *counts = selected->counts.binaries.items[i];
        if (!is_selected(selected, counts))
            continue;
        survey.binary = counts->binary;
        survey.source = ct_binary_source(counts->binary);
        if (survey.source)
            ok = add_binary(&survey, counts, error);
        else if (bare++ == 0 || counts->instructions > busiest_bare->instructions)
            busiest_bare = counts;
    }
    if (bare > 0)
        ct_notice(notices, CT_NOTICE_REMARK,
                  "%s%s no DWARF, and so no coverage; build with -g or install debug files",
                  busiest_bare->binary->path, bare == 1 ? " has" : " and other binaries that ran have");
    ct_table_clear(&survey.sums);
    ct_table_clear(&survey.names);
    free(survey.ran.items);
    free(survey.recent);
    CT_SORT(coverage->items, in_order);
    return ok;
}

void ct_coverage_clear(struct ct_coverage *coverage)
{
    free(coverage->items.items);
    ct_names_clear(&coverage->names);
}
