/* Turns one compilation unit's line table and tree of entries into sorted arrays. */
#include "symbols/units.h"

#include <dwarf.h>
#include <limits.h>

#define NO_SCOPE SIZE_MAX

enum { GNU_DISCRIMINATOR = 0x2136 }; /* an attribute that elfutils has no name for */

struct known_path {
    const char *raw, *path;
};

/* What all inlined copies of a function share. */
struct known_origin {
    const void *entry;
    struct ct_scope scope;
};

struct scope_range {
    uint64_t start, end;
    size_t scope;
};

struct indexer {
    struct ct_source *source;
    size_t number;
    CT_VEC(struct ct_line) lines;
    CT_VEC(struct ct_scope) scopes;
    CT_VEC(size_t) callers; /* of each scope */
    CT_VEC(struct scope_range) ranges;
    CT_VEC(struct ct_scope_span) spans;
    struct ct_table origins;
    bool failed;
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Attribute *attribute)
{
    Dwarf_Word value;
    return attribute && dwarf_formudata(attribute, &value) == 0 ? (uint32_t)value : 0;
}

static const char *full_path(struct indexer *indexer, Dwarf_Die *unit, const char *raw)
{
    struct ct_source *source = indexer->source;
    if (!raw || strcmp(raw, "???") == 0)
        return NULL;
    if (!source->paths_by_pointer.entry_size)
        source->paths_by_pointer = CT_TABLE(const char *, struct known_path);
    struct known_path *known = ct_table_add(&source->paths_by_pointer, &raw, NULL);
    if (known && !known->path) {
        const char *folder = raw[0] == '/' ? NULL : text_of(unit, DW_AT_comp_dir);
        size_t length = folder ? strlen(folder) : 0;
        /* libdw has already added the folder where the table names it. */
        bool needs_folder = length && (strncmp(raw, folder, length) != 0 || raw[length] != '/');
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", needs_folder ? folder : "", needs_folder ? "/" : "", raw);
        known->path = ct_names_add(&source->paths, path, strlen(path));
    }
    indexer->failed |= !known || !known->path;
    return known ? known->path : NULL;
}

/* With link-time optimisation an attribute can be another unit's, and its number is in that one's table. */
static const char *file_of(struct indexer *indexer, Dwarf_Attribute *attribute)
{
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (!attribute || !dwarf_cu_die(attribute->cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return full_path(indexer, &unit, dwarf_filesrc(files, number_of(attribute), NULL, NULL));
}

/* Cuts END to the unit's own code. False if START is not in that. */
static bool clip(const struct indexer *indexer, uint64_t start, uint64_t *end)
{
    const struct ct_unit_range *range = ct_unit_range_at(indexer->source, start);
    if (!range || range->unit != indexer->number || *end < start)
        return false;
    *end = CT_MIN(*end, range->end);
    return true;
}

static void read_lines(struct indexer *indexer, Dwarf_Die *unit)
{
    Dwarf_Lines *table;
    size_t count;
    if (dwarf_getsrclines(unit, &table, &count) != 0)
        return;
    indexer->failed |= !CT_RESERVE(indexer->lines, count);
    const char *raw = NULL, *file = NULL;
    for (size_t i = 0; i + 1 < count && !indexer->failed; i++) {
        Dwarf_Line *row = dwarf_onesrcline(table, i);
        struct ct_line line = {0};
        bool ends_sequence;
        dwarf_lineendsequence(row, &ends_sequence);
        dwarf_lineaddr(row, &line.start);
        dwarf_lineaddr(dwarf_onesrcline(table, i + 1), &line.end);
        if (ends_sequence || !clip(indexer, line.start, &line.end))
            continue;
        int number, column;
        dwarf_lineno(row, &number);
        dwarf_linecol(row, &column);
        dwarf_linediscriminator(row, &line.location.discriminator);
        dwarf_linebeginstatement(row, &line.is_statement);
        const char *row_file = dwarf_linesrc(row, NULL, NULL);
        if (row_file != raw)
            file = full_path(indexer, unit, raw = row_file);
        line.location.file = file;
        line.location.line = (uint32_t)number;
        line.column = (uint16_t)column;
        indexer->lines.items[indexer->lines.count++] = line;
    }
}

static uint32_t line_of_class(Dwarf_Die *method)
{
    static const unsigned way[] = {DW_AT_object_pointer, DW_AT_type, DW_AT_type};
    Dwarf_Attribute attribute;
    Dwarf_Die die = *method;
    for (size_t i = 0; i < CT_LENGTH(way); i++)
        if (!dwarf_formref_die(dwarf_attr_integrate(&die, way[i], &attribute), &die) ||
            dwarf_peel_type(&die, &die) < 0)
            return 0;
    return number_of(dwarf_attr_integrate(&die, DW_AT_decl_line, &attribute));
}

static struct ct_scope describe_function(struct indexer *indexer, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = text_of(die, DW_AT_name), *linkage_name = text_of(die, DW_AT_linkage_name);
    if (!linkage_name)
        linkage_name = text_of(die, DW_AT_MIPS_linkage_name);
    if (!name)
        name = linkage_name ? linkage_name : "";
    struct ct_scope scope = {.name = name, .linkage_name = linkage_name ? linkage_name : name};
    scope.declared.file = file_of(indexer, dwarf_attr_integrate(die, DW_AT_decl_file, &attribute));
    scope.declared.line = number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &attribute));
    scope.class_line = scope.declared.line ? 0 : line_of_class(die);
    return scope;
}

static struct ct_scope describe_inlined_copy(struct indexer *indexer, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    bool is_new;
    struct known_origin *known =
        dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin)
            ? ct_table_add(&indexer->origins, &origin.addr, &is_new)
            : NULL;
    if (known && is_new)
        known->scope = describe_function(indexer, &origin);
    struct ct_scope scope = known ? known->scope : describe_function(indexer, die);
    scope.call.file = file_of(indexer, dwarf_attr(die, DW_AT_call_file, &attribute));
    scope.call.line = number_of(dwarf_attr(die, DW_AT_call_line, &attribute));
    scope.call.discriminator = number_of(dwarf_attr(die, GNU_DISCRIMINATOR, &attribute));
    return scope;
}

/* The new scope's index, or NO_SCOPE if the function has no code here. CALLER is NO_SCOPE unless inlined. */
static size_t add_scope(struct indexer *indexer, Dwarf_Die *die, size_t caller)
{
    size_t index = indexer->scopes.count, first_range = indexer->ranges.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start < end && clip(indexer, start, &end))
            indexer->failed |= !CT_PUSH(indexer->ranges, (struct scope_range){start, end, index});
    bool has_code = indexer->ranges.count > first_range;
    /* An inlined copy that was optimised away can still be the caller of one that was not. */
    if (!has_code && (caller == NO_SCOPE || !dwarf_haschildren(die)))
        return NO_SCOPE;
    struct ct_scope scope =
        caller == NO_SCOPE ? describe_function(indexer, die) : describe_inlined_copy(indexer, die);
    if (dwarf_entrypc(die, &scope.entry) != 0)
        scope.entry = has_code ? indexer->ranges.items[first_range].start : 0;
    scope.depth = caller == NO_SCOPE ? 0 : indexer->scopes.items[caller].depth + 1;
    indexer->failed |= !CT_PUSH(indexer->scopes, scope) || !CT_PUSH(indexer->callers, caller);
    return index;
}

/* Returns whether functions can be among the entry's children, and updates SCOPE for them. */
static bool visit(struct indexer *indexer, Dwarf_Die *die, size_t *scope)
{
    switch (dwarf_tag(die)) {
    case DW_TAG_subprogram:
        if (dwarf_hasattr(die, DW_AT_declaration))
            return false;
        *scope = add_scope(indexer, die, NO_SCOPE);
        return true;
    case DW_TAG_inlined_subroutine:
        if (*scope != NO_SCOPE)
            *scope = add_scope(indexer, die, *scope);
        return *scope != NO_SCOPE;
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return true;
    default:
        return false;
    }
}

/* Asking a parent for its sibling would read its children again, at every level. Instead this steps over the
 * zero byte that ends them, which is where dwarf_siblingof stops. */
static void read_scopes(struct indexer *indexer, Dwarf_Die *unit)
{
    CT_VEC(size_t) enclosing = {0};
    size_t current = NO_SCOPE;
    Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
    Dwarf_Die die, next = {0};
    for (int ended = dwarf_child(unit, &die); ended == 0 && !indexer->failed; die = next) {
        size_t inner = current;
        if (visit(indexer, &die, &inner) && dwarf_child(&die, &next) == 0) {
            indexer->failed |= !CT_PUSH(enclosing, current);
            current = inner;
            continue;
        }
        ended = dwarf_siblingof(&die, &next);
        while (ended == 1 && enclosing.count && next.addr &&
               dwarf_die_addr_die(dwarf, (char *)next.addr + 1, &next) && next.cu == unit->cu) {
            current = enclosing.items[--enclosing.count];
            ended = *(char *)next.addr == 0;
        }
    }
    free(enclosing.items);
}

static int compare_scope_ranges(const void *a, const void *b)
{
    const struct scope_range *first = a, *second = b;
    int order = CT_COMPARE(first->start, second->start);
    return order ? order : CT_COMPARE(first->scope, second->scope);
}

static void add_span(struct indexer *indexer, uint64_t start, uint64_t end, size_t scope)
{
    struct ct_scope_span span = {start, end, &indexer->scopes.items[scope]};
    struct ct_scope_span *last =
        indexer->spans.count ? &indexer->spans.items[indexer->spans.count - 1] : NULL;
    if (indexer->spans.count && last->end == start && last->scope == span.scope)
        last->end = end;
    else
        indexer->failed |= !CT_PUSH(indexer->spans, span);
}

/* Sweeps over the ranges with a stack of those that are open, kept in the part of the array already passed.
 */
static void flatten_ranges(struct indexer *indexer)
{
    CT_SORT(indexer->ranges, compare_scope_ranges);
    struct scope_range *ranges = indexer->ranges.items;
    size_t open = 0;
    uint64_t done = 0;
    for (size_t i = 0; i <= indexer->ranges.count; i++) {
        uint64_t limit = i < indexer->ranges.count ? ranges[i].start : UINT64_MAX;
        while (open && done < limit) {
            const struct scope_range *innermost = &ranges[open - 1];
            uint64_t end = CT_MIN(innermost->end, limit);
            if (done < end)
                add_span(indexer, done, end, innermost->scope);
            done = CT_MAX(done, end);
            open -= innermost->end <= done;
        }
        done = limit;
        if (i < indexer->ranges.count)
            ranges[open++] = ranges[i];
    }
}

bool ct_index_unit(struct ct_source *source, size_t number)
{
    struct ct_dwarf_unit *unit = &source->units.items[number];
    struct indexer indexer = {source, number, .origins = CT_TABLE(void *, struct known_origin)};
    /* With split DWARF the lines stay in the binary and the tree is in a .dwo file. */
    Dwarf_Die tree;
    if (dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &tree, NULL, NULL, NULL) != 0 || !tree.addr)
        tree = unit->die;
    read_lines(&indexer, &unit->die);
    read_scopes(&indexer, &tree);
    if (!indexer.failed) {
        for (size_t i = 0; i < indexer.scopes.count; i++)
            if (indexer.callers.items[i] != NO_SCOPE)
                indexer.scopes.items[i].caller = &indexer.scopes.items[indexer.callers.items[i]];
        flatten_ranges(&indexer);
    }
    const char *producer = text_of(&tree, DW_AT_producer);
    unit->index = (struct ct_source_unit){indexer.lines.items,     indexer.lines.count, indexer.scopes.items,
                                          indexer.scopes.count,    indexer.spans.items, indexer.spans.count,
                                          producer ? producer : ""};
    free(indexer.callers.items);
    free(indexer.ranges.items);
    ct_table_clear(&indexer.origins);
    return !indexer.failed;
}
